"""Land branches. The target moves only to a commit whose tree passed the gate, after approval."""

import hashlib
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from casel.gates import trees
from casel.gates.merging import delivery, landing, queue, signing, upstream
from casel.gates.merging.styles import Style
from casel.gates.verdicts.plain_text import listing
from casel.harness import home
from casel.harness.actions import Request
from casel.harness.notify.start import announce
from casel.harness.text import count
from casel.harness.workspace import Workspace
from casel.sandboxes import errors
from casel.sandboxes.git.repository import Repository

_ATTEMPTS = 5


class Order(NamedTuple):
    """What was asked for. It stays the same while the target moves."""

    into: str
    commits: Mapping[str, str]
    style: Style
    remote: upstream.Upstream | None


class Merge(NamedTuple):
    queue: queue.Queue
    landed: bool = False
    request: str = ""  # what `casel approve` takes, while the good branches wait
    problem: str = ""  # why they did not land, although that was approved
    notes: tuple[str, ...] = ()
    pushed: str = ""  # the remote's branch, once it has the merge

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
            "pushed": self.pushed,
            "branches": [
                {
                    "branch": entry.branch,
                    "commit": entry.commit,
                    "status": entry.status,
                    "reason": entry.reason,
                    "reviews": entry.reviews,
                    "batch": entry.batch,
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
    *,
    style: Style = "merge",
    push: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Merge:
    """Test the branches, and land the good ones if `confirm` agrees. Else they wait."""
    commits = {branch: trees.commit_of(ws.root, branch) for branch in branches}
    _local_tip(ws.root, into)
    remote = upstream.required(ws.root, into) if push else None
    order, notes = Order(into, commits, style, remote), list[str]()
    agreed: dict[str, str] = {}
    for _ in range(_ATTEMPTS):
        plan = _plan(ws, order)
        if _finish_interrupted(ws, order, plan.old, notes):
            plan = _plan(ws, order)
        tested = queue.build(ws, plan, progress)
        if not remote and landing.tip(ws.root, into) != plan.old:
            progress(f"{into} has moved, so the branches are tested again")
            continue
        for entry in tested.entries:
            tell(entry)
        if tested.having("review"):
            _require_someone_to_ask()
        if tested.new == plan.old:
            return Merge(tested, landed=True, notes=(*notes, *_lag(ws.root, order, tested)))
        request, warnings = _ask(ws, order, plan, tested), _warnings(ws.root, order, tested)
        # A yes holds for the same branches, also once the target has moved.
        if request.data["branches"] != agreed and not confirm(request):
            _require_someone_to_ask()
            announce(ws.journal, ws.root, request.id)
            return Merge(tested, request=request.id, notes=(*notes, *warnings))
        agreed = request.data["branches"]
        try:
            new = delivery.deliver(ws, request, notes)
        except errors.FailedError as error:
            return Merge(tested, request=request.id, problem=str(error), notes=tuple(notes))
        if new:
            pushed = str(remote or "")
            return Merge(tested._replace(new=new), True, notes=(*notes, *warnings), pushed=pushed)
        ws.journal.settle(request.id, "denied", f"{remote or into} moved")
        progress(f"{remote or into} has moved, so the branches are tested again")
    raise _never_still(order)


def finish(
    ws: Workspace, request: Request, progress: Callable[[str], None] = lambda _: None
) -> int:
    """Land a merge that waited. If the target has moved, the same commits are tested again."""
    if request.state != "waiting":
        raise errors.FailedError(f"{request.id} was already {request.state}")
    data, current, notes = request.data, request, list[str]()
    remote = delivery.upstream_of(request)
    order = Order(data["into"], data.get("branches", {}), data.get("style", "merge"), remote)
    for _ in range(_ATTEMPTS):
        if delivery.deliver(ws, current, notes):
            break
        if current.id != request.id:
            ws.journal.settle(current.id, "denied", f"{remote or order.into} moved")
        progress(f"{remote or order.into} has moved, so the branches are tested again")
        # The target's unpushed commits come in only as far as it still has them.
        branches = {name: commit for name, commit in order.commits.items() if name != order.into}
        plan = _plan(ws, order._replace(commits=branches))
        tested = queue.build(ws, plan, progress)
        if problem := _why_approval_is_void(order, tested):
            ws.journal.settle(request.id, "denied", f"{remote or order.into} moved")
            raise errors.FailedError(
                f"{remote or order.into} has moved since this merge was tested, and {problem}. "
                "Nothing was merged: run `casel merge` again"
            )
        if tested.new == plan.old:
            break
        current = _ask(ws, order, plan, tested)
    else:
        raise _never_still(order)
    if (stored := ws.journal.request(request.id)) and stored.state == "waiting":
        ws.journal.settle(request.id, "approved")
    for note in notes:
        progress(note)
    return errors.DONE


def _why_approval_is_void(order: Order, tested: queue.Queue) -> str:
    if not order.commits:
        return "an earlier casel did not record its branches"
    if stopped := tested.having("failed", "review"):
        return f"the gate now stops {listing(stopped)}"
    if any(order.commits.get(e.branch) != e.commit for e in tested.entries if e.status == "passed"):
        return f"{order.into} has unpushed commits that were not approved"
    return ""


def _never_still(order: Order) -> errors.FailedError:
    target = order.remote or order.into
    return errors.FailedError(
        f"{target} moved during each of {_ATTEMPTS} tries; nothing was merged"
    )


def _local_tip(root: str, into: str) -> str:
    if tip := landing.tip(root, into):
        return tip
    raise errors.UsageError(f"--into needs a local branch, and {into!r} is none")


def _plan(ws: Workspace, order: Order) -> queue.Plan:
    """With a remote, the branches go on top of what it has now."""
    local, history = _local_tip(ws.root, order.into), Repository(ws.root).history
    plan = queue.Plan(order.into, local, local, order.commits, order.style)
    if not order.remote:
        return plan
    plan = plan._replace(old=upstream.fetch(ws.root, order.remote))
    if history.is_ancestor(local, plan.old):
        return plan
    if order.style != "merge" and not history.is_ancestor(plan.old, local):
        raise errors.FailedError(
            f"{order.into} and {order.remote} each have commits that the other lacks, and "
            f"--{order.style} makes no merge commit: run `git pull --rebase` on {order.into} first"
        )
    return plan._replace(has_unpushed=True)


def _finish_interrupted(ws: Workspace, order: Order, tip: str, notes: list[str]) -> bool:
    """Complete the merges that reached the target, and were then interrupted."""
    arrived = [
        request
        for request in ws.journal.waiting()
        if request.kind == "merge" and request.data["into"] == order.into
        if delivery.upstream_of(request) == order.remote and delivery.has_arrived(ws, request, tip)
    ]
    for request in arrived:
        delivery.conclude(ws, request, notes)
    return bool(arrived)


def _require_someone_to_ask() -> None:
    if not home.can_ask():
        raise errors.RefusedError("this merge needs a person, who cannot be asked from a sandbox")


def _ask(ws: Workspace, order: Order, plan: queue.Plan, tested: queue.Queue) -> Request:
    """The same merge is the same request, until that has been used up."""
    data = {
        "into": tested.into,
        "old": tested.old,
        "new": tested.new,
        "made": list(tested.made),
        "branches": {e.branch: e.commit for e in tested.entries if e.status == "passed"},
        "style": order.style,
    }
    summary = f"{order.style} {listing(tested.having('passed'))} into {tested.into}"
    identity = f"{order.style} {tested.into} {tested.old} {tested.new}"
    if order.remote:
        data |= {"remote": order.remote.remote, "local": plan.local}
        summary += f", and push it to {order.remote.remote}"
        identity += f" {order.remote} {plan.local}"
    moves = f"{order.remote or tested.into} moves from {tested.old[:10]} to {tested.new[:10]}"
    reason = "; ".join(["passed the gate", moves, *_lag(ws.root, order, tested)])
    seeds = (f"{identity} {n}" for n in itertools.count())
    names = (hashlib.sha256(os.fsencode(seed)).hexdigest()[:8] for seed in seeds)
    requests = (ws.journal.ask(Request(name, "merge", summary, reason, data)) for name in names)
    return next(request for request in requests if request.state == "waiting")


def _lag(root: str, order: Order, tested: queue.Queue) -> list[str]:
    warning = "" if order.remote else upstream.lag(root, order.into, tested.new)
    return [warning] if warning else []


def _warnings(root: str, order: Order, tested: queue.Queue) -> list[str]:
    found = _lag(root, order, tested)
    attributes = Repository(root).objects.file_at(tested.new, ".gitattributes") or b""
    if order.remote and b"filter=lfs" in attributes:
        command = f"git lfs push --all {order.remote.remote} {tested.new[:10]}"
        found.append(f"casel runs no git hook, so it uploads no LFS files: run `{command}`")
    if signing.is_required(root):
        unsigned = set(Repository(root).history.unsigned(tested.new, since=tested.old))
        if others := unsigned.difference(tested.made):
            commits = count(len(others), "unsigned commit")
            found.append(f"commit.gpgSign is set, and the branches hold {commits}")
    return found
