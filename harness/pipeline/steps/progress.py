"""How far a command's steps have come: kept while one waits, and joined when all have run."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from casel.harness.actions import Outcome
from casel.harness.journal import net
from casel.harness.journal.changes import file_changes
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.pipeline import Options, conclude
from casel.harness.pipeline.approvals import STEPS
from casel.harness.pipeline.steps.host_calls import Made
from casel.harness.pipeline.steps.shell_state import ShellState


class Progress(NamedTuple):
    steps: int  # how many there are
    step: int | None  # the next one
    shells: Mapping[tuple[int, ...], ShellState]  # by the subshells that each is in
    statuses: Sequence[int] = (0,)  # of the last step: `$?`, then PIPESTATUS
    made: Sequence[Made] = ()  # the calls that the next step made before it was stopped
    waiting_call: Sequence[str] = ()  # the one at which it was stopped

    def shell_in(self, subshells: tuple[int, ...]) -> ShellState:
        while subshells not in self.shells:
            subshells = subshells[:-1]
        return self.shells[subshells]


def save(journal: Journal, held: str, command: str, at: Progress, options: Options) -> None:
    """`command` is the id of the whole command."""
    stored = {
        "command": command,
        "steps": at.steps,
        "step": at.step,
        "shells": [[key, one.folder, one.code, one.options] for key, one in at.shells.items()],
        "statuses": at.statuses,
        "made": [[one.words, one.reply] for one in at.made],
        "waiting_call": at.waiting_call,
        "keep_on_failure": options.keep_on_failure,
        "timeout": options.timeout,
        "is_guarded": bool(options.permit or options.check),
    }
    journal.learn(STEPS, {(held,): json.dumps(stored)})


def load(journal: Journal, held: str, options: Options) -> tuple[Entry, Progress, Options] | None:
    """None if nothing follows, or if it was under a role or a check that `options` lack."""
    stored = json.loads(journal.fact(STEPS, held) or "null")
    entry = stored and journal.entry(stored["command"])
    if not entry or (stored["is_guarded"] and not (options.permit or options.check)):
        return None
    at = Progress(
        stored["steps"],
        stored["step"],
        {tuple(key): ShellState(*state) for key, *state in stored["shells"]},
        stored["statuses"],
        [Made(words, reply) for words, reply in stored["made"]],
        stored["waiting_call"],
    )
    options = options._replace(keep_on_failure=stored["keep_on_failure"], timeout=stored["timeout"])
    return entry, at, options


def without_the_rest(journal: Journal, approved: Outcome) -> Outcome:
    """Say so in the journal too, where a run that has waited reads the outcome."""
    note = "this was one part of a command, and the rest has not run: run that again"
    outcome = approved.with_notes(note)
    with journal.database.transaction():
        journal.forget(STEPS, outcome.id)
        if entry := journal.entry(outcome.id):
            journal.save(entry._replace(outcome=outcome))
    return outcome


def joined(journal: Journal, whole: Entry, outcomes: Sequence[Outcome]) -> Outcome | None:
    """Record the steps as one action, which one undo takes back. None if they must stay apart."""
    steps = [entry for outcome in outcomes if (entry := journal.entry(outcome.id))]
    applied = [step for step in steps if step.state == "applied"]
    if applied and (whole.outcome.status != "committed" or steps[-1].state == "reversed"):
        return None
    if not applied:  # what a failed step would have changed stays to be seen, and to be applied
        last = steps[-1]
        if last.state == "reversed":
            return None
        whole = whole._replace(edits=last.edits, times=last.times)
    else:
        each = [edit for step in applied for edit in step.edits]
        chains = net.by_path(journal.store, whole.root, each).values()
        raced = (journal.fact(conclude.RACED, step.action.id) for step in applied)
        if any(chain[1:] for chain in chains) or any(fact is not None for fact in raced):
            return None  # someone else changed a file meanwhile
        edits = net.combined(each) if applied[1:] else each
        whole = whole._replace(
            outcome=whole.outcome._replace(changes=file_changes(edits)),
            state="applied",
            edits=edits,
            weight=max(step.weight for step in applied),
            times=[time for step in applied for time in step.times],
        )
    with journal.database.transaction():
        journal.database.change("DELETE FROM actions WHERE id = ?", whole.action.id)
        outcome = conclude.write(journal, whole)
        for step in steps:
            _forget(journal, step.action.id)
    return outcome


def forget_unless_changed(journal: Journal, id: str) -> None:
    if (entry := journal.entry(id)) and entry.state == "dropped":
        _forget(journal, id)


def _forget(journal: Journal, id: str) -> None:
    for table in ("actions", "events"):
        journal.database.change(f"DELETE FROM {table} WHERE id = ?", id)
    for kind in ("times", "refs", "head"):
        journal.forget(kind, id)
    for key in journal.facts("kept", "objects", id):
        journal.forget("kept", *key)
