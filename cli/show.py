"""Print one entry of the timeline in full: an action with its output and diff, a verdict, or a run.

Example:
  casel show 3fa9c1d2
"""

import argparse
from collections.abc import Iterator

from casel.agents.hosts.working_folder import without_folder
from casel.cli import worktrees
from casel.cli.log import line
from casel.cli.output import add_json_flag, emit, show
from casel.harness.journal import prompts
from casel.harness.journal.timeline import Entry
from casel.harness.messages import status_text
from casel.sandboxes.errors import DONE, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `casel log` or `casel pending`")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    worktree, args.id = worktrees.holder_of(args.id)
    workspace, journal = worktree.workspace, worktree.journal
    entry, request = journal.entry(args.id), journal.request(args.id)
    of_run = list(journal.events(run=args.id))
    events = of_run or list(journal.events(id=args.id))
    if not args.id or not (entry or request or events):  # an empty id selects every event
        raise UsageError(f"the journal has nothing with the id {args.id!r}; see `casel log`")
    if entry:
        entry = entry._replace(outcome=workspace.outcome(args.id) or entry.outcome)
    diff = workspace.diff(args.id)
    if not args.json and not worktree.is_here:
        show(f"worktree {worktrees.place(worktree)}")
    if args.json:
        fields: dict[str, object] = {"id": args.id, **worktrees.json_of(worktree)}
        if entry:
            fields |= {"role": entry.action.role, "summary": entry.action.summary}
            fields |= {**entry.outcome.as_json(), "diff": diff}
        emit({**fields, "events": [event._asdict() for event in events]})
    elif entry:
        show("\n".join(_action(entry, diff, bool(journal.fact("kept", "input", args.id)))))
    else:
        for event in events:
            show(line(event))
            if not of_run:
                text = event.summary if event.kind == prompts.KIND else event.reason
                show(f"\n{event.data.get('report') or text}".rstrip())
        if request:
            show(f"\n{request.summary}\n{request.reason}\n({request.kind}: {request.state})")
    return DONE


def _action(entry: Entry, diff: str, has_input: bool) -> Iterator[str]:
    action, outcome = entry.action, entry.outcome
    status = status_text(outcome.status)
    if entry.state in ("undone", "expired"):
        status += f", then {entry.state}"
    confinement = "confined" if outcome.confined else "not confined"
    risk = f"p {entry.p:.2f}, c {entry.c:.2f}, {entry.reversibility}"
    proposer, mode = f"by {action.role or 'a person'}", str(outcome.mode)
    if action.run:
        proposer += f" in run {action.run}"
    if entry.reversibility:
        mode += f" ({risk})"
    fields = {
        "action": action.summary,
        "input": "piped in, and stored with it" if has_input else "",
        "folder": f"{entry.root}/{action.cwd}".removesuffix(".").rstrip("/"),
        "proposed": proposer,
        "mode": mode,
        "status": status,
        "why": outcome.reason,
        "ran": outcome.backend and f"on {outcome.backend}, {confinement}; exit {outcome.exit_code}",
        "undo": "" if outcome.undoable else "covers only its changes in the workspace",
    }
    yield from (f"{name:<9}{value}" for name, value in fields.items() if value)
    yield from (f"{'note':<9}{note}" for note in outcome.notes)
    sections = {
        "at stake": "\n".join(outcome.at_stake),
        "stdout": outcome.stdout,
        "stderr": without_folder(outcome.stderr),
        "diff": diff,
    }
    yield from (f"\n{name}:\n{text.rstrip()}" for name, text in sections.items() if text.strip())
