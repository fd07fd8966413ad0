"""List the net changes made through casel, without your own edits; and what waits or runs.

By default they are those of the last day of work, and of all before it since the last commit.

Examples:
  casel status
  casel status --since 3fa9
"""

import argparse
from collections.abc import Iterator, Sequence

from casel.cli import worktrees
from casel.cli.output import add_json_flag, emit, say, show
from casel.cli.recover import reminders
from casel.cli.selection import (
    add_status_selection,
    change_lines,
    name_of,
    selection_of,
)
from casel.harness.actions import Request
from casel.harness.notify.start import failure
from casel.harness.rewind import Selection
from casel.harness.rewind.status import RefChange, Status, status
from casel.harness.text import count, one_line
from casel.harness.worktrees.find import Worktree
from casel.sandboxes.errors import DONE, CaselError

_MAX_LISTED = 200
_MAX_LEFT_OUT = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add_status_selection(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    workspace = worktrees.here_with(args.id or args.point)
    found = status(workspace.journal, workspace.root, selection_of(args, workspace.root))
    everywhere = worktrees.everywhere(workspace)
    others = list(_others(everywhere))
    if args.json:
        pending = [worktrees.request_json(*pair) for pair in worktrees.requests_of(everywhere)]
        listed = [{**other.as_json(), **worktrees.json_of(each)} for each, other in others]
        listed += [worktrees.json_of(each) for each in everywhere if each.is_removed]
        emit({**found.as_json(), "pending": pending, "worktrees": listed})
    else:
        show("\n".join([*lines(found), *_other_lines(everywhere, others)]))
        for note in found.summary.notes:
            say(note)
    if problem := failure():
        say(problem)
    return DONE


def _others(everywhere: Sequence[Worktree]) -> Iterator[tuple[Worktree, Status]]:
    for worktree in everywhere[1:]:
        if not worktree.is_removed:
            try:
                yield worktree, status(worktree.journal, worktree.root, Selection())
            except (CaselError, OSError) as error:
                say(f"the worktree {worktree.root} is left out: {error}")


def _other_lines(
    everywhere: Sequence[Worktree], others: Sequence[tuple[Worktree, Status]]
) -> Iterator[str]:
    for worktree, other in others:
        if other.summary.changes or other.pending or other.jobs:
            changed = count(len(other.summary.changes), "file")
            running = f", {count(len(other.jobs), 'job')} running" if other.jobs else ""
            waiting = f", {len(other.pending)} waiting for you" if other.pending else ""
            yield f"in the worktree {name_of(worktree.root)}: {changed} changed{running}{waiting}"
            yield from map(_request_line, other.pending)
    yield from reminders(everywhere)
    for worktree in everywhere:
        if worktree.is_removed and (requests := worktree.journal.waiting()):
            yield f"waiting in {worktrees.place(worktree)}"
            yield from map(_request_line, requests)


def _request_line(request: Request) -> str:
    return f"  {request.id}  {one_line(request.summary, 60)}  ({one_line(request.reason, 100)})"


def lines(found: Status) -> Iterator[str]:
    summary, changes = found.summary, found.summary.changes
    yield f"{count(len(changes), 'file')} changed by {summary.title or 'casel'}"
    shared = set(summary.also_edited)
    for change, line in zip(changes, change_lines(changes[:_MAX_LISTED]), strict=False):
        yield f"{line}  (also edited outside casel)" if change.path in shared else line
    if len(changes) > _MAX_LISTED:
        yield f"  and {len(changes) - _MAX_LISTED:,} more, which --json lists"
    yield from map(_ref_line, summary.refs)
    if summary.left_out:
        largest = sorted(summary.left_out, key=lambda top: -summary.left_out[top])
        names = [*map(name_of, largest[:_MAX_LEFT_OUT]), *["..."] * (len(largest) > _MAX_LEFT_OUT)]
        files = count(sum(summary.left_out.values()), "file")
        yield f"  not listed: {files} of packages and builds ({', '.join(names)})"
    if found.pending:
        yield "waiting for you (casel show|approve|deny ID)"
    yield from map(_request_line, found.pending)
    if found.jobs:
        yield "running (casel show|stop ID)"
    for job in found.jobs:
        ports = f"  (port {', '.join(map(str, job.ports))})" if job.ports else ""
        yield f"  {job.id}  {one_line(job.command, 80)}{ports}"


def _ref_line(change: RefChange) -> str:
    name = change.ref.removeprefix("refs/").removeprefix("heads/")
    old, new = (value if value.startswith("ref: ") else value[:7] for value in change[1:])
    if not new:
        return f"  {'git':<9}{name} was deleted at {old}"
    if not old:
        return f"  {'git':<9}{name} was made at {new}"
    return f"  {'git':<9}{name} moved from {old} to {new}"
