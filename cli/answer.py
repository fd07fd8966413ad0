"""Reply to a question. The agent gets the answer when its run is resumed.

Example:
  casel answer 3fa9c1d2 "Keep the issues in a JSON file."
"""

import argparse

from casel.cli import worktrees
from casel.cli.outcomes import settled
from casel.cli.output import add_json_flag


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `casel pending`")
    parser.add_argument("text", metavar="TEXT")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    (worktree, *_), id = worktrees.waiting_in(args.id, approving=True)
    worktree.workspace.answer(id, args.text)
    return settled(worktree.journal.request(id), args.json)
