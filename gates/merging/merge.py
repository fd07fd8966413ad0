"""Land branches. The target moves only to a commit whose tree passed the gate, after approval."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from casel.gates import trees
from casel.gates.merging import landing, queue
from casel.gates.verdicts.plain_text import listing
from casel.harness import home
from casel.harness.actions import Event, Request
from casel.harness.workspace import Workspace
from casel.sandboxes import errors

_ATTEMPTS = 5


class Merge(NamedTuple):
    queue: queue.Queue
    landed: bool = False
    request: str = ""  # what `casel approve` takes, while the good branches wait
    problem: str = ""  # why they did not land, although that was approved

    @property
    def exit_status(self) -> int:
        if self.problem or self.queue.having("failed"):
            return errors.FAILED
        return errors.WAITING if self.request or self.queue.having("review") else errors.DONE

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
    for _ in range(_ATTEMPTS):
        if not (old := landing.tip(ws.root, into)):
            raise errors.UsageError(f"--into needs a local branch, and {into!r} is none")
        tested = queue.build(ws, into, old, commits, tell)
        if landing.tip(ws.root, into) != old:
            continue
        if tested.new == old:
            return Merge(tested, landed=True)
        request = _ask(ws, tested)
        if not confirm(request):
            return Merge(tested, request=request.id)
        try:
            if _land(ws, request):
                return Merge(tested, landed=True)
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


def _ask(ws: Workspace, tested: queue.Queue) -> Request:
    """The same merge is the same request, until that has been used up."""
    data = {"into": tested.into, "old": tested.old, "new": tested.new}
    summary = f"merge {listing(tested.having('passed'))} into {tested.into}"
    reason = f"passed the gate; {tested.into} moves from {tested.old[:10]} to {tested.new[:10]}"
    names = (hashlib.sha256(ascii((data, n)).encode()).hexdigest()[:8] for n in itertools.count())
    requests = (ws.journal.ask(Request(name, "merge", summary, reason, data)) for name in names)
    return next(request for request in requests if request.state == "waiting")


def _land(ws: Workspace, request: Request) -> bool:
    home.require_person("approving a merge")
    into, old, new = (request.data[key] for key in ("into", "old", "new"))
    if (stored := ws.journal.request(request.id)) and stored.state == "denied":
        raise errors.FailedError(f"{request.id} was denied")
    if not landing.land(ws.root, into, old, new):
        ws.journal.settle(request.id, "denied", f"{into} moved")
        return False
    ws.journal.settle(request.id, "approved")
    ws.journal.log(
        Event(
            "merge",
            request.summary,
            id=request.id,
            status="committed",
            reason=request.reason,
            data=request.data,
        )
    )
    return True
