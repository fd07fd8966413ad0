"""Reply to a question. The agent gets the answer when its run is resumed.

Example:
  casel answer 3fa9c1d2 "Keep the issues in a JSON file."
"""

import argparse

from casel.cli.approve import settled
from casel.cli.output import add_json_flag
from casel.harness.journal.ids import full_id
from casel.harness.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `casel pending`")
    parser.add_argument("text", metavar="TEXT")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    workspace = Workspace.open()
    args.id = full_id(args.id, workspace.journal, approving=True)
    workspace.answer(args.id, args.text)
    return settled(workspace.journal.request(args.id), args.json)
