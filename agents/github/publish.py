"""In the job that has the token: push the run's branch, keep its pull request, and reply.

Nothing of the run is executed or checked out here.
"""

import re
from typing import Any

from pydantic import ValidationError

from casel.agents.github import comments
from casel.agents.github.api import GitHub, variable
from casel.agents.github.handover import Files, Result, artifact_of
from casel.agents.github.orders import Order, branch_of
from casel.gates.verdicts.plain_text import listing
from casel.sandboxes.errors import CaselError, FailedError
from casel.sandboxes.git.repository import Repository

_START, _END = "<!-- casel's report -->", "<!-- end of casel's report -->"
# A maintainer's token may post the reply, which must then not start with a command.
_REPLY = "<!-- casel's reply -->"
_NO_RESULT = (
    "The job ended without a result: it failed, ran out of time, or was cancelled, as when a later "
    "order takes its place in the queue. Repeat the order if it is still needed."
)


def publish(github: GitHub, repo: Repository, event: Any, order: Order, files: Files) -> None:
    """Whatever goes wrong, the person gets a reply."""
    job = "/".join([variable("GITHUB_SERVER_URL"), github.repository, "actions/runs"])
    parts, links = [], [f"[The job]({job}/{variable('GITHUB_RUN_ID')})"]
    try:
        result = _result(files)
        parts.append(result.comment.strip())
        if result.run:
            links[0] += f" has the log, and the full report in `{artifact_of(order.issue)}`"
        if files.bundle.exists():
            branch = branch_of(order.issue, result.run)
            parts.append(_push(repo, str(files.bundle), branch))
            base = event["repository"]["default_branch"]
            links.insert(0, f"Pull request: #{_offer(github, order.issue, branch, base, result)}")
    except CaselError as error:
        parts.append(comments.of_error(error))
        raise
    finally:
        text = "\n\n".join(filter(None, [_REPLY, *parts, ". ".join(links) + "."]))
        github.comment(event["issue"]["number"], text)


def _result(files: Files) -> Result:
    if not files.result.exists():
        raise FailedError(_NO_RESULT)
    try:
        return Result.model_validate_json(files.result.read_bytes())
    except ValidationError:
        raise FailedError("the result of the agent's job is damaged") from None


def _push(repo: Repository, bundle: str, branch: str) -> str:
    """Never by force. Gives a remark for the reply, if one is needed."""
    tip, *_ = repo.remotes.read_bundle(bundle).values()
    changes = repo.objects.differences(repo.history.merge_base("HEAD", tip), tip)
    if workflows := [c.path for c in changes if c.path.lower().startswith(".github/workflows/")]:
        raise FailedError(
            f"the run changes {listing(workflows)}, which would run with the repository's secrets "
            "once pushed. Download the saved run, and take it in with `casel resume --carry`"
        )
    remark, theirs = "", repo.refs.commit(f"refs/remotes/origin/{branch}")
    if theirs and repo.history.is_ancestor(tip, theirs):
        return ""
    if theirs and not repo.history.is_ancestor(theirs, tip):
        merged = repo.objects.merge(theirs, tip)
        if not merged.is_clean:
            raise FailedError(
                f"the run conflicts with what others pushed to {branch}, in "
                f"{listing(merged.conflicts)}. Download the saved run, take it in with "
                "`casel resume --carry`, and merge it by hand"
            )
        tip = repo.objects.commit(merged.tree, [theirs, tip], "Merge the run's later commits")
        remark = "Others have pushed to the branch. The run's gate has not seen their commits."
    repo.remotes.push("origin", f"{tip}:refs/heads/{branch}")
    return remark


def _offer(github: GitHub, issue: int, branch: str, base: str, result: Result) -> int:
    """What people have written around the report stays."""
    link = f"{'Closes' if result.closes else 'Part of'} #{issue}."
    text = f"{_START}\n{link}\n\n{result.report}\n{_END}"
    if not (known := github.open_pull_request_from(branch)):
        return int(github.create_pull_request(branch, base, result.title, text)["number"])
    old = known["body"] or ""
    new, found = re.subn(f"{_START}.*{_END}", lambda _: text, old, count=1, flags=re.S)
    github.describe_pull_request(known["number"], new if found else f"{old}\n\n{text}")
    return int(known["number"])
