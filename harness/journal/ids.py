"""Find the id of which a person has typed the start."""

from collections.abc import Iterable, Mapping

from casel.harness.journal import records
from casel.harness.journal.timeline import Journal
from casel.harness.text import count, one_line
from casel.sandboxes.errors import UsageError

_SHORTEST_FOR_APPROVAL = 4  # a slip of the finger in a shorter one could name another request
_MOST_LISTED = 20
_COLUMNS = (("events", "id"), ("events", "run"), ("actions", "id"), ("requests", "id"))
_LAST_LETTER = "\U0010ffff"


def full_id(typed: str, *journals: Journal, approving: bool = False) -> str:
    """An id that nothing starts with is returned as it is, for the caller's own error.

    Every id counts, whatever it names: an abbreviation means the same in each command, and does
    not come to mean a second request once the first is settled.
    """
    if not typed.isprintable():
        raise UsageError(f"{typed!a} is not an id")
    if not typed:
        return typed
    found = {id: journal for journal in journals for id in _starting_with(journal, typed)}
    if typed in found:
        return typed
    listed = sorted(found)[:_MOST_LISTED]
    id = only_match(typed, dict.fromkeys(found, "") | {i: _summary(found[i], i) for i in listed})
    if approving and id != typed and len(typed) < _SHORTEST_FOR_APPROVAL:
        raise UsageError(f"an approval takes at least {_SHORTEST_FOR_APPROVAL} characters of {id}")
    return id


def only_match(typed: str, summaries: Mapping[str, str]) -> str:
    """The one of these ids that starts so, or `typed` if none does."""
    ids = sorted(id for id in summaries if id.startswith(typed))
    if not ids or not typed or typed in summaries:
        return typed
    if len(ids) == 1:
        return ids[0]
    lines = [f"{id}  {one_line(summaries[id], 80)}".rstrip() for id in ids[:_MOST_LISTED]]
    if len(ids) > _MOST_LISTED:
        lines.append(f"and {count(len(ids) - _MOST_LISTED, 'more id')}")
    raise UsageError("\n  ".join([f"{typed!r} is ambiguous; it could be", *lines]))


def has(journal: Journal, id: str) -> bool:
    """Whether it is the whole id of an event, a run or a request."""
    query = "SELECT 1 FROM events WHERE id = ?1 UNION ALL SELECT 1 FROM events WHERE run = ?1"
    return bool(id and (journal.database.row(query, id) or journal.request(id)))


def names_actions(journal: Journal, name: str) -> bool:
    """Whether it is the whole id of an action, or a milestone's name."""
    return bool(journal.database.row("SELECT 1 FROM actions WHERE ?1 IN (id, milestone)", name))


def _starting_with(journal: Journal, start: str) -> Iterable[str]:
    query = " UNION ".join(
        f"SELECT {column} FROM {table} WHERE {column} BETWEEN ?1 AND ?2"
        for table, column in _COLUMNS
    )
    return [id for (id,) in journal.database.rows(query, start, start + _LAST_LETTER)]


def _summary(journal: Journal, id: str) -> str:
    query = "SELECT number, event FROM events WHERE ? IN (id, run) ORDER BY number LIMIT 1"
    if row := journal.database.row(query, id):
        return records.read_event(row[1], row[0]).summary
    request = journal.request(id)
    return request.summary if request else ""
