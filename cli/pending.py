"""List the actions, questions, reviews and merges that wait for a person.

Example:
  casel pending
"""

import argparse

from casel.cli.output import add_json_flag, emit, say, show
from casel.harness.text import one_line
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import DONE


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    waiting = Workspace.open().journal.waiting()
    for request in waiting:
        if args.json:
            emit({key: getattr(request, key) for key in ("id", "kind", "summary", "reason")})
        else:
            show(f"{request.id}  {request.kind:<9}{one_line(request.summary, 200)}")
            show(f"{'':<19}{one_line(request.reason, 200)}")
    if not args.json:
        next_step = "next: casel show ID, then approve ID, deny ID or answer ID TEXT"
        say(next_step if waiting else "nothing is waiting")
    return DONE
