"""Bring back what was last undone.

Example:
  casel redo
"""

import argparse

from casel.cli.output import add_json_flag
from casel.cli.undo import report
from casel.harness.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="one action that was taken back")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    return report("redid", Workspace.open().redo(args.id), args.json)
