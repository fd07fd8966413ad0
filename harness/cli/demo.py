"""Watch a team of six roles build a small issue tracker, with no key and no Docker.

Only the model's and the person's words are scripted: the routing, the sandbox, the tests, the
gate and the commits are real. DIR must be new or empty; a demo that was cut off there goes on.

example:
  casel demo tracker
"""

import argparse
import os
import shlex
import tempfile

from casel.agents import demo, view
from casel.harness.cli import output
from casel.harness.cli.run import conclude, table
from casel.harness.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="by default a temporary folder")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    folder = args.folder or os.path.join(tempfile.mkdtemp(prefix="casel-demo-"), "tracker")
    demo.create(folder)
    ws = Workspace.open(folder)
    output.say("the model's and the person's words are scripted; all that they lead to is real")
    with view.watching(ws.journal) as observer:
        state = demo.play(ws, observer)
    status = conclude(ws, state, args.json)
    if state.stopped == "done" and not args.json:
        python = demo.python()
        steps = {
            "casel log": "who proposed what, and how it was routed",
            "casel report": "the same as a page, with each diff",
            f"casel merge --into main --yes {state.branch}": "test it as merged, and land it",
            f'{python} -m tracker add "Try casel"': "use what was built",
            f"{python} -m tracker list": "it is still there",
        }
        output.show("\n".join(["\nType next:", f"  cd {shlex.quote(folder)}", *table(steps)]))
    return status
