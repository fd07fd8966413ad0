"""Take actions back, and bring them back again."""

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

from casel.harness.actions import Event, FileChange
from casel.harness.journal import index, ref_races, refs, renames, temporary
from casel.harness.journal.apply import applying, exclusive, set_times
from casel.harness.journal.changes import file_changes
from casel.harness.journal.conflicts import ConflictError, entries, holds, is_real_folder
from casel.harness.journal.paths import (
    in_git,
    is_git_index,
    is_git_object,
    is_incidental,
    is_temporary,
    on_disk,
    parent_of,
)
from casel.harness.journal.store import Edit, Store, Version, same
from casel.harness.journal.timeline import INCIDENTAL, TEMPORARY, Entry, Journal
from casel.harness.text import count, one_line
from casel.sandboxes.errors import FailedError
from casel.sandboxes.git.refs import head
from casel.sandboxes.names import unlisted_twins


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
        notes = [
            f"what `{one_line(entry.action.summary, 60)}` did outside the workspace stays"
            for entry in chosen
            if not entry.outcome.undoable
        ]
        return _apply(journal, "undo", chosen, notes)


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
        return _apply(journal, "redo", chosen, [])


def _require_same_branch(journal: Journal, chosen: list[Entry]) -> None:
    """After a switch, taking a branch back would strand its commit, or leave HEAD on nothing."""
    names = {f.name for entry in chosen for edit in entry.edits if (f := in_git(edit.path))}
    now = ascii(head(chosen[0].root))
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
        "SELECT id, turn FROM actions WHERE state = 'applied' AND root = ? AND weight IS NOT ?"
        " ORDER BY weight > ? DESC, number DESC LIMIT 1",
        *(os.fsencode(root), TEMPORARY, INCIDENTAL),
    )
    if not last:
        raise FailedError("there is nothing to undo")
    where = "state = 'applied' AND root = ? AND (id = ? OR (turn = ? AND turn != ''))"
    return list(journal.entries(where, os.fsencode(root), *last))


def _named(journal: Journal, root: str, id: str) -> list[Entry]:
    if entry := journal.entry(id):
        if entry.state == "applied" or (entry.state == "job" and entry.edits):
            return [entry]
        why = {
            "undone": "it is undone already",
            "job": "nothing was deleted or overwritten while the job ran",
            "expired": "its versions were cleared from the journal",
            "held": f"it is not applied; `casel deny {id}` drops it",
        }.get(entry.state, "it changed nothing in the workspace")
        outside = "" if entry.outcome.undoable else ", and what it did outside the workspace stays"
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


def _apply(
    journal: Journal, verb: Literal["undo", "redo"], chosen: list[Entry], notes: list[str]
) -> Reversal:
    root, first = chosen[0].root, chosen[0].action
    summary = one_line(first.summary) if len(chosen) == 1 else count(len(chosen), "action")
    ids = tuple(entry.action.id for entry in chosen)
    try:
        edits = _edits_now(journal, chosen, notes, backwards=verb == "undo")
        changes = file_changes(edits)
        with applying(journal, root, edits, "late", may_delete_open=False):
            refs.keep_objects(journal, ids, root, edits)
            if verb == "redo":
                set_times(journal.store, root, [t for e in chosen for t in e.times], "late")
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


def _edits_now(
    journal: Journal, chosen: list[Entry], notes: list[str], *, backwards: bool
) -> list[Edit]:
    """What takes the actions back, or makes them again, in the workspace as it is today."""
    store, root = journal.store, chosen[0].root
    steps = [edit for entry in chosen for edit in entry.edits]
    if backwards:
        steps = [edit.reversed() for edit in reversed(steps)]
    refs.restore_objects(journal, root, [entry.action.id for entry in chosen])
    edits = _combined(store, root, refs.translated(journal, chosen, steps, backwards=backwards))
    since = min((event.time for event in journal.events(id=chosen[0].action.id)), default=0)
    edits = renames.follow_files(store, root, edits, int(since * 1e9), notes)
    changed: list[str] = []
    edits = temporary.applicable(store, possible(store, root, edits, notes), changed)
    notes += [f"{path} stays as it is: it has changed since, or is in use" for path in changed[:3]]
    return edits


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
    if is_temporary(step.path):
        return True
    return bool(earlier.new and step.old and is_git_index(step.path)) and index.same_entries(
        root, step.path, *(store.path(v.digest) for v in (earlier.new, step.old) if v)
    )


def possible(store: Store, root: str, edits: list[Edit], notes: list[str]) -> list[Edit]:
    """Leave out what is done already, git's objects, caches that moved on, and folders in use."""
    vanishing = {
        found.repository
        for edit in edits
        if not edit.new and (found := in_git(edit.path)) and found.is_main_head
    }
    kept: dict[str, Edit] = {}
    unlisted = unlisted_twins(root, (edit.path for edit in edits))
    for edit in sorted(edits, reverse=True):
        path, old, new = edit
        found = in_git(path)
        if path in unlisted and os.path.lexists(on_disk(root, path)):
            if new:  # what the disk finds under this name is the other spelling
                kept[path] = edit
        elif found and found.repository in vanishing and os.path.lexists(on_disk(root, path)):
            kept[path] = edit  # a repository goes whole, or not at all
        elif _is_needless_object(store, edit) or _is_done(store, root, edit):
            continue
        elif old and old.is_folder and not new and is_real_folder(root, path):
            if all(name in kept and not kept[name].new for name in entries(root, path)):
                kept[path] = edit
            elif not found and not is_incidental(path):
                notes.append(f"{path}/ stays, as other files are in it now")
        elif not (is_incidental(path) or is_git_object(path)) or holds(store, root, path, old):
            kept[path] = edit
    for edit in list(kept.values()):
        folder = parent_of(edit.path)
        while edit.new and folder not in kept and not os.path.lexists(on_disk(root, folder)):
            kept[folder] = Edit(folder, None, Version(0o40755))
            folder = parent_of(folder)
    return list(kept.values())


def _is_needless_object(store: Store, edit: Edit) -> bool:
    """Git's objects are never deleted. One that the journal lacks is in a pack, if it matters."""
    path, _, new = edit
    return is_git_object(path) and (not new or (new.is_file and not store.can_read(new.digest)))


def _is_done(store: Store, root: str, edit: Edit) -> bool:
    if edit.old and edit.new and edit.old.is_folder and edit.new.is_folder:
        return False  # only its mode changes
    if not edit.new and ref_races.is_packed(root, edit.path):
        return False  # `git gc` took the file, but the ref stands
    if not is_real_folder(root, parent_of(edit.path)):
        return not edit.new
    return holds(store, root, edit.path, edit.new)
