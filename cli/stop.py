"""End casel's resident processes. Commands that are running go on, and nothing is lost.

Example:
  casel stop --all
"""

import argparse

from casel.cli.output import say
from casel.harness.home import state_home
from casel.sandboxes import daemon
from casel.sandboxes.errors import DONE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--all", action="store_true", required=True, help="those of every workspace in CASEL_HOME"
    )


def run(args: argparse.Namespace) -> int:
    for folder in daemon.stop_all(state_home()):
        say(f"the process of {folder} does not answer; it ends as soon as it runs again")
    return DONE
