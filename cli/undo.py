"""Take back the latest action or turn, or the action, milestone or run that is named.

Only that action's paths are touched. If one of them has changed since, nothing is.

Examples:
  casel undo
  casel undo 3fa9c1d2
"""

import argparse

from casel.cli.output import add_json_flag, emit, say, show
from casel.harness.journal.paths import is_tool_cache
from casel.harness.journal.undo import Reversal
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import DONE

_MAX_LISTED = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="an action, RUN, or RUN/MILESTONE")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    return report("undid", Workspace.open().undo(args.id), args.json)


def report(verb: str, reversal: Reversal, as_json: bool) -> int:
    if as_json:
        emit({**reversal._asdict(), "changes": [change._asdict() for change in reversal.changes]})
        return DONE
    show(f"{verb} {reversal.summary}")
    changes = [change for change in reversal.changes if not is_tool_cache(change.path)]
    for change in changes[:_MAX_LISTED]:
        show(f"  {change.kind:<9}{change.path}")
    if len(changes) > _MAX_LISTED:
        show(f"  and {len(changes) - _MAX_LISTED:,} more")
    for note in reversal.notes:
        say(note)
    return DONE
