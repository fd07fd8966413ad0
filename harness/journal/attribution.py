"""Tell what a command changed in place from what others changed at the same time."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from casel.harness.journal import collect, history, snapshots
from casel.harness.journal.store import Edit, Store, Version
from casel.harness.journal.timeline import Journal
from casel.sandboxes.files import look, starts_with
from casel.sandboxes.views.base import Change, OpenFiles

_SMALLEST_COMMIT = 4096  # bytes; SQLite writes whole pages


class Attribution(NamedTuple):
    edits: list[Edit]  # the command's own
    # To databases that another process may have committed to as well. Taking one back would lose
    # its commits.
    shared: list[Edit]
    notes: list[str]


def attribute(store: Store, root: str, changes: Sequence[Change], files: OpenFiles) -> Attribution:
    """A file that another process is writing is that process's."""
    databases = {
        database
        for path in files.being_written
        if snapshots.is_database(f"{root}/{(database := snapshots.database_of(path))}")
    }
    databases -= {change.path for change in changes if _is_replaced(change)}
    found, own = Attribution([], [], []), []
    for change in changes:
        if snapshots.database_of(change.path) in databases or not _may_be_own(change, files):
            continue
        if _is_shared(change, files):
            found.notes.append(_shared_note(change.path))
        else:
            own.append(change)
    found.edits.extend(collect.edits_in_place(store, root, own))
    changed = {snapshots.database_of(change.path) for change in changes}
    for path in sorted(databases & changed & {*map(snapshots.database_of, files.also_opened)}):
        _add_database(found, store, root, path, files)
    return found


def _shared_note(path: str) -> str:
    return f"another process may have written to {path} meanwhile, so undo does not cover it"


def _add_database(found: Attribution, store: Store, root: str, path: str, files: OpenFiles) -> None:
    if not os.path.exists(before := files.checkpoint(path)):
        return
    is_current = path not in map(snapshots.database_of, files.outdated)
    old = snapshots.snapshot(store, before, keep=True) if is_current else None
    new = old and snapshots.snapshot(store, f"{root}/{path}", keep=True)
    if not (old and new):
        found.notes.append(f"undo does not cover {path}: it is open elsewhere, and large or busy")
    elif old.digest == new.digest:
        return
    elif files.others_wrote(f"{root}/{path}", _SMALLEST_COMMIT):
        found.shared.append(Edit(path, old, new))
        found.notes.append(_shared_note(path))
    else:
        found.edits.append(Edit(path, old, new))


def _is_replaced(change: Change) -> bool:
    if not change.stamp:
        return False
    now = look(change.new) if change.new else None
    return not now or now.st_ino != change.stamp[4]


def _may_be_own(change: Change, files: OpenFiles) -> bool:
    """Content that the command destroyed is its own change even so."""
    if change.path not in files.being_written:
        return True
    if not change.old:
        return False
    if not change.new or _is_replaced(change):
        return True
    return change.path in files.also_opened and not starts_with(change.new, change.old)


def _is_shared(change: Change, files: OpenFiles) -> bool:
    """For another kind of database, say. What has shrunk is left to be judged as a loss."""
    if change.path not in files.being_written or _is_replaced(change):
        return False
    if not (change.old and change.new) or os.path.getsize(change.new) < os.path.getsize(change.old):
        return False
    return change.path in files.outdated or files.others_wrote(change.new, 1)


def without_other_actions(
    journal: Journal, root: str, edits: Sequence[Edit], since: int
) -> list[Edit]:
    """Leave out what actions, undos and redos after the event number `since` brought about."""
    theirs = set(results_of_actions(journal, root, since)) if edits else set()
    return [edit for edit in edits if _state(edit.path, edit.new) not in theirs]


def results_of_actions(journal: Journal, root: str, since: int) -> Iterator[tuple[str, int, str]]:
    for event in list(journal.events(after=since)):
        yield from (_state(path, new) for path, _, new in history.edits_in(journal, root, event))
        if event.kind == "action" and not event.data.get("applied"):
            entry = journal.entry(event.id)
            if entry and entry.root == root and entry.outcome.ran_in_place:
                yield from (_state(edit.path, edit.old) for edit in entry.edits)  # taken back


def _state(path: str, version: Version | None) -> tuple[str, int, str]:
    return (path, version.mode, version.digest) if version else (path, 0, "")
