"""From the id, point or paths that a person names to the moves that would take that back."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from casel.harness.journal import history, prompts
from casel.harness.journal.history import WHOLE, Extent, Move
from casel.harness.journal.ids import full_id, names_actions
from casel.harness.journal.timeline import INCIDENTAL, TEMPORARY, Entry, Journal
from casel.harness.rewind import Selection
from casel.harness.rewind.by_path import narrowed
from casel.harness.text import count, one_line
from casel.sandboxes.errors import FailedError, UsageError

LATE_TRIAL = "late-trial"  # the kind of fact that names the trial which `redo` applied last
CLEARED = "its versions were cleared from the journal"


class Chosen(NamedTuple):
    moves: list[Move]
    others: Sequence[Entry] = ()  # among the same actions, but with nothing to take back
    title: str = ""  # where a count of the actions would say too little
    is_period: bool = False  # a span of time, in which jobs and builds went on too
    when: str = ""  # follows the count, such as "after 3fa9c1d2"

    def with_moves(self, moves: list[Move]) -> "Chosen":
        title = f"{count(len(moves), 'action')} {self.when}" if self.when else self.title
        return self._replace(moves=moves, title=title)


def choose(journal: Journal, root: str, selection: Selection, verb: str) -> Chosen:
    """With nothing named, the latest action or turn. `verb` is "undone" or "shown", for errors."""
    if selection.since:
        return _since(journal, root, selection.since)
    if selection.last_prompt:
        return _prompt(journal, root, _last_prompt(journal, root), verb)
    if selection.id:
        return _named(journal, root, selection.id, verb)
    return Chosen(backwards(journal, _latest_turn(journal, root, selection)))


def backwards(journal: Journal, entries: Sequence[Entry]) -> list[Move]:
    extents = history.extents(journal, entries)
    return [Move(e, extents[e.action.id], None) for e in in_order(journal, entries)]


def in_order(journal: Journal, entries: Sequence[Entry]) -> list[Entry]:
    keys = history.order(journal, [entry.action.id for entry in entries])
    return sorted(entries, key=lambda entry: keys[entry.action.id])


def is_job(entry: Entry) -> bool:
    return entry.outcome.job == entry.action.id


def is_checkpoint(entry: Entry) -> bool:
    """`casel watch` saved it. Whoever made the edit did not go through casel."""
    return entry.action.kind == "import" and not entry.action.role


def resolved(journal: Journal, typed: str) -> str:
    """The whole id. A milestone's name is never taken for an abbreviation."""
    if not typed.isprintable():
        raise UsageError(f"{typed!a} is not an id")
    if names_actions(journal, typed):
        return typed
    run, slash, milestone = typed.partition("/")
    return full_id(run, journal) + slash + milestone


def group(journal: Journal, root: str, id: str) -> list[Entry] | None:
    """This checkout's actions of a prompt, a run or a milestone; None if there is no such thing."""
    if turn := prompts.turn_of(journal, id):
        return _of_turn(journal, root, turn)
    last = journal.database.row(
        "SELECT run, CASE WHEN run = ?1 THEN '' ELSE milestone END FROM actions"
        " WHERE ?1 IN (run, milestone, run || '/' || milestone) ORDER BY number DESC LIMIT 1",
        id,
    )
    if not last:
        return None
    where = "root = ?1 AND run = ?2 AND ?3 IN ('', milestone)"
    return list(journal.entries(where, os.fsencode(root), *last))


def _of_turn(journal: Journal, root: str, turn: str) -> list[Entry]:
    return list(journal.entries("root = ? AND turn = ?", os.fsencode(root), turn))


def _named(journal: Journal, root: str, typed: str, verb: str) -> Chosen:
    id = resolved(journal, typed)
    if entry := journal.entry(id):
        if entry.state == "job" and entry.edits:
            return Chosen([Move(entry, WHOLE, None)])
        if entry.state == "applied":
            return Chosen(backwards(journal, [entry]))
        raise FailedError(f"{id} cannot be {verb}: {_why_not(entry)}")
    if turn := prompts.turn_of(journal, id):
        return _prompt(journal, root, turn, verb)
    if (entries := group(journal, root, id)) is None:
        hint = "put `--` before a path" if os.path.lexists(typed) else "see `casel log`"
        raise FailedError(f"the journal has no action, prompt, run or milestone {id!r}; {hint}")
    return Chosen(_all_applied(journal, id, entries, verb))


def _why_not(entry: Entry) -> str:
    id = entry.action.id
    why = {
        "undone": "it is undone already",
        "job": "nothing was deleted or overwritten while the job ran",
        "expired": CLEARED,
        "held": f"it is not applied; `casel deny {id}` drops it",
    }.get(entry.state, "it changed nothing in the workspace")
    outside = "" if entry.outcome.undoable else ", and what it did outside the workspace stays"
    return why + outside


def _all_applied(journal: Journal, name: str, entries: Sequence[Entry], verb: str) -> list[Move]:
    if any(entry.state == "expired" for entry in entries):
        raise FailedError(f"{name} cannot be {verb}: {CLEARED}")
    if not (applied := [entry for entry in entries if entry.state == "applied"]):
        raise FailedError(f"{name} has no changes in this checkout that could be {verb}")
    return backwards(journal, applied)


