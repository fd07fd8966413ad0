"""Print the timeline: who proposed what, in which mode and why, and what became of it.

Under an agent's hooks, actions stand under the prompt that led to them. Where casel
is used in several linked worktrees, each line starts with the name of its own.

Examples:
  casel log -n 20
  casel log --json --run 3fa9c1d2
"""

import argparse
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from casel.cli import worktrees
from casel.cli.output import add_json_flag, emit, say, show
from casel.harness.actions import Event
from casel.harness.journal import prompts
from casel.harness.journal.ids import full_id
from casel.harness.journal.timeline import Journal
from casel.harness.messages import status_text
from casel.harness.text import one_line
from casel.harness.worktrees.find import Worktree
from casel.sandboxes.errors import DONE, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", type=int, metavar="N", help="only the last N events")
    parser.add_argument("--run", default="", metavar="RUN", help="only this run's events")
    parser.add_argument("--here", action="store_true", help="only this worktree's events")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.n is not None and args.n < 1:
        raise UsageError("-n must be at least 1")
    chosen = worktrees.everywhere()[: 1 if args.here else None]
    run_id = full_id(args.run, *(worktree.journal for worktree in chosen))
    events: Iterable[tuple[Worktree, Event]] = worktrees.events_of(chosen, run_id)
    if args.n:
        events = deque(events, args.n)
    width, seen = max(len(worktrees.label(worktree)) for worktree in chosen), {}
    for worktree, pairs in groupby(events, itemgetter(0)):
        seen[worktree.name], own = worktree, map(itemgetter(1), pairs)
        if args.json:
            for event in own:
                emit({**as_json(event), **worktrees.json_of(worktree)})
            continue
        column = f"{worktrees.label(worktree):<{width}} " if len(chosen) > 1 else ""
        for text in lines(worktree.journal, own):
            show(column + text)
    for worktree in () if args.json else seen.values():
        if worktree.is_removed:
            say(f"{worktree.name} was {worktrees.place(worktree)}")
    if not seen and args.run:
        raise UsageError(f"there is no run {args.run!r}")
    if not seen and not args.json:
        say("nothing has happened here yet")
    return DONE


def as_json(event: Event) -> dict[str, object]:
    fields = {**event._asdict(), "prompt": prompts.id_of(event)}
    return {key: value for key, value in fields.items() if value != ""}


def lines(journal: Journal, events: Iterable[Event]) -> Iterator[str]:
    """In the order of time, so a prompt is named again where another session came between."""
    heading = ""
    for event in events:
        id = prompts.id_of(event)
        if event.kind == prompts.KIND:
            heading = id
            yield line(event)
        elif id and (id == heading or (prompt := prompts.find(journal, id))):
            if id != heading and prompt:
                yield line(prompt._replace(time=event.time, reason="continued"))
            heading = id
            yield f"  {line(event)}"
        else:
            yield line(event)


def line(event: Event) -> str:
    clock = time.strftime("%m-%d %H:%M:%S", time.localtime(event.time))
    if event.kind == prompts.KIND:
        text = one_line(event.summary, 120) or f"[`casel install {event.role}` records prompts]"
        remark = f"  ({event.reason})" if event.reason else ""
        return f"{clock} {event.id:<14} {event.role:<9} prompt    {text}{remark}"
    what = event.mode if event.kind == "action" else event.kind
    head = f"{clock} {event.id:<12} {event.role or '-':<9} {what:<9}"
    text = f"{head} {status_text(event.status):<11} {one_line(event.summary, 100)}"
    if event.reason:
        text += f"  ({one_line(event.reason, 160)})"
    return text
