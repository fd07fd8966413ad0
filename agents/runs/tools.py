"""Proposals that reach the workspace. Each becomes an action of the pipeline."""

import base64
import binascii
import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from casel.agents.models import replies
from casel.agents.runs import budget, checkout
from casel.agents.runs.run import Run
from casel.agents.team.roles import Permit, Role
from casel.gates import trees
from casel.gates.verdicts.plain_text import listing
from casel.harness.actions import Action, Outcome
from casel.harness.journal.paths import is_tool_cache
from casel.harness.text import cut_middle, one_line
from casel.sandboxes import git
from casel.sandboxes.files import look

_KIND = 0o170100  # the type of a file, and whether it is executable


class Result(NamedTuple):
    text: str  # what the agent is told
    halt: str = ""  # why the reply's remaining actions are skipped


def action_for(proposal: replies.ToolUse) -> Action:
    match proposal:
        case replies.Read():
            return Action("read", path=proposal.path)
        case replies.Write():
            return Action("write", path=proposal.path, content=proposal.content)
        case replies.Edit():
            return Action("edit", path=proposal.path, old=proposal.old, content=proposal.new)
        case replies.Shell():
            return Action(command=proposal.command)
        case replies.Ask():
            return Action("ask", content=proposal.question)


def use(run: Run, role: Role, proposal: replies.ToolUse, name: str) -> Result:
    action, limits = action_for(proposal), run.settings.run
    left = budget.seconds_left(run.state.usage, limits)
    if left <= 0:
        raise budget.out_of_time(limits)
    timeout = min(limits.command_timeout, left + 1)
    outcome = run.execute(action._replace(id=name), role, run.permit(role), timeout)
    room = limits.prompt_characters // 6
    if isinstance(proposal, replies.Read):
        outcome = outcome._replace(stdout=_page(outcome.stdout, proposal.line or 1, room - 100))
    return _result(action, outcome, room)


def _page(text: str, first: int, room: int) -> str:
    """Whole lines from the line `first`, and where to go on."""
    rest = text.split("\n", min(max(first - 1, 0), text.count("\n")))[-1]
    if len(rest) <= room:
        return rest
    shown = rest[:room].rpartition("\n")[0] or rest[:room]
    following, total = max(first, 1) + shown.count("\n") + 1, text.count("\n") + 1
    return f"{shown}\n[there is more: read again with line {following} of {total}]"


def _result(action: Action, outcome: Outcome, room: int) -> Result:
    # A read or a command did its job even if it changed nothing; a write did not.
    failed = bool(outcome.exit_code) and action.kind != "command"
    stopped = failed or outcome.status in ("refused", "conflict", "unknown")
    answered = outcome.mode == "clarify"
    facts = [_STATUS.get(outcome.status, "")]
    if outcome.timed_out:
        facts.append("timed out, and nothing was kept")
    elif outcome.exit_code is not None and action.kind == "command":
        facts.append(f"exit status {outcome.exit_code}")
    if stopped or (outcome.status == "discarded" and outcome.changes):
        facts.append(outcome.reason)
    if answered and not stopped:
        facts.append("nothing ran; the person answered")
    if paths := [change.path for change in outcome.changes if not is_tool_cache(change.path)]:
        kept = "changed" if outcome.status == "committed" else "not kept"
        facts.append(f"{kept}: {listing(paths)}")
    head = "; ".join(filter(None, [*facts, *outcome.notes])) or "done"
    output = cut_middle("\n".join(filter(None, [outcome.stdout, outcome.stderr])), room)
    text = f"> {one_line(action.summary, 300)}\n[{cut_middle(head, 1500)}]\n{output}".rstrip()
    if answered and not stopped:
        return Result(text, "it was written before the person's answer")
    return Result(text, "an earlier action was not carried out" if stopped else "")


_STATUS = {
    "refused": "rejected",
    "conflict": "conflict, and nothing was changed",
    "unknown": "outcome unknown: it was cut off, and is not run again",
}


def take(run: Run, role: Role, patch: replies.Patch, name: str) -> Result:
    """Import an outside agent's files. One that its role may not write does not cost the rest."""
    root, permit = run.ws.root, run.permit(role)
    action = Action("import", content="take the agent's files", id=name)
    if run.ws.outcome(name):
        # Resumed: the patch may be in the files already.
        return _result(action, run.execute(action, role, permit, None), 1000)
    before = trees.working_tree(root)
    with checkout.index_of(root, before) as env:
        try:
            diff = base64.b64decode(patch.diff, validate=True)
            git.git(root, "apply", "--cached", "--whitespace=nowarn", data=diff, env=env)
        except (git.GitError, binascii.Error) as error:
            reason = f"they do not fit the files as they are now ({error})"
            run.log("proposal", action.summary, role.name, "rejected", reason)
            return Result(f"Your changes were not taken: {reason}", "the changes were not taken")
        after = git.git(root, "write-tree", env=env)
    paths = list(trees.changed_paths(root, before, after))
    barred = {path for path in paths if permit(action, [path])}
    results = []
    if barred:
        rest = action._replace(id=run.id_for(name), content=f"take {listing(sorted(barred))}")
        results.append(_result(rest, bring(run, role, permit, rest, after, sorted(barred)), 1000))
    if allowed := [path for path in paths if path not in barred]:
        results.append(_result(action, bring(run, role, permit, action, after, allowed), 1000))
    halt = results[-1].halt if results else ""
    return Result("\n".join(result.text for result in results), halt)


def bring(
    run: Run, role: Role, permit: Permit, action: Action, tree: str, paths: Sequence[str]
) -> Outcome:
    """Make `paths` what they are in `tree`."""
    source = run.folder / "import"
    checkout.export(run.ws.root, tree, paths, source)
    _keep_modes(run.ws.root, source)
    return run.execute(action._replace(source=str(source), paths=tuple(paths)), role, permit, None)


def _keep_modes(root: str, source: Path) -> None:
    """Of a mode, git knows only whether it is executable. A private file must stay private."""
    for folder, _, names in os.walk(source):
        for file in (Path(folder, name) for name in names):
            old, new = look(os.path.join(root, file.relative_to(source))), file.lstat().st_mode
            if old and stat.S_ISREG(new) and not (old.st_mode ^ new) & _KIND:
                file.chmod(stat.S_IMODE(old.st_mode))
