"""Tell what a command changed in place from what others changed at the same time."""

import os
from collections.abc import Iterator, Sequence

from casel.harness.journal import collect, snapshots
from casel.harness.journal.store import Edit, Store, Version
from casel.harness.journal.timeline import Journal
from casel.sandboxes.files import chunks_of
from casel.sandboxes.views.base import Change, OpenFiles


def own_edits(
    store: Store, root: str, changes: Sequence[Change], files: OpenFiles
) -> tuple[list[Edit], list[str]]:
    """A file that another process is writing is that process's. Returns edits and notes."""
    databases = {
        database
        for path in files.being_written
        if snapshots.is_database(f"{root}/{(database := snapshots.database_of(path))}")
    }
    databases -= {change.path for change in changes if _is_replaced(change)}
    plain = [
        change
        for change in changes
        if snapshots.database_of(change.path) not in databases and _is_own(change, files)
    ]
    edits, notes = collect.edits_in_place(store, root, plain), []
    changed = {snapshots.database_of(change.path) for change in changes}
    for path in sorted(databases & changed & {*map(snapshots.database_of, files.also_opened)}):
        if not os.path.exists(before := f"{files.checkpoint}/{path}"):
            continue
        old = snapshots.snapshot(store, before, keep=True)
        new = old and snapshots.snapshot(store, f"{root}/{path}", keep=True)
        if not (old and new):
            notes.append(f"undo does not cover {path}: it is open elsewhere, and large or busy")
        elif old.digest != new.digest:
            edits.append(Edit(path, old, new))
    return edits, notes


def _is_replaced(change: Change) -> bool:
    if not change.stamp:
        return False
    return not change.new or os.lstat(change.new).st_ino != change.stamp[4]


def _is_own(change: Change, files: OpenFiles) -> bool:
    """Content that the command destroyed is its own change even so."""
    if change.path not in files.being_written:
        return True
    if not change.old:
        return False
    if not change.new or _is_replaced(change):
        return True
    return change.path in files.also_opened and not _was_appended_to(change.old, change.new)


def _was_appended_to(old: str, new: str) -> bool:
    with open(old, "rb") as first, open(new, "rb") as second:
        return all(second.read(len(chunk)) == chunk for chunk in chunks_of(first))


def without_other_actions(
    journal: Journal, root: str, edits: Sequence[Edit], since: int
) -> list[Edit]:
    """Leave out what actions, undos and redos after the event number `since` brought about."""
    theirs = set(_results(journal, root, since)) if edits else set()
    return [edit for edit in edits if _state(edit.path, edit.new) not in theirs]


def _results(journal: Journal, root: str, since: int) -> Iterator[tuple[str, int, str]]:
    for event in list(journal.events(after=since)):
        if event.kind not in ("action", "undo", "redo"):
            continue
        for id in event.data.get("ids", [event.id]):
            entry = journal.entry(id)
            if not entry or entry.root != root:
                continue
            was_applied = event.kind == "redo" or bool(event.data.get("applied"))
            was_taken_back = not was_applied and entry.outcome.backend in ("host", "in-place")
            if was_applied:
                yield from (_state(edit.path, edit.new) for edit in entry.edits)
            elif event.kind == "undo" or was_taken_back:
                yield from (_state(edit.path, edit.old) for edit in entry.edits)


def _state(path: str, version: Version | None) -> tuple[str, int, str]:
    return (path, version.mode, version.digest) if version else (path, 0, "")
