"""Turn down a waiting action, question, review or merge.

Example:
  casel deny 3fa9c1d2
"""

import argparse

from casel.cli import worktrees
from casel.cli.outcomes import settled
from casel.cli.output import add_json_flag
from casel.harness.pipeline.approvals import waiting


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `casel pending`")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    holders, id = worktrees.waiting_in(args.id, approving=False)
    workspace = holders[0].workspace
    if waiting(workspace.journal, id).kind in ("action", "question"):
        workspace.deny(id)
    else:
        worktrees.settle(holders, id, "denied")
    return settled(workspace.journal.request(id), args.json)
