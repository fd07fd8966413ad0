"""Print the timeline: who proposed what, in which mode and why, and what became of it.

Examples:
  casel log -n 20
  casel log --json --run 3fa9c1d2
"""

import argparse
import time
from collections import deque
from collections.abc import Iterable

from casel.cli.output import add_json_flag, emit, say, show
from casel.harness.actions import Event
from casel.harness.messages import status_text
from casel.harness.text import one_line
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import DONE, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", type=int, metavar="N", help="only the last N events")
    parser.add_argument("--run", default="", metavar="RUN", help="only this run's events")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.n is not None and args.n < 1:
        raise UsageError("-n must be at least 1")
    journal = Workspace.open().journal
    events: Iterable[Event] = journal.events(run=args.run)
    seen = False
    for event in deque(events, args.n) if args.n else events:
        seen = True
        if args.json:
            emit({key: value for key, value in event._asdict().items() if value != ""})
        else:
            show(line(event))
    if not seen and args.run:
        raise UsageError(f"there is no run {args.run!r}")
    if not seen and not args.json:
        say("nothing has happened here yet")
    return DONE


def line(event: Event) -> str:
    clock = time.strftime("%m-%d %H:%M:%S", time.localtime(event.time))
    what = event.mode if event.kind == "action" else event.kind
    head = f"{clock} {event.id:<12} {event.role or '-':<9} {what:<9}"
    text = f"{head} {status_text(event.status):<11} {one_line(event.summary, 100)}"
    if event.reason:
        text += f"  ({one_line(event.reason, 160)})"
    return text
