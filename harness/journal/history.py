"""Which actions were applied when, as the timeline's events tell it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from casel.harness.actions import Event
from casel.harness.journal import records
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import Entry, Journal

# How much of an action is applied: all but these paths, or with None nothing.
Extent = frozenset[str] | None
WHOLE: frozenset[str] = frozenset()
UNDONE_PATHS = "undone-paths"  # the kind of fact that holds an applied action's extent


class Move(NamedTuple):
    """What an undo or a redo does to one action."""

    entry: Entry
    before: Extent
    after: Extent

    def reversed(self) -> "Move":
        return Move(self.entry, self.after, self.before)


class Part(NamedTuple):
    """An entry with only those of its edits that are to go in one direction."""

    entry: Entry
    backwards: bool

    @property
    def steps(self) -> Sequence[Edit]:
        edits = self.entry.edits
        return [edit.reversed() for edit in reversed(edits)] if self.backwards else edits


def parts_of(moves: Sequence[Move]) -> list[Part]:
    """In the order in which they are made. The moves are in that of the actions."""
    back = [
        Part(_applied_only_in(entry, before, after), backwards=True)
        for entry, before, after in reversed(moves)
        if before is not None
    ]
    forth = [
        Part(_applied_only_in(entry, after, before), backwards=False)
        for entry, before, after in moves
        if after is not None
    ]
    return [part for part in back + forth if part.entry.edits]


def _applied_only_in(entry: Entry, one: frozenset[str], other: Extent) -> Entry:
    if one == WHOLE and other is None:
        return entry
    edits = [e for e in entry.edits if e.path not in one and (other is None or e.path in other)]
    return entry._replace(edits=edits)


def extents(journal: Journal, entries: Iterable[Entry]) -> dict[str, Extent]:
    """As of now, by id."""
    partly = {id: records.read_paths(text) for (id,), text in journal.facts(UNDONE_PATHS).items()}
    return {
        e.action.id: partly.get(e.action.id, WHOLE) if e.state in ("applied", "job") else None
        for e in entries
    }


def _usual(kind: str) -> tuple[Extent, Extent]:
    return (WHOLE, None) if kind == "undo" else (None, WHOLE)


def event_data(kind: str, moves: Sequence[Move], instead: Sequence[Edit]) -> dict[str, Any]:
    """For an undo or a redo. `instead` were made in place of the actions' edits of those paths."""
    data: dict[str, Any] = {"ids": [move.entry.action.id for move in moves]}
    unusual = {
        entry.action.id: [None if extent is None else sorted(extent) for extent in (before, after)]
        for entry, before, after in moves
        if (before, after) != _usual(kind)
    }
    if unusual:
        data["extents"] = unusual
    if instead:
        data["instead"] = records.write_edits(instead)
    return data


def changes_in(event: Event) -> Iterator[tuple[str, Extent, Extent]]:
    """The id of each action that it applied or took back, with its extent before and after."""
    if event.kind == "action" and event.data.get("applied"):
        yield event.id, None, WHOLE
    elif event.kind in ("undo", "redo"):
        unusual = event.data.get("extents", {})
        for id in event.data.get("ids", [event.id]):
            stored = unusual.get(id, _usual(event.kind))
            before, after = (None if paths is None else frozenset(paths) for paths in stored)
            yield id, before, after


def made_instead(event: Event) -> list[Edit]:
    return records.read_edits(event.data.get("instead", "[]"))


def moves_in(journal: Journal, event: Event) -> list[Move]:
    changes = list(changes_in(event))
    found = journal.entries_by_id(id for id, _, _ in changes)
    return [Move(found[id], before, after) for id, before, after in changes if id in found]


def edits_in(journal: Journal, root: str, event: Event) -> list[Edit]:
    """What the event did to this checkout, step by step."""
    moves = [move for move in moves_in(journal, event) if move.entry.root == root]
    steps = [step for part in parts_of(moves) for step in part.steps]
    return replaced(steps, made_instead(event)) if moves else []


def replaced(steps: Sequence[Edit], instead: Sequence[Edit]) -> list[Edit]:
    """An edit with no side stands for a path that was left alone."""
    paths = {edit.path for edit in instead}
    made = [edit for edit in instead if edit.old or edit.new]
    return [*(step for step in steps if step.path not in paths), *made]


def order(journal: Journal, ids: Collection[str], until: int = 0) -> dict[str, tuple[int, int]]:
    """Keys that sort the actions as they were applied, up to the event number `until`.

    That is not the order in which they were proposed, since some wait or are redone.
    """
    query = "SELECT min(number) FROM events WHERE id = ?"
    firsts = {id: journal.database.row(query, id)[0] for id in ids}
    keys = {id: (first or first_event_after(journal, id), -1) for id, first in firsts.items()}
    if len(keys) < 2:
        return keys
    events = journal.events(after=min(keys.values())[0] - 1)
    places = places_in(takewhile(lambda event: not until or event.number <= until, events))
    return {id: places.get(id, key) for id, key in keys.items()}


def places_in(events: Iterable[Event]) -> dict[str, tuple[int, int]]:
    """As `order`, for the actions that these events applied."""
    return {
        id: (event.number, place)
        for event in events
        if not _is_merge(event)  # what a merge brings back is under the later edits again
        for place, (id, before, _) in enumerate(changes_in(event))
        if before is None
    }


def _is_merge(event: Event) -> bool:
    return "instead" in event.data and any(edit.old or edit.new for edit in made_instead(event))


def without_events(journal: Journal) -> list[str]:
    """The applied actions that are on no timeline, as casel was killed before it logged them."""
    query = (
        "SELECT id FROM actions WHERE state = 'applied'"
        " AND NOT EXISTS (SELECT 1 FROM events WHERE events.id = actions.id)"
    )
    return [id for (id,) in journal.database.rows(query)]


def first_event_after(journal: Journal, id: str) -> int:
    """The first event of any action that was proposed later."""
    (number,) = journal.database.row(
        "SELECT min(events.number) FROM actions JOIN events USING (id)"
        " WHERE actions.number > (SELECT number FROM actions WHERE id = ?)",
        id,
    )
    return int(number or journal.last_number() + 1)
