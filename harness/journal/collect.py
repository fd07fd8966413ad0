"""Turn the paths that a command may have changed into edits."""

import os
from collections.abc import Mapping, Sequence
from typing import BinaryIO, NamedTuple

from casel.harness.journal import index
from casel.harness.journal.apply import is_real_folder
from casel.harness.journal.paths import in_git, is_git_index, is_git_object, is_incidental
from casel.harness.journal.store import Edit, Store, Version, same
from casel.sandboxes.files import Stamp, stamp_at
from casel.sandboxes.git.folders import own_folder
from casel.sandboxes.views.base import Change


class Collected(NamedTuple):
    edits: Sequence[Edit]
    stamps: Mapping[str, Stamp | None]  # of the workspace, when the old versions were read
    conflicts: Sequence[str]
    times: Mapping[str, int]


def edits_in_place(store: Store, root: str, changes: Sequence[Change]) -> list[Edit]:
    edits = (_edit(store, change) for change in changes)
    return [edit for edit in edits if not _changes_nothing(store, root, edit)]


def _edit(store: Store, change: Change) -> Edit:
    old, new = (store.identify(path, keep=True) if path else None for path in change[1:3])
    return Edit(change.path, old, new)


def _changes_nothing(store: Store, root: str, edit: Edit) -> bool:
    path, old, new = edit
    if same(old, new):
        return True
    if not (old and new and old.is_file and new.is_file and is_git_index(path)):
        return False
    return index.same_entries(root, path, store.path(old.digest), store.path(new.digest))


def from_trial(
    store: Store, root: str, changes: Sequence[Change], first_index: BinaryIO | None, started: int
) -> Collected:
    edits, conflicts = [], []
    stamps: dict[str, Stamp | None] = {}
    touched: dict[str, int] = {}
    real: dict[str, bool] = {}
    for change in changes:
        path, old, new = edit = _edit(store, change)
        folder = os.path.dirname(path)
        if folder not in real:
            real[folder] = is_real_folder(root, folder)
        now = stamp_at(f"{root}/{path}") if real[folder] else None
        if now != change.stamp and not _was_only_refreshed(store, root, edit, first_index):
            if not _is_harmless_race(root, edit):
                conflicts.append(path)
        elif not _changes_nothing(store, root, edit):
            edits.append(edit)
            stamps[path] = now
        elif old and new and old.mtime != new.mtime and not in_git(path):
            touched[path] = new.mtime
    return Collected(edits, stamps, conflicts, touched)


def _is_harmless_race(root: str, edit: Edit) -> bool:
    """Their version will do as well as ours."""
    path, _, new = edit
    if new and new.is_folder:
        return is_real_folder(root, path)
    return is_incidental(path) or is_git_object(path)


def _was_only_refreshed(store: Store, root: str, edit: Edit, first: BinaryIO | None) -> bool:
    """Editors run `git status` all the time, and it rewrites the index."""
    own_index = os.path.relpath(f"{own_folder(root)}/index", root)
    if not first or edit.path != own_index or not edit.old:
        return False
    at_start = Version(edit.old.mode, store.put(first.read()))
    return _changes_nothing(store, root, Edit(edit.path, at_start, edit.old))
