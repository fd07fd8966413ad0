"""Turn down a waiting action, question, review or merge.

Example:
  casel deny 3fa9c1d2
"""

import argparse

from casel.cli.approve import settled
from casel.cli.output import add_json_flag
from casel.harness.journal.ids import full_id
from casel.harness.pipeline.approvals import waiting
from casel.harness.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `casel pending`")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    workspace = Workspace.open()
    args.id = full_id(args.id, workspace.journal)
    if waiting(workspace.journal, args.id).kind in ("action", "question"):
        workspace.deny(args.id)
    else:
        workspace.journal.settle(args.id, "denied")
    return settled(workspace.journal.request(args.id), args.json)
