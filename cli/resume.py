"""Go on with a run after a kill, a spent budget, an approval or an answer.

No stored reply is asked for again, and no finished action runs again. The rules stay those of the
run's start; the budgets are totals, and follow casel.toml and the flags. With --carry, the run is
first taken from that file, and is written back to it when it stops.

Example:
  casel resume
  casel resume 3f9c2a1b --max-turns 400
"""

import argparse

from casel.agents.demo import play
from casel.agents.runs import archive, start, store
from casel.cli.run import add_shared_flags, conclude, following, limits_of, model_of, person
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="its id; by default the latest")
    parser.add_argument("--model", metavar="NAME", help="go on with another model")
    parser.add_argument("--say", default="", metavar="TEXT", help="tell the agent this first")
    add_shared_flags(parser)


def run(args: argparse.Namespace) -> int:
    ws = Workspace.open()
    if args.carry:
        archive.check_target(args.carry)
        state = archive.unpack(ws, args.carry)
        if args.run and not state.id.startswith(args.run) and args.run != state.branch:
            raise UsageError(f"{args.carry} holds the run {state.id}, not {args.run}")
    else:
        state = store.load(ws.state, args.run)
    with following(ws, state.id, args.carry) as observer:
        asked = person(args)
        if state.source.demo:
            asked = play.person(observer)
        state = start.resume(
            ws, state.id, observer, asked, limits_of(args), model_of(args), args.say.strip()
        )
    return conclude(ws, state, args.json, args.carry)
