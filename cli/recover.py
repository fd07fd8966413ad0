"""Bring back a linked worktree that was removed, with the files that went through casel.

It is made anew on its branch, and gets its journal back. No file that exists is touched.
Without a name, the removed worktrees are listed.

Examples:
  casel recover
  casel recover fix-login
"""

import argparse
import os
import time
from collections.abc import Iterator, Sequence

from casel.cli import worktrees
from casel.cli.output import add_json_flag, emit, say, show
from casel.harness import home
from casel.harness.workspace import Workspace
from casel.harness.worktrees import find, removed
from casel.harness.worktrees.find import Worktree
from casel.sandboxes.errors import DONE, FailedError, UsageError
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository

_MAX_LISTED = 20
_MAX_REMINDERS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="its name, or the path that it had")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--to", default="", metavar="FOLDER", help="make it here instead")
    what.add_argument("--forget", action="store_true", help="delete its journal, for good")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    here = Workspace.open()
    repository = Repository(here.root)
    gone = _latest_first(worktrees.everywhere(here))
    if not args.name:
        if args.to or args.forget:
            raise UsageError("name the worktree; `casel recover` lists them")
        return _list(repository, gone, args.json)
    home.require_person("`casel recover NAME`")
    worktree = _named(gone, args.name)
    try:
        if args.forget:
            removed.forget(worktree)
            if args.json:
                emit({"forgotten": worktree.root})
            else:
                show(f"forgot {worktree.root}")
            return DONE
        done = removed.recover(repository, removed.examine(repository, worktree), args.to)
    except BlockingIOError:
        raise FailedError("a command of that worktree is still running: try again") from None
    if args.json:
        changes = [change._asdict() for change in done.changes]
        emit(
            {"worktree": done.root, "branch": done.branch, "changes": changes, "notes": done.notes}
        )
        return DONE
    show(f"recovered {done.root}" + (f", on {done.branch}" if done.branch else ""))
    for change in done.changes[:_MAX_LISTED]:
        show(f"  {change.kind:<9}{change.path}")
    if len(done.changes) > _MAX_LISTED:
        show(f"  and {len(done.changes) - _MAX_LISTED:,} more")
    for note in done.notes:
        say(note)
    return DONE


def reminders(everywhere: Sequence[Worktree]) -> Iterator[str]:
    """For the worktrees that were removed last, if they left work that git lacks."""
    for worktree in _latest_first(everywhere)[:_MAX_REMINDERS]:
        command = worktrees.recovery_command(worktree)
        try:
            remains = removed.examine(Repository(everywhere[0].root), worktree)
        except GitError:
            yield f"the worktree {worktree.root} was removed: {command}"
        else:
            if remains.has_work:
                yield f"the worktree {worktree.root} was removed with {remains.summary}: {command}"


def _list(repository: Repository, gone: Sequence[Worktree], as_json: bool) -> int:
    for worktree in gone:
        remains = removed.examine(repository, worktree)
        branch = remains.branch.removeprefix("refs/heads/")
        if as_json:
            named = {"name": worktree.name, "worktree": worktree.root, "branch": branch}
            emit({**named, "files": remains.work, "has_own_commits": remains.has_own_commits})
        else:
            clock = time.strftime("%m-%d %H:%M", time.localtime(_last_used(worktree)))
            show(f"{worktree.name}  {worktree.root}")
            show(
                f"  last used {clock}, on {branch or 'no known branch'}; it left {remains.summary}"
            )
    if not as_json:
        say("next: casel recover NAME" if gone else "no worktree that used casel was removed")
    return DONE


def _named(gone: Sequence[Worktree], name: str) -> Worktree:
    path = os.path.realpath(name)
    found = [each for each in gone if each.name == name] or [
        each for each in gone if path == each.root or name == os.path.basename(each.root)
    ]
    if len(found) > 1:
        raise UsageError(f"{name!r} could be {' or '.join(each.name for each in found)}")
    if not (worktree := found[0] if found else find.removed_at(path)):
        raise UsageError(f"no removed worktree is named {name!r}; `casel recover` lists them")
    return worktree


def _latest_first(everywhere: Sequence[Worktree]) -> list[Worktree]:
    return sorted((each for each in everywhere if each.is_removed), key=_last_used, reverse=True)


def _last_used(worktree: Worktree) -> float:
    journal = worktree.journal
    return next((event.time for event in journal.events(after=journal.last_number() - 1)), 0.0)
