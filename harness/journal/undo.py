"""Take actions back, and bring them back again."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from casel.harness.actions import Event, FileChange
from casel.harness.journal import index
from casel.harness.journal.apply import (
    ConflictError,
    applying,
    entries,
    exclusive,
    holds,
    is_real_folder,
)
from casel.harness.journal.changes import file_changes
from casel.harness.journal.paths import in_git, is_git_index, is_git_object, is_incidental
from casel.harness.journal.store import Edit, Store, Version, same
from casel.harness.journal.timeline import INCIDENTAL, Entry, Journal
from casel.harness.text import count, one_line
from casel.sandboxes import git
from casel.sandboxes.errors import FailedError


class Reversal(NamedTuple):
    """What an undo or a redo did."""

    summary: str
    changes: tuple[FileChange, ...]
    notes: tuple[str, ...]
    ids: tuple[str, ...]


def undo(journal: Journal, root: str, id: str | None) -> Reversal:
    with exclusive(journal):
        chosen = _named(journal, root, id) if id else _latest_turn(journal, root)
        _require_same_branch(journal, chosen)
        edits = [edit.reversed() for entry in reversed(chosen) for edit in entry.edits]
        notes = [
            f"what `{one_line(entry.action.summary, 60)}` did outside the workspace stays"
            for entry in chosen
            if not entry.outcome.undoable
        ]
        return _travel(journal, "undo", chosen, edits, notes)


def redo(journal: Journal, root: str, id: str | None) -> Reversal:
    with exclusive(journal):
        if id:
            chosen = list(journal.entries("id = ? AND state IN ('undone', 'reversed')", id))
        else:
            undone = "state = 'undone' AND root = ?1"
            latest = f"{undone} AND undone = (SELECT max(undone) FROM actions WHERE {undone})"
            chosen = list(journal.entries(latest, os.fsencode(root)))
        if not chosen:
            raise FailedError(f"{id} is not undone" if id else "there is nothing to redo")
        return _travel(journal, "redo", chosen, [e for entry in chosen for e in entry.edits], [])


def _require_same_branch(journal: Journal, chosen: list[Entry]) -> None:
    """After a switch, taking a branch back would strand its commit, or leave HEAD on nothing."""
    names = {f.name for entry in chosen for edit in entry.edits if (f := in_git(edit.path))}
    now = ascii(git.head(chosen[0].root))
    for entry in chosen if "HEAD" not in names else ():
        then = journal.fact("head", entry.action.id)
        if then not in (None, now) and not {then, now}.isdisjoint(map(ascii, names)):
            raise FailedError(
                f"cannot undo {one_line(entry.action.summary)}: HEAD was {then} then, "
                "so switch back first; nothing was touched"
            )


def _latest_turn(journal: Journal, root: str) -> list[Entry]:
    """Running the tests after an edit leaves caches; it is still the edit that is meant."""
    last = journal.database.row(
        "SELECT id, turn FROM actions WHERE state = 'applied' AND root = ?"
        " ORDER BY weight > ? DESC, number DESC LIMIT 1",
        *(os.fsencode(root), INCIDENTAL),
    )
    if not last:
        raise FailedError("there is nothing to undo")
    where = "state = 'applied' AND root = ? AND (id = ? OR (turn = ? AND turn != ''))"
    return list(journal.entries(where, os.fsencode(root), *last))


def _named(journal: Journal, root: str, id: str) -> list[Entry]:
    if entry := journal.entry(id):
        if entry.state == "applied":
            return [entry]
        why = {
            "undone": "it is undone already",
            "expired": "its versions were cleared from the journal",
            "held": f"it is not applied; `casel deny {id}` drops it",
        }.get(entry.state, "it changed nothing in the workspace")
        outside = "" if entry.outcome.undoable else ", and what it did outside stays"
        raise FailedError(f"{id} cannot be undone: {why}{outside}")
    last = journal.database.row(
        "SELECT run, CASE WHEN run = ?1 THEN '' ELSE milestone END FROM actions"
        " WHERE ?1 IN (run, milestone, run || '/' || milestone) ORDER BY number DESC LIMIT 1",
        id,
    )
    if not last:
        raise FailedError(f"the journal has no action, run or milestone {id!r}; see `casel log`")
    where = "state IN ('applied', 'expired') AND root = ?1 AND run = ?2 AND ?3 IN ('', milestone)"
    chosen = list(journal.entries(where, os.fsencode(root), *last))
    if not chosen:
        raise FailedError(f"{id} has no changes in this checkout to undo")
    if any(entry.state == "expired" for entry in chosen):
        raise FailedError(f"{id} cannot be undone: its versions were cleared from the journal")
    return chosen


def _travel(
    journal: Journal, verb: str, chosen: list[Entry], steps: list[Edit], notes: list[str]
) -> Reversal:
    root, first = chosen[0].root, chosen[0].action
    summary = one_line(first.summary) if len(chosen) == 1 else count(len(chosen), "action")
    ids = tuple(entry.action.id for entry in chosen)
    try:
        edits = possible(journal.store, root, _combined(journal.store, root, steps), notes)
        changes = file_changes(edits)
        with applying(journal, root, edits, "late"):
            data = {"ids": ids, "paths": [change.path for change in changes]}
            journal.log(Event(verb, summary, ids[-1], run=first.run, data=data))
            state = "undone" if verb == "undo" else "applied"
            journal.database.change_each(
                "UPDATE actions SET state = ?, undone = ?, regretted = ? WHERE id = ?",
                [(state, journal.last_number(), verb == "undo", id) for id in ids],
            )
    except ConflictError as conflict:
        raise FailedError(f"cannot {verb} {summary}: {conflict}; nothing was touched") from None
    return Reversal(summary, changes, tuple(notes), ids)


def _combined(store: Store, root: str, steps: Sequence[Edit]) -> list[Edit]:
    """One edit for each path. Someone's edit between two steps would be lost: a conflict."""
    net: dict[str, Edit] = {}
    for step in steps:
        earlier = net.get(step.path)
        if earlier and not _follows(store, root, earlier, step):
            raise ConflictError([step.path])
        net[step.path] = step._replace(old=earlier.old) if earlier else step
    return [edit for edit in net.values() if not same(edit.old, edit.new)]


