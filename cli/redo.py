"""Bring back what was last undone, or apply the changes of a command that failed.

Those wait for approval if they would have, had the command succeeded.

Examples:
  casel redo
  casel redo 3fa9
"""

import argparse

from casel.cli import worktrees
from casel.cli.undo import add_shared_flags, report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="what was undone, or not applied")
    add_shared_flags(parser)


def run(args: argparse.Namespace) -> int:
    reversal = worktrees.here_with(args.id).redo(args.id, merge=args.merge, dry_run=args.dry_run)
    return report("would redo" if args.dry_run else "redid", reversal, args)
