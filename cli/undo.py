"""Take back the latest action or turn, what is named, or everything after a point.

Only those actions' paths are touched. If one of them has changed since, nothing is.
`casel redo` returns from any undo.

Examples:
  casel undo
  casel undo 3fa9 -- src/app.py
  casel undo --to 3fa9 --dry-run
  casel undo --last-prompt --merge
"""

import argparse

from casel.cli import worktrees
from casel.cli.output import add_json_flag, emit, say, show
from casel.cli.selection import add_selection, change_lines, selection_of
from casel.harness.journal.paths import is_tool_cache, looks_built
from casel.harness.rewind import Reversal
from casel.sandboxes.errors import DONE

_MAX_LISTED = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, "--to", "go back to just after this action; 'ID^' is just before it")
    add_shared_flags(parser)


def add_shared_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--merge", action="store_true", help="keep other edits of the files, by a three-way merge"
    )
    parser.add_argument("--dry-run", action="store_true", help="list the changes, and make none")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    workspace = worktrees.here_with(args.id or args.point)
    wanted = selection_of(args, workspace.root)
    reversal = workspace.undo(wanted, merge=args.merge, dry_run=args.dry_run)
    return report("would undo" if args.dry_run else "undid", reversal, args)


def report(verb: str, reversal: Reversal, args: argparse.Namespace) -> int:
    if args.json:
        emit({**reversal._asdict(), "changes": [change._asdict() for change in reversal.changes]})
        return DONE
    # A dry run is asked for in order to see them, but not each file of an installed package.
    most = 10 * _MAX_LISTED if args.dry_run else _MAX_LISTED
    changes = [change for change in reversal.changes if not is_tool_cache(change.path)]
    changes.sort(key=lambda change: looks_built(change.path))
    show("\n".join([f"{verb} {reversal.summary}", *change_lines(changes[:most])]))
    if len(changes) > most:
        show(f"  and {len(changes) - most:,} more")
    for note in reversal.notes:
        say(note)
    return DONE
