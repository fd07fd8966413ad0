"""Run a command on the host, with no trial, because a person or a rule allowed that."""

from contextlib import suppress

from casel.harness.actions import Outcome
from casel.harness.effects.measure import Effects
from casel.harness.journal import collect, space
from casel.harness.journal.changes import file_changes
from casel.harness.journal.timeline import PRECIOUS, Entry, Journal
from casel.harness.pipeline import Options, folders_of, trials
from casel.harness.pipeline.conclude import with_attempt, write
from casel.sandboxes.backends import open_host
from casel.sandboxes.base import SandboxPolicy


def run(journal: Journal, entry: Entry, options: Options, consume: str = "") -> Outcome:
    """Run an approved or allowed command. The approval `consume` is used up before it starts.

    Its changes stay even if it fails: a state file may be the only record of what it did outside.
    """
    root = entry.root
    command = trials.command_for(root, entry.action, options, SandboxPolicy(env=("*",)))
    with space.in_use(journal), trials.running_lock(journal, entry.action.id):
        with journal.database.transaction(durable=True):
            if consume:
                journal.settle(consume, "approved")
            journal.save(trials.cut_off(entry))
        attempt = trials.attempt(journal, entry, open_host(folders_of(journal, root)), command)
        entry = with_attempt(entry, attempt)
        effects = Effects(journal, root, attempt.edits, in_place=True)
        weight = PRECIOUS if any(edit.old for edit in effects.work) else effects.weight
        return write(
            journal, entry._replace(state="applied" if entry.edits else "dropped", weight=weight)
        )


def recover(journal: Journal) -> None:
    """Journal what a command on the host had changed when casel was killed."""
    for (id,) in list(journal.database.rows("SELECT id FROM actions WHERE state = 'running'")):
        with suppress(BlockingIOError), trials.running_lock(journal, id, wait=False):
            entry = journal.entry(id)
            if not entry or entry.state != "running":
                continue
            host = open_host(folders_of(journal, entry.root))
            with space.in_use(journal), host.leftovers() as changes:
                edits = collect.edits_in_place(journal.store, entry.root, changes)
                outcome = entry.outcome._replace(changes=file_changes(edits))
                entry = entry._replace(outcome=outcome, edits=edits, weight=PRECIOUS)
                write(journal, entry._replace(state="applied" if edits else "dropped"))
