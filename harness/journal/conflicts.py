"""Whether the workspace still is as a set of edits expects it."""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence

from casel.harness.journal import index, snapshots
from casel.harness.journal.paths import is_git_index, on_disk, parent_of
from casel.harness.journal.store import Edit, Store, Version, same
from casel.harness.text import first_few
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import Stamp, is_content, look, open_elsewhere, stamp_at
from casel.sandboxes.names import folded, unlisted_twins


class ConflictError(FailedError):
    def __init__(self, paths: Sequence[str], what: str = "changed in the meantime") -> None:
        self.paths = paths
        super().__init__(f"{first_few(paths, 5)} {what}")


class InUseError(ConflictError):
    """Another process stands in the way for now. The same edits can be applied later."""


def check(
    store: Store, root: str, edits: Sequence[Edit], stamps: Mapping[str, Stamp | None]
) -> dict[str, Stamp]:
    """Raise on a conflict. Returns the stamp of each path that exists, as it was found."""
    by_path = {edit.path: edit for edit in edits}
    seen: dict[str, Stamp] = {}
    conflicts = []
    sound_folders: set[str] = set()
    unlisted = unlisted_twins(root, by_path)
    # A name that goes makes room for another spelling of it.
    leaving = {folded(edit.path) for edit in edits if not edit.new} if unlisted else set()
    for edit in edits:
        path, old, new = edit
        folder = parent_of(path)
        above = by_path.get(folder)
        if above and not (above.old and above.old.is_folder):
            continue  # its folder is yet to be made
        if folder not in sound_folders:
            if not is_real_folder(root, folder):
                conflicts.append(folder)
                continue
            sound_folders.add(folder)
        if not (stamp := stamp_at(on_disk(root, path))):
            conflicts += [path] if old else []
            continue
        if path in unlisted and (old or folded(path) in leaving):
            conflicts += [path] if old else []
            continue
        seen[path] = stamp
        if stamps.get(path) != stamp and not holds(store, root, path, old):
            if not can_append(store, root, edit):
                conflicts.append(path)
        elif old and old.is_folder and not (new and new.is_folder):
            conflicts += [name for name in entries(root, path) if name not in by_path]
    if conflicts:
        raise ConflictError(sorted(set(conflicts)))
    return seen


def holds(store: Store, root: str, path: str, version: Version | None) -> bool:
    """Whether the workspace has this version at the path."""
    full = on_disk(root, path)
    found = look(full)
    if not found or not version:
        return not found and not version
    if stat.S_IFMT(found.st_mode) != stat.S_IFMT(version.mode):
        return False
    if version.is_folder:
        return True
    if version.is_snapshot:
        return snapshots.holds(store, full, version)
    could_match = found.st_size == version.size or not version.is_file
    if could_match and same(store.identify(full), version):
        return True
    return is_git_index(path) and index.same_entries(root, path, full, store.path(version.digest))


def can_append(store: Store, root: str, edit: Edit) -> bool:
    """The edit only appends, to a file that another process has open and has only appended to."""
    full = on_disk(root, edit.path)
    return (
        open_elsewhere(full, for_writing=True)
        and only_appends(store, edit)
        and bool(edit.old and store.starts_with(full, edit.old))
    )


def only_appends(store: Store, edit: Edit) -> bool:
    _, old, new = edit
    if not (old and new and old.is_file and new.is_file and old.size < new.size):
        return False
    return store.can_read(new.digest) and store.starts_with(store.path(new.digest), old)


def is_real_folder(root: str, folder: str) -> bool:
    """It exists, and no link leads to it."""
    full = os.path.normpath(on_disk(root, folder))
    return os.path.isdir(full) and os.path.realpath(full) == full


def real_folders(root: str, paths: Iterable[str]) -> set[str]:
    """Those of the paths' folders that are real."""
    return {folder for folder in set(map(parent_of, paths)) if is_real_folder(root, folder)}


def entries(root: str, folder: str) -> list[str]:
    paths = [f"{folder}/{name}" for name in os.listdir(on_disk(root, folder))]
    return [p for p in paths if (found := look(on_disk(root, p))) and is_content(found.st_mode)]
