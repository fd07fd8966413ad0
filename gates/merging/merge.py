"""Land branches. The target moves only to a commit whose tree passed the gate, after approval."""

import hashlib
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from casel.gates import trees
from casel.gates.merging import landing, queue, signing
from casel.gates.verdicts.plain_text import listing
from casel.harness import home
from casel.harness.actions import Event, Request
from casel.harness.notify.start import announce
from casel.harness.text import count
from casel.harness.workspace import Workspace
from casel.sandboxes import errors
from casel.sandboxes.git.repository import Repository

_ATTEMPTS = 5


class Merge(NamedTuple):
    queue: queue.Queue
    landed: bool = False
    request: str = ""  # what `casel approve` takes, while the good branches wait
    problem: str = ""  # why they did not land, although that was approved
    notes: tuple[str, ...] = ()

    @property
    def exit_status(self) -> int:
        if self.problem or self.queue.having("failed"):
            return errors.FAILED
        if self.request or self.queue.having("review"):
            return errors.WAITING
        return errors.DONE

    def as_json(self) -> dict[str, Any]:
        good = self.queue.having("passed", "contained")
        return {
            "into": self.queue.into,
            "old": self.queue.old,
            "new": self.queue.new,
            "merged": good if self.landed else [],
            "ready": [] if self.landed else good,
            "review": self.queue.having("review"),
            "failed": self.queue.having("failed"),
            "id": self.request,
            "problem": self.problem,
            "notes": self.notes,
            "branches": [
                {
                    "branch": entry.branch,
                    "commit": entry.commit,
                    "status": entry.status,
                    "reason": entry.reason,
                    "reviews": entry.reviews,
                    "verdict": entry.verdict.as_json() if entry.verdict else None,
                }
                for entry in self.queue.entries
            ],
        }


def merge(
    ws: Workspace,
    into: str,
    branches: Sequence[str],
    confirm: Callable[[Request], bool],
    tell: Callable[[queue.Entry], None],
) -> Merge:
    """Test the branches in order, and land the good ones if `confirm` agrees. Else they wait."""
    commits = {branch: trees.commit_of(ws.root, branch) for branch in branches}
    for waiting in ws.journal.waiting():
        if waiting.kind == "merge" and _has_landed(ws.root, waiting):  # and was then interrupted
            _record(ws, waiting, landing.tip(ws.root, waiting.data["into"]))
    for _ in range(_ATTEMPTS):
        if not (old := landing.tip(ws.root, into)):
            raise errors.UsageError(f"--into needs a local branch, and {into!r} is none")
        tested = queue.build(ws, into, old, commits, tell)
        if landing.tip(ws.root, into) != old:
            continue
        if tested.having("review"):
            _require_someone_to_ask()
        if tested.new == old:
            return Merge(tested, landed=True)
        request = _ask(ws, tested)
        notes = _notes_on_signing(ws.root, tested)
        if not confirm(request):
            _require_someone_to_ask()
            announce(ws.journal, ws.root, request.id)
            return Merge(tested, request=request.id, notes=notes)
        try:
            if new := _land(ws, request):
                return Merge(tested._replace(new=new), landed=True, notes=notes)
        except errors.FailedError as error:
            return Merge(tested, request=request.id, problem=str(error))
    raise errors.FailedError(f"{into} moved during each of {_ATTEMPTS} tries; nothing was merged")


def finish(ws: Workspace, request: Request) -> int:
    """Land a merge that waited. It waits on if uncommitted work is in its way."""
    if request.state != "waiting":
        raise errors.FailedError(f"{request.id} was already {request.state}")
    if not _land(ws, request):
        raise errors.FailedError(
            f"{request.data['into']} has moved since this merge was tested, so nothing was "
            "merged: run `casel merge` again"
        )
    return errors.DONE


def _require_someone_to_ask() -> None:
    if not home.can_ask():
        raise errors.RefusedError("this merge needs a person, who cannot be asked from a sandbox")


def _ask(ws: Workspace, tested: queue.Queue) -> Request:
    """The same merge is the same request, until that has been used up."""
    data = {"into": tested.into, "old": tested.old, "new": tested.new, "made": tested.merge_commits}
    summary = f"merge {listing(tested.having('passed'))} into {tested.into}"
    reason = f"passed the gate; {tested.into} moves from {tested.old[:10]} to {tested.new[:10]}"
    seeds = (f"{tested.into} {tested.old} {tested.new} {n}" for n in itertools.count())
    names = (hashlib.sha256(os.fsencode(seed)).hexdigest()[:8] for seed in seeds)
    requests = (ws.journal.ask(Request(name, "merge", summary, reason, data)) for name in names)
    return next(request for request in requests if request.state == "waiting")


def _notes_on_signing(root: str, tested: queue.Queue) -> tuple[str, ...]:
    if not signing.is_required(root):
        return ()
    unsigned = set(Repository(root).history.unsigned(tested.new, since=tested.old))
    if others := unsigned.difference(tested.merge_commits):
        return (
            f"commit.gpgSign is set, and the branches hold {count(len(others), 'unsigned commit')}",
        )
    return ()


def _land(ws: Workspace, request: Request) -> str:
    """The target's new commit; nothing if the target has moved since the tests."""
    home.require_person("approving a merge")
    into, old, new = (request.data[key] for key in ("into", "old", "new"))
    if (stored := ws.journal.request(request.id)) and stored.state == "denied":
        raise errors.FailedError(f"{request.id} was denied")
    if _has_landed(ws.root, request):
        new = landing.tip(ws.root, into)
    else:
        made = request.data.get("made")
        if made and landing.tip(ws.root, into) == old and signing.is_required(ws.root):
            new = signing.signed(ws.root, made)
        if not landing.land(ws.root, into, old, new):
            ws.journal.settle(request.id, "denied", f"{into} moved")
            return ""
    _record(ws, request, new)
    return str(new)


def _has_landed(root: str, request: Request) -> bool:
    """Whether the target is the tested commit, or its signed copy."""
    repository, new = Repository(root), request.data["new"]
    if (tip := landing.tip(root, request.data["into"])) in ("", request.data["old"], new):
        return bool(tip == new)
    if not request.data.get("made") or not repository.objects.exists(new):
        return False
    same_branch = repository.history.parents(tip)[1:] == repository.history.parents(new)[1:]
    return same_branch and repository.objects.tree_of(tip) == repository.objects.tree_of(new)


def _record(ws: Workspace, request: Request, new: str) -> None:
    ws.journal.settle(request.id, "approved")
    ws.journal.log(
        Event(
            "merge",
            request.summary,
            id=request.id,
            status="committed",
            reason=request.reason,
            data={**request.data, "new": new},
        )
    )
