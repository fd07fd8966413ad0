"""Watch a team of six roles build a small issue tracker, with no key and no Docker.

Only the model's and the person's words are scripted: the routing, the sandbox, the tests, the
gate and the commits are real. DIR must be new or empty; a demo that was cut off there goes on.

Example:
  casel demo tracker
"""

import argparse
import os
import shlex
import shutil
import sys
import tempfile
import textwrap

from casel.agents.demo import play
from casel.agents.state import RunState
from casel.cli import output, progress
from casel.cli.run import conclude, table
from casel.harness.workspace import Workspace

_INTRODUCTION = """\
six roles will build a small issue tracker, in five milestones.
The model's and the person's words are scripted, mistakes included. All the rest is real.

Each line says who acted, how, and what came of it. An action gets one of six modes:
  direct   it reads, or is a small edit       clarify  the person is asked
  sandbox  tried on a private view first      approve  it waits for the person
  verify   its evidence is refreshed first    abstain  refused, with a reason
"""
_STOPPED = ("rejected", "refused", "conflict", "pending")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="by default a temporary folder")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    folder = args.folder or os.path.join(tempfile.mkdtemp(prefix="casel-demo-"), "tracker")
    play.create(folder)
    ws = Workspace.open(folder)
    output.say(_INTRODUCTION)
    with progress.watching(ws.journal) as observer:
        state = play.play(ws, observer)
    status = conclude(ws, state, args.json)
    if state.stopped == "done" and not args.json:
        output.show("\n".join(["\nWhere casel stepped in:", *_interventions(ws, state)]))
        output.show("\n".join(["\nType next:", *_next_steps(folder, state)]))
    return status


def _interventions(ws: Workspace, state: RunState) -> list[str]:
    width = max(shutil.get_terminal_size((100, 0)).columns, 60)
    events = [
        event._replace(status="waited") if event.status == "pending" else event
        for event in ws.journal.events(run=state.id)
        if event.status in _STOPPED or event.kind == "rollback"
    ]
    return [
        textwrap.fill(f"  {progress.line(e)}", width, subsequent_indent=" " * 22) for e in events
    ]


def _next_steps(folder: str, state: RunState) -> list[str]:
    first = [f"  cd {shlex.quote(os.path.abspath(folder))}"]
    if not shutil.which("casel"):  # as under `make demo`
        programs = os.path.dirname(os.path.abspath(sys.argv[0]))
        first.append(f'  export PATH="$PATH":{shlex.quote(programs)}')
    python = play.python()
    steps = {
        "casel log": "who proposed what, and how it was routed",
        "casel report": "the same as a page, with each diff",
        f"casel merge --into main --yes {state.branch}": "test it as merged, and land it",
        f'{python} -m tracker add "Try casel"': "use what was built",
        f"{python} -m tracker list": "it is still there",
    }
    return [*first, *table(steps)]
