"""What the journal keeps of edits: how each was routed, and which have not been checked yet."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from casel.harness.journal.timeline import Journal

_EDIT, _LEDGER = "edit", "unverified"  # kinds of facts
_MOST_EDITS = 100
_MOST_PATHS = 200  # with so many, most tests are affected anyway


class RoutedEdit(NamedTuple):
    mode: str
    reason: str
    p: float
    features: Sequence[str]
    spent: float  # the ledger before it
    seconds: Sequence[float]  # of its tests, and of all; empty if the checks were not timed
    costs: Mapping[str, float]  # J of each feasible mode
    trajectory: str
    broke: bool | None = None  # the label, once a check has shown it


class Unverified(NamedTuple):
    id: str
    p: float
    paths: Sequence[str]
    within_functions: bool


class Ledger(NamedTuple):
    """Of one checkout, whoever edits it."""

    edits: Sequence[Unverified] = ()
    last_paths: Sequence[str] = ()
    broke: bool = False  # the latest check found a test broken
    gave_up: bool = False  # the latest attempt ran out of time

    @property
    def spent(self) -> float:
        return sum(edit.p for edit in self.edits)


def read(journal: Journal, root: str) -> Ledger:
    stored = json.loads(journal.fact(_LEDGER, root, "") or "{}")
    ledger = Ledger(**{key: stored[key] for key in Ledger._fields if key in stored})
    edits = (Unverified(*row[:4]) for row in ledger.edits)
    return ledger._replace(edits=[edit for edit in edits if journal.is_applied(edit.id)])


def add(journal: Journal, root: str, edit: Unverified, routed: RoutedEdit) -> None:
    edit = edit._replace(paths=edit.paths[:_MOST_PATHS])
    with journal.database.transaction():
        ledger = read(journal, root)
        edits = [*ledger.edits, edit][-_MOST_EDITS:]
        _write(journal, root, ledger._replace(edits=edits, last_paths=edit.paths))
        journal.learn(_EDIT, {(edit.id,): json.dumps(routed._asdict())})


def settle(journal: Journal, root: str, ids: Collection[str], labels: Mapping[str, bool]) -> None:
    """These edits have been checked."""
    with journal.database.transaction():
        ledger = read(journal, root)
        edits = [edit for edit in ledger.edits if edit.id not in ids]
        _write(journal, root, Ledger(edits, ledger.last_paths, any(labels.values())))
        for id, broke in labels.items():
            if edit := routed_edit(journal, id):
                journal.learn(_EDIT, {(id,): json.dumps(edit._replace(broke=broke)._asdict())})


def give_up(journal: Journal, root: str) -> None:
    """So that not every edit waits in vain. A gate settles the ledger, and starts anew."""
    with journal.database.transaction():
        _write(journal, root, read(journal, root)._replace(gave_up=True))


def routed_edit(journal: Journal, id: str) -> RoutedEdit | None:
    text = journal.fact(_EDIT, id)
    return _routed(text) if text else None


def labelled(journal: Journal) -> Iterator[RoutedEdit]:
    return (edit for edit in map(_routed, journal.facts(_EDIT).values()) if edit.broke is not None)


def _routed(text: str) -> RoutedEdit:
    stored = json.loads(text)
    return RoutedEdit(**{key: stored[key] for key in RoutedEdit._fields if key in stored})


def _write(journal: Journal, root: str, ledger: Ledger) -> None:
    journal.learn(_LEDGER, {(root, ""): json.dumps(ledger._asdict())})
