"""Keep the journal under its cap."""

import fcntl
import os
from contextlib import AbstractContextManager, suppress

from casel.harness.journal.records import read_edits, write_outcome
from casel.harness.journal.timeline import INCIDENTAL, PRECIOUS, Journal
from casel.harness.text import cut_middle
from casel.sandboxes.files import locked

_SETTLED = "state IN ('applied', 'undone', 'reversed', 'dropped')"
_DISPENSABLE = (
    f"state = 'dropped' OR (state = 'applied' AND weight < {PRECIOUS} AND number <"
    f" (SELECT max(number) FROM actions WHERE state = 'applied' AND weight > {INCIDENTAL}))"
)


def in_use(journal: Journal) -> AbstractContextManager[int]:
    """Held from storing a version until an action refers to it, so that no sweep takes it."""
    return locked(os.path.join(journal.folder, "versions.lock"), fcntl.LOCK_SH)


def alone(journal: Journal) -> AbstractContextManager[int]:
    """Raises BlockingIOError while any action is under way."""
    return locked(os.path.join(journal.folder, "versions.lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)


def used(journal: Journal) -> int:
    return int(journal.database.row("SELECT bytes FROM usage")[0])


def keep_under(journal: Journal, cap: int) -> str | None:
    """Past the cap, expire the oldest ordinary actions. Returns a warning if that is too little."""
    if used(journal) <= cap:
        return None
    # Otherwise a journal that is full of only copies would be swept after every action.
    if used(journal) > int(journal.fact("swept") or 0) + cap // 10:
        with suppress(BlockingIOError), alone(journal):
            clear(journal, keep=cap * 3 // 4)
    if used(journal) <= cap:
        return None
    return (
        f"the journal holds {used(journal) / 1e6:,.0f} MB, over its cap, since it keeps the only "
        "copies of files; `casel gc --all` drops them"
    )


def clear(journal: Journal, *, keep: int = 0, precious: bool = False) -> None:
    """Under `alone`, expire actions, oldest first, until `keep` bytes are left."""
    query = f"SELECT id FROM actions WHERE {_SETTLED if precious else _DISPENSABLE}"
    waiting = [id for (id,) in journal.database.rows(f"{query} ORDER BY number DESC")]
    _sweep(journal)
    while waiting and used(journal) > keep:
        excess = used(journal) - keep if keep else float("inf")
        while waiting and excess > 0:
            excess -= _expire(journal, waiting.pop())
        _sweep(journal)
    journal.learn("swept", {(): str(used(journal))})


def _expire(journal: Journal, id: str) -> int:
    """Returns the most that it can have freed."""
    entry = journal.entry(id)
    assert entry
    outcome = entry.outcome
    short = outcome._replace(
        stdout=cut_middle(outcome.stdout, 2000), stderr=cut_middle(outcome.stderr, 2000)
    )
    state = "dropped" if entry.state == "dropped" else "expired"
    journal.database.change(
        "UPDATE actions SET state = ?, edits = '[]', outcome = ? WHERE id = ?",
        *(state, write_outcome(short), id),
    )
    sizes = (version.size + 2048 for edit in entry.edits for version in edit[1:] if version)
    return sum(sizes) + len(outcome.stdout) + len(outcome.stderr)


def _sweep(journal: Journal) -> None:
    """Delete the versions that nothing refers to, and count what is left."""
    database = journal.database
    needed = {value for (value,) in database.rows("SELECT value FROM facts WHERE kind = 'kept'")}
    for (edits,) in database.rows("SELECT edits FROM actions UNION ALL SELECT edits FROM intents"):
        needed.update(v.digest for edit in read_edits(edits) for v in edit[1:] if v)
    (total,) = database.row(
        "SELECT total(length(step) + length(action) + length(outcome) + length(edits)) FROM actions"
    )
    for folder, _, names in os.walk(journal.store.folder):
        for name in names:
            path = os.path.join(folder, name)
            if os.path.basename(folder) + name in needed:
                total += os.stat(path).st_size + 2048
            else:
                os.unlink(path)
    database.change("UPDATE usage SET bytes = ?", int(total))
