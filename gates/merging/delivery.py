"""Carry out an approved merge: sign, push, move the target. Any step can be repeated."""

from casel.gates.merging import landing, signing, stacks, upstream
from casel.gates.merging.upstream import Upstream
from casel.gates.verdicts import notes
from casel.harness import home
from casel.harness.actions import Event, Request
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import FailedError
from casel.sandboxes.git.repository import Repository

_SIGNED = "signed merge"  # the journal's facts: the signed copy of a request's commit


def upstream_of(request: Request) -> Upstream | None:
    remote = request.data.get("remote")
    return Upstream(remote, request.data["into"]) if remote else None


def has_arrived(ws: Workspace, request: Request, tip: str) -> bool:
    """Whether `tip` holds the tested commit, or its signed copy."""
    return bool(tip) and Repository(ws.root).history.is_ancestor(_commit_of(ws, request), tip)


def deliver(ws: Workspace, request: Request, remarks: list[str]) -> str:
    """The target's new commit; nothing if the target has moved since the tests."""
    home.require_person("approving a merge")
    if (stored := ws.journal.request(request.id)) and stored.state == "denied":
        raise FailedError(f"{request.id} was denied")
    root, into, old = ws.root, request.data["into"], request.data["old"]
    remote = upstream_of(request)
    tip = upstream.fetch(root, remote) if remote else landing.tip(root, into)
    if not has_arrived(ws, request, tip):
        if tip != old:
            return ""
        _sign(ws, request)
        new = _commit_of(ws, request)
        if remote:
            # A push cannot be taken back, so all that could stop the local landing comes first.
            local = request.data["local"]
            if not landing.land(root, into, local, new, dry_run=True):
                return ""
            if not upstream.push(root, remote, old, new):
                return ""
        elif not landing.land(root, into, old, new):
            return ""
    return conclude(ws, request, remarks)


def conclude(ws: Workspace, request: Request, remarks: list[str]) -> str:
    """What is left to do once the target, or its remote, has the merge."""
    new = _commit_of(ws, request)
    if remote := upstream_of(request):
        remarks += _after_push(ws.root, remote, new)
    for branch in request.data.get("branches", ()):
        stacks.forget(ws, branch)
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
    return new


def _commit_of(ws: Workspace, request: Request) -> str:
    return ws.journal.fact(_SIGNED, request.id) or str(request.data["new"])


def _sign(ws: Workspace, request: Request) -> None:
    made, objects = request.data.get("made"), Repository(ws.root).objects
    signed = ws.journal.fact(_SIGNED, request.id)
    if made and signing.is_required(ws.root) and not (signed and objects.exists(signed)):
        ws.journal.learn(_SIGNED, {(request.id,): signing.signed(ws.root, made)})


def _after_push(root: str, remote: Upstream, new: str) -> list[str]:
    """Bring the local branch along, and send the verdicts. What fails here undoes no merge."""
    into, history, remarks = remote.branch, Repository(root).history, []
    local = landing.tip(root, into)
    try:
        is_behind = history.is_ancestor(local, new)
        if not history.is_ancestor(new, local) and not (
            is_behind and landing.land(root, into, local, new)
        ):
            raise FailedError("it has other commits now")
    except FailedError as error:
        remarks.append(f"{remote} has the merge, but your {into} still needs `git pull`: {error}")
    try:
        notes.share(root, remote.remote)
    except FailedError as error:
        remarks.append(f"{error}; `casel verify --share` tries again")
    return remarks
