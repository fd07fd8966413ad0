"""Journal what a command had changed in place when it was cut off."""

from contextlib import suppress

from casel.harness.effects.measure import Effects
from casel.harness.journal import collect, snapshots, space
from casel.harness.journal.changes import file_changes
from casel.harness.journal.timeline import PRECIOUS, Entry, Journal
from casel.harness.pipeline import folders_of, trials
from casel.harness.pipeline.conclude import ended, take_back, write
from casel.sandboxes.backends import open_host
from casel.sandboxes.files import open_elsewhere


def recover(journal: Journal) -> None:
    """After casel was killed. The changes stay, since a person may have added to them by now."""
    for (id,) in list(journal.database.rows("SELECT id FROM actions WHERE state = 'running'")):
        with suppress(BlockingIOError), trials.running_lock(journal, id, wait=False):
            _record_leftovers(journal, id)


def take_back_interrupted(journal: Journal, id: str) -> None:
    """At once after Ctrl-C or the like, which leaves nothing of a trial either."""
    if (entry := _record_leftovers(journal, id)) and entry.edits:
        from casel.harness.effects.mentions import unexplained_path

        action = entry.action
        effects = Effects(journal, entry.root, entry.edits, True, action.command)
        if unexplained_path(effects, action.command, action.cwd) and not effects.risks:
            return  # a person may have worked meanwhile, so they stay as after a kill
        take_back(journal, ended(entry, "discarded", "it was interrupted"), None)


def _record_leftovers(journal: Journal, id: str) -> Entry | None:
    entry = journal.entry(id)
    if not entry or entry.state != "running":
        return None
    root = entry.root
    with space.in_use(journal), open_host(folders_of(journal, root)).leftovers() as changes:
        own = [
            change
            for change in changes
            if not open_elsewhere(f"{root}/{snapshots.database_of(change.path)}", for_writing=True)
        ]
        edits = collect.edits_in_place(journal.store, root, own)
        outcome = entry.outcome._replace(changes=file_changes(edits))
        entry = entry._replace(outcome=outcome, edits=edits, weight=PRECIOUS)
        write(journal, entry._replace(state="applied" if edits else "dropped"))
    return entry