def _last_prompt(journal: Journal, root: str) -> str:
    """The turn. A question, or a run of the tests, is not the prompt that is meant."""
    last = journal.database.row(
        "SELECT turn FROM actions WHERE state IN ('applied', 'expired') AND root = ? AND turn != ''"
        " AND run = '' AND weight > ? ORDER BY number DESC LIMIT 1",
        *(os.fsencode(root), INCIDENTAL),
    )
    if not last:
        raise FailedError("no prompt of an agent has changes that are applied here")
    return str(last[0])


def _prompt(journal: Journal, root: str, turn: str, verb: str) -> Chosen:
    id, entries = prompts.id_for(turn), _of_turn(journal, root, turn)
    title = f"the prompt {id}"
    moves = _all_applied(journal, title, entries, verb)
    if (event := prompts.find(journal, id)) and event.summary:
        title += f' "{one_line(event.summary, 60)}"'
    return Chosen(moves, [e for e in entries if e.state == "dropped"], title, is_period=True)


def _latest_turn(journal: Journal, root: str, selection: Selection) -> list[Entry]:
    """Running the tests after an edit leaves caches; it is still the edit that is meant."""
    rows = journal.database.rows(
        "SELECT id, turn FROM actions WHERE state = 'applied' AND root = ? AND weight IS NOT ?"
        " ORDER BY weight > ? DESC, number DESC",
        *(os.fsencode(root), TEMPORARY, INCIDENTAL),
    )
    last = next((row for row in list(rows) if _touches(journal, row[0], selection)), None)
    if not last:
        raise FailedError(f"there is nothing to undo{' in those paths' if selection.paths else ''}")
    # A trial that `redo` applied is the latest change, however long ago it was proposed.
    late = journal.entry(journal.fact(LATE_TRIAL, root) or "")
    if late and late.state == "applied" and _touches(journal, late.action.id, selection):
        keys = history.order(journal, [last[0], late.action.id])
        if keys[late.action.id] >= keys[last[0]]:
            return [late]
    where = "state = 'applied' AND root = ? AND (id = ? OR (turn = ? AND turn != ''))"
    return list(journal.entries(where, os.fsencode(root), *last))


def _touches(journal: Journal, id: str, selection: Selection) -> bool:
    if not selection.paths:
        return True
    entry = journal.entry(id)
    return bool(entry and narrowed(backwards(journal, [entry]), selection))


def _since(journal: Journal, root: str, typed: str) -> Chosen:
    """An undo after that point is taken back too, so the result is the state that was there."""
    id = resolved(journal, typed.removesuffix("^"))
    includes_it = typed.endswith("^")
    point = _event_of(journal, id, first=includes_it) - includes_it
    then: dict[str, Extent] = {}
    last: dict[str, Extent] = {}
    events = list(journal.events(after=point))
    proposed = {event.id for event in events if event.kind == "action"}
    for event in events:
        for changed, before, after in history.changes_in(event):
            then.setdefault(changed, before)
            last[changed] = after
    for unlogged in history.without_events(journal):
        if history.first_event_after(journal, unlogged) > point:
            then[unlogged] = None

    named = journal.entry(id)
    with_checkpoints = bool(named and is_checkpoint(named))
    entries = [
        entry
        for entry in journal.entries_by_id(then.keys() | proposed).values()
        if entry.root == root and not is_job(entry)
        if with_checkpoints or not is_checkpoint(entry)
    ]
    now = history.extents(journal, entries)
    now |= {e.action.id: last.get(e.action.id) for e in entries if e.state == "expired"}
    moves = [Move(e, now[e.action.id], then[e.action.id]) for e in entries if e.action.id in then]
    moves = [move for move in moves if move.before != move.after]
    keys = history.places_in(events)
    applied_then = [move.entry.action.id for move in moves if move.after is not None]
    keys |= history.order(journal, applied_then, until=point)
    keys |= history.order(journal, {move.entry.action.id for move in moves} - keys.keys())
    moves.sort(key=lambda move: keys[move.entry.action.id])

    expired = [m.entry for m in moves if m.entry.state == "expired" and m.entry.weight > INCIDENTAL]
    if expired:
        raise FailedError(
            f"the journal no longer reaches back to {id}: the versions of "
            f"{count(len(expired), 'action')} since then were cleared, the last of them "
            f"{expired[-1].action.id}; nothing was touched"
        )
    moves = [move for move in moves if move.entry.state != "expired"]
    when = f"{'from' if includes_it else 'after'} {id}"
    if prompts.turn_of(journal, id):
        when = f"from the prompt {id} on"
    others = [entry for entry in entries if entry.state == "dropped"]
    return Chosen([], others, is_period=True, when=when).with_moves(moves)


def _event_of(journal: Journal, id: str, *, first: bool) -> int:
    """Where it is on the timeline. An action that waited is where it was applied."""
    events = [e for e in journal.events(id=id) if e.kind not in ("undo", "redo")] if id else []
    if not events and id and (of_run := list(journal.events(run=id))):
        return of_run[0 if first else -1].number
    if not events:
        raise UsageError(f"the journal has nothing with the id {id!r}; see `casel log`")
    return next((event for event in events if event.data.get("applied")), events[0]).number