def _follows(store: Store, root: str, earlier: Edit, step: Edit) -> bool:
    if same(earlier.new, step.old) or is_incidental(step.path) or is_git_object(step.path):
        return True
    return bool(earlier.new and step.old and is_git_index(step.path)) and index.same_entries(
        root, step.path, *(store.path(v.digest) for v in (earlier.new, step.old) if v)
    )


def possible(store: Store, root: str, edits: list[Edit], notes: list[str]) -> list[Edit]:
    """Leave out what is done already, git's objects, caches that moved on, and folders in use."""
    vanishing = {
        found.repository
        for edit in edits
        if not edit.new and (found := in_git(edit.path)) and found[1:] == ("", "HEAD")
    }
    kept: dict[str, Edit] = {}
    for edit in sorted(edits, reverse=True):
        path, old, new = edit
        found = in_git(path)
        if found and found.repository in vanishing and os.path.lexists(f"{root}/{path}"):
            kept[path] = edit  # a repository goes whole, or not at all
        elif (is_git_object(path) and not new) or _is_done(store, root, edit):
            continue
        elif old and old.is_folder and not new and is_real_folder(root, path):
            if all(name in kept and not kept[name].new for name in entries(root, path)):
                kept[path] = edit
            elif not found and not is_incidental(path):
                notes.append(f"{path}/ stays, as other files are in it now")
        elif not (is_incidental(path) or is_git_object(path)) or holds(store, root, path, old):
            kept[path] = edit
    for edit in list(kept.values()):
        folder = os.path.dirname(edit.path)
        while edit.new and folder not in kept and not os.path.lexists(f"{root}/{folder}"):
            kept[folder] = Edit(folder, None, Version(0o40755))
            folder = os.path.dirname(folder)
    return list(kept.values())


def _is_done(store: Store, root: str, edit: Edit) -> bool:
    if edit.old and edit.new and edit.old.is_folder and edit.new.is_folder:
        return False  # only its mode changes
    if not edit.new and _is_packed_ref(root, edit.path):
        return False  # `git gc` took the file, but the ref stands
    if not is_real_folder(root, os.path.dirname(edit.path)):
        return not edit.new
    return holds(store, root, edit.path, edit.new)


def _is_packed_ref(root: str, path: str) -> bool:
    found = in_git(path)
    if not found or not found.name.startswith("refs/"):
        return False
    with suppress(OSError), open(f"{root}/{found.repository}/packed-refs", "rb") as file:
        return os.fsencode(f" {found.name}\n") in file.read()
    return False
