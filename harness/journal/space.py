"""Keep the journal under its cap."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from casel.harness.journal.database import DiskFullError
from casel.harness.journal.records import read_edits, read_intent, write_outcome
from casel.harness.journal.store import BLOCK_LIST, Edit, disk_bytes
from casel.harness.journal.timeline import INCIDENTAL, PRECIOUS, Journal
from casel.harness.text import cut_middle
from casel.sandboxes.files import locked, look, walk

_HISTORY = "state IN ('applied', 'undone', 'reversed', 'job')"
_OLD_AND_ORDINARY = (
    f"state = 'applied' AND weight < {PRECIOUS} AND number <"
    f" (SELECT max(number) FROM actions WHERE state = 'applied' AND weight > {INCIDENTAL})"
)
_OF_AN_ACTION = ("objects", "merged")  # what is kept until the action expires
_TEXT = "length(step) + length(action) + length(outcome) + length(edits)"


@contextmanager
def in_use(journal: Journal) -> Iterator[None]:
    """Held from storing a version until an action refers to it, so that no sweep takes it."""
    lock = os.path.join(journal.folder, "versions.lock")
    with locked(lock, fcntl.LOCK_SH), journal.store.scratch.session():
        yield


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
        with suppress(BlockingIOError, DiskFullError), alone(journal):
            _make_room(journal, cap)
    if int(journal.fact("history") or 0) <= cap:
        return None
    return (
        f"the journal holds {used(journal) / 1e6:,.0f} MB, over its cap, since it keeps the only "
        "copies of files; `casel gc --all` drops them"
    )


def _make_room(journal: Journal, cap: int) -> None:
    """What was not applied goes first, and never counts against what can be undone."""
    earlier = "state = 'dropped' AND number < (SELECT max(number) FROM actions)"
    for id in _ids(journal, earlier):
        _expire(journal, id)
    history, target = _sweep(journal), cap * 3 // 4
    waiting = _ids(journal, _OLD_AND_ORDINARY)[::-1] if history > cap else []
    while waiting and history > target:
        while waiting and history > target:
            history -= _expire(journal, waiting.pop())
        history = _sweep(journal)


def clear(journal: Journal, *, precious: bool = False) -> None:
    """Under `alone`, expire all but the latest action and only copies. `precious` spares none."""
    ids = _ids(journal, f"state = 'dropped' OR ({_HISTORY if precious else _OLD_AND_ORDINARY})")
    # The files go before the rows are written, since that needs room.
    _delete_unneeded(journal, set(ids))
    for id in ids:
        _expire(journal, id)
    _sweep(journal)


def _ids(journal: Journal, where: str) -> list[str]:
    """Oldest first."""
    query = f"SELECT id FROM actions WHERE {where} ORDER BY number"
    return [id for (id,) in journal.database.rows(query)]


def _expire(journal: Journal, id: str) -> int:
    """Returns the most that it can have freed."""
    entry = journal.entry(id)
    assert entry
    outcome = entry.outcome
    short = outcome._replace(
        stdout=cut_middle(outcome.stdout, 2000), stderr=cut_middle(outcome.stderr, 2000)
    )
    if entry.state == "dropped" and not entry.edits and short == outcome:
        return 0
    with journal.database.transaction():
        journal.database.change(
            "UPDATE actions SET state = ?, edits = '[]', outcome = ? WHERE id = ?",
            *("dropped" if entry.state == "dropped" else "expired", write_outcome(short), id),
        )
        journal.forget("times", id)
        journal.forget("refs", id)
        for key in [key for kind in _OF_AN_ACTION for key in journal.facts("kept", kind, id)]:
            journal.forget("kept", *key)
    sizes = (v.size + 2048 for edit in entry.edits for v in (edit.old, edit.new) if v)
    return sum(sizes) + len(outcome.stdout) + len(outcome.stderr)


def _sweep(journal: Journal) -> int:
    """Delete the versions that nothing refers to. Returns the bytes of what can be undone."""
    database = journal.database
    sizes, of_history = _delete_unneeded(journal, set())
    (text,) = database.row(f"SELECT total({_TEXT}) FROM actions")
    (history_text,) = database.row(f"SELECT total({_TEXT}) FROM actions WHERE {_HISTORY}")
    total = int(text) + sum(sizes.values())
    history = int(history_text) + sum(sizes.get(digest, 0) for digest in of_history)
    with database.transaction():
        database.change("UPDATE usage SET bytes = ?", total)
        journal.learn("swept", {(): str(total)})
        journal.learn("history", {(): str(history)})
    return history


def _delete_unneeded(journal: Journal, expiring: set[str]) -> tuple[dict[str, int], set[str]]:
    """Returns the size of each version that is left, and those that undo and redo need."""
    database, store = journal.database, journal.store
    of_history, of_others = set[str](), set[str]()
    for key, digest in journal.facts("kept").items():
        if key[0] not in _OF_AN_ACTION:
            of_others.add(digest)
        elif key[1] not in expiring:
            of_history.add(digest)
    for id, is_history, edits in database.rows(f"SELECT id, {_HISTORY}, edits FROM actions"):
        if id not in expiring:
            (of_history if is_history else of_others).update(_digests(read_edits(edits)))
    for (intent,) in database.rows("SELECT edits FROM intents"):
        of_others.update(_digests(read_intent(intent).edits))

    files = [entry.path for entry in walk(store.folder) if not entry.is_dir()]
    names = [path.removeprefix(store.folder).replace("/", "") for path in files]
    for digest in (name.removesuffix(BLOCK_LIST) for name in names if name.endswith(BLOCK_LIST)):
        for needed in (of_history, of_others):
            if digest in needed:
                needed.update(store.blocks(digest))
    sizes = {}
    for path, name in zip(files, names, strict=True):
        digest = name.removesuffix(BLOCK_LIST)
        if digest not in of_history and digest not in of_others:
            os.unlink(path)
        elif found := look(path):
            sizes[digest] = disk_bytes(found)
    return sizes, of_history


def _digests(edits: Iterable[Edit]) -> Iterator[str]:
    return (version.digest for edit in edits for version in (edit.old, edit.new) if version)
