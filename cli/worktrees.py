"""What the commands share that reach every worktree of a repository."""

import heapq
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

from casel.cli.output import say
from casel.harness.actions import Event, Request
from casel.harness.journal import ids
from casel.harness.workspace import Workspace
from casel.harness.worktrees import find
from casel.harness.worktrees.find import Worktree
from casel.sandboxes.errors import FailedError, UsageError


def everywhere(here: Workspace | None = None) -> list[Worktree]:
    """This worktree first."""
    found = find.all_of(here or Workspace.open())
    for problem in found.problems:
        say(problem)
    return found.worktrees


def holder_of(typed: str) -> tuple[Worktree, str]:
    """The worktree whose journal has the id, or else this one; and the whole id."""
    worktrees = everywhere()
    id = ids.full_id(typed, *(each.journal for each in worktrees))
    holder = next((each for each in worktrees if ids.has(each.journal, id)), None)
    if not holder:
        _refuse_if_elsewhere(id)
    return holder or worktrees[0], id


def here_with(typed: str | None) -> Workspace:
    """This worktree, for a command that acts on no other. An id of another one is an error."""
    here = Workspace.open()
    start = (typed or "").removesuffix("^").partition("/")[0]
    if not start.isalnum() or ids.names_actions(here.journal, start):
        return here
    worktrees = everywhere(here)
    id = ids.full_id(start, *(each.journal for each in worktrees))
    holder = next((each for each in worktrees if ids.has(each.journal, id)), worktrees[0])
    if not holder.is_here:
        root = existing(holder).root
        raise FailedError(f"{id} belongs to another worktree: `cd {shlex.quote(root)}` first")
    return here


def waiting_in(id: str, *, approving: bool) -> tuple[list[Worktree], str]:
    """Where a request waits, and its whole id. Only a review or a merge can wait in several."""
    try:
        worktrees = everywhere()
    except UsageError:
        _refuse_if_elsewhere(id)
        raise
    id = ids.full_id(id, *(each.journal for each in worktrees), approving=approving)
    requests = [(each, each.journal.request(id)) for each in worktrees]
    if waiting := [each for each, request in requests if request and request.state == "waiting"]:
        return waiting, id
    if settled := [each for each, request in requests if request]:
        return settled[:1], id
    _refuse_if_elsewhere(id)
    return worktrees[:1], id


def settle(worktrees: Sequence[Worktree], id: str, state: Literal["approved", "denied"]) -> None:
    for worktree in worktrees:
        worktree.journal.settle(id, state)


def existing(worktree: Worktree) -> Workspace:
    """For a command that changes its files."""
    if worktree.is_removed:
        raise FailedError(
            f"that belongs to the worktree {worktree.root}, which was removed, so nothing was "
            f"done: `{recovery_command(worktree)}` brings it back first"
        )
    return worktree.workspace


def requests_of(worktrees: Sequence[Worktree]) -> list[tuple[Worktree, Request]]:
    return [(each, request) for each in worktrees for request in each.journal.waiting()]


def events_of(worktrees: Sequence[Worktree], run: str = "") -> Iterator[tuple[Worktree, Event]]:
    """One timeline, in which each journal keeps its own order."""

    def of_one(worktree: Worktree) -> Iterator[tuple[Worktree, Event]]:
        return ((worktree, event) for event in worktree.journal.events(run=run))

    return heapq.merge(*map(of_one, worktrees), key=lambda pair: pair[1].time)


def request_json(worktree: Worktree, request: Request) -> dict[str, object]:
    fields = {key: getattr(request, key) for key in ("id", "kind", "summary", "reason")}
    return {**fields, **json_of(worktree)}


def json_of(worktree: Worktree) -> dict[str, object]:
    return {"worktree": worktree.root, "worktree_removed": worktree.is_removed}


def label(worktree: Worktree) -> str:
    return f"{worktree.name} (removed)" if worktree.is_removed else worktree.name


def place(worktree: Worktree) -> str:
    if worktree.is_removed:
        return f"{worktree.root}, which was removed; `{recovery_command(worktree)}` brings it back"
    return worktree.root


def recovery_command(worktree: Worktree) -> str:
    name = f"-- {worktree.name}" if worktree.name.startswith("-") else shlex.quote(worktree.name)
    return f"casel recover {name}"


def _refuse_if_elsewhere(id: str) -> None:
    if id.isalnum() and (root := find.waits_in(id)):
        raise UsageError(f"{id} waits in another repository: `cd {shlex.quote(root)}` first")
