"""Free disk space: the versions of old actions, kept worktrees, temporary files and caches.

Undo then reaches back only to the latest action, and to those that hold the only copy of a file.
What waits for a person, the timeline, runs and verdicts always stay.

Example:
  casel gc
"""

import argparse

from casel.cli.output import add_json_flag, emit, show
from casel.harness import home
from casel.harness.journal import space
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import DONE, FailedError
from casel.sandboxes.files import remove_tree, tree_size


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--all", action="store_true", help="also drop only copies; nothing can be undone after it"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    home.require_person("`casel gc`")
    workspace = Workspace.open()
    before = tree_size(workspace.state)
    try:
        with space.alone(workspace.journal):
            space.clear(workspace.journal, precious=args.all)
            remove_tree(workspace.folders.sandbox)
    except BlockingIOError:
        raise FailedError("a command is running in this workspace: try again after it") from None
    workspace.journal.database.change("VACUUM")
    workspace.journal.database.row("PRAGMA wal_checkpoint(TRUNCATE)")
    after = tree_size(workspace.state)
    if args.json:
        emit({"freed_bytes": max(0, before - after), "kept_bytes": after})
    else:
        show(f"freed {max(0, before - after) / 1e6:,.1f} MB; {after / 1e6:,.1f} MB are kept")
    return DONE
