"""Write a report: one HTML page that needs no other file, or Markdown for a pull request.

It is of a run, by default the latest. With --since or --until, or where there is no run, it is of
that period in all of the repository's worktrees, by default today. WHEN is an id, or a time such
as today, yesterday, 2h, 9:30, 2026-03-14 or 2026-03-14T09:30.

Examples:
  casel report --output report.html
  casel report --since yesterday --until 12:00
"""

import argparse
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from casel.agents.report import (
    facts,
    page,
    period,
    period_facts,
    period_page,
    period_summary,
    summary,
)
from casel.agents.runs import store
from casel.cli import worktrees
from casel.cli.output import person_is_present, say, show
from casel.harness.journal import space
from casel.harness.workspace import Workspace
from casel.sandboxes import errors


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="a run's id (default: the latest)")
    add("--since", default="", metavar="WHEN", help="the period's start (default: that of its day)")
    add("--until", default="", metavar="WHEN", help="its end (default: now)")
    add("--here", action="store_true", help="a period of only this worktree")
    add("--markdown", action="store_true", help="print a summary in Markdown")
    add("--output", metavar="FILE", help="where to write (default for HTML: casel's state folder)")


def run(args: argparse.Namespace) -> int:
    ws = Workspace.open()
    is_period = args.since or args.until or args.here
    if args.run and is_period:
        raise errors.UsageError("give a run or a period, not both")
    if args.run or (store.names(ws.state) and not is_period):
        text, folder = _of_run(ws, args)
    else:
        text, folder = _of_period(ws, args), Path(ws.state)
    if args.markdown and not args.output:
        print(text, end="")
        return errors.DONE
    path = Path(args.output or folder / "report.html")
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise errors.UsageError(f"{path} cannot be written: {error.strerror}") from None
    show(str(path))
    return errors.DONE


def _of_run(ws: Workspace, args: argparse.Namespace) -> tuple[str, Path]:
    if args.run and args.run not in store.names(ws.state):
        others = (worktree.workspace for worktree in worktrees.everywhere(ws))
        ws = next((other for other in others if args.run in store.names(other.state)), ws)
    found = facts.gather(ws, store.load(ws.state, args.run))
    if not args.run and person_is_present():
        say("this is the latest run; `casel report --since today` shows the day")
    text = summary.render(found) if args.markdown else page.render(ws, found)
    return text, store.folder(ws.state, found.state.id)


def _of_period(ws: Workspace, args: argparse.Namespace) -> str:
    chosen = worktrees.everywhere(ws)[: 1 if args.here else None]
    journals = [worktree.journal for worktree in chosen]
    bounds = period.between(args.since, args.until, journals, datetime.now())
    with ExitStack() as stack:
        for journal in journals:
            stack.enter_context(space.in_use(journal))
        found = period_facts.gather(chosen, bounds, with_text=not args.markdown)
        if not found.groups:
            say("nothing happened in that period; `--since yesterday` looks further back")
        return period_summary.render(found) if args.markdown else period_page.render(found)
