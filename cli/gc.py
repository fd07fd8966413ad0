"""Free disk space: the versions of old actions, stored copies and checkouts, and caches.

Undo then reaches back only to the latest action, and to those that hold the only copy of a file.
What waits for a person, the timeline, runs and verdicts always stay.

Example:
  casel gc
"""

import argparse
import os
from contextlib import suppress

from casel.cli import worktrees
from casel.cli.output import add_json_flag, emit, say, show
from casel.gates.checks.checkout import remove_kept
from casel.harness import home
from casel.harness.jobs import registry
from casel.harness.journal import apply, space
from casel.harness.journal.cleanup import clear_sandboxes
from casel.harness.journal.database import DiskFullError
from casel.harness.workspace import Workspace
from casel.harness.worktrees import removed
from casel.sandboxes.errors import DONE, FailedError
from casel.sandboxes.files import remove_tree, tree_size
from casel.sandboxes.runners.container import pool


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--all", action="store_true", help="drop every stored version; nothing can then be undone"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    home.require_person("`casel gc`")
    workspace = Workspace.open()
    gone = [each for each in worktrees.everywhere(workspace) if each.is_removed]
    states = [workspace.state, *(each.workspace.state for each in gone)]
    before = sum(map(tree_size, states))
    journal = workspace.journal
    try:
        with space.alone(journal):
            # What needs no entry in the journal goes first: the disk may be too full for one.
            checkouts = []
            if registry.of_project(workspace.state):
                say("the sandbox's copies and caches stay while a job is running")
            else:
                pool.remove_idle(workspace.folders)
                checkouts = clear_sandboxes(workspace.folders.sandbox)
            remove_tree(os.path.join(workspace.state, "scratch"))
            remove_kept(workspace.state)
            with suppress(DiskFullError):
                space.clear(journal, precious=args.all)
    except BlockingIOError:
        raise FailedError("a command is running in this workspace: try again after it") from None
    with suppress(DiskFullError), apply.exclusive(journal):  # which tidies up after a crash
        journal.database.shrink()
    checkouts += [checkout for each in gone for checkout in removed.free_caches(each)]
    if gone:
        say("the journals of removed worktrees stay; see `casel recover`")
    for checkout in checkouts:
        say(f"{checkout} stays: a command made this repository in /tmp, and it may hold work")
    after = sum(map(tree_size, states))
    if args.json:
        emit({"freed_bytes": max(0, before - after), "kept_bytes": after})
    else:
        show(f"freed {max(0, before - after) / 1e6:,.1f} MB; {after / 1e6:,.1f} MB remain")
    return DONE
