"""The files that edits replace or delete, saved before they leave the workspace.

While edits are applied, each such file has a second name in the journal. Renaming it back needs
no room on the disk, and returns the very same file. Afterwards, that name becomes the stored
version, so deleting a file copies nothing.
"""

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress

from casel.harness.journal.conflicts import ConflictError
from casel.harness.journal.open_files import Inodes
from casel.harness.journal.paths import is_git_index, is_git_object, looks_built, on_disk
from casel.harness.journal.store import LARGE, Edit, Store, Version
from casel.sandboxes.files import Stamp, look, open_elsewhere, remove_tree


class Originals:
    def __init__(self, store: Store, root: str, edits: Sequence[Edit]) -> None:
        self._store = store
        self._root = root
        self._edits = edits
        self._folder = folder_of(store)
        self._to_adopt: list[tuple[str, Version, str]] = []

    def save(self, inodes: Inodes) -> None:
        """After this, each old version outlives a power cut, or is still the file that it was."""
        store, stored = self._store, set()
        for number, edit in enumerate(self._edits):
            path, old, new = edit
            if not old or not old.digest:
                continue
            full, keeps_inode = on_disk(self._root, path), path in inodes.written_through
            if keeps_inode and new and new.digest == old.digest:
                continue
            name = None if keeps_inode else self._link(full, number)
            if not old.is_file:
                store.put(os.fsencode(os.readlink(full)))
            elif name and path not in inodes.shared and self._can_adopt(edit, name):
                self._to_adopt.append((path, old, name))
                continue
            elif is_git_index(path) and not store.starts_with(full, old):
                continue  # git has refreshed it, and its entries are those of the stored one
            else:
                store.keep(old, full)
            if not looks_built(path) and not is_git_object(path):
                stored.add(old.digest)
        store.make_durable(stored)

    def adopt(self, seen: Mapping[str, Stamp]) -> None:
        """Once they have left the workspace, and nobody can open them any more."""
        for path, version, name in self._to_adopt:
            found = os.lstat(name)
            if (found.st_mode, found.st_size, found.st_mtime_ns) != seen[path][:3]:
                raise ConflictError([path])
            if open_elsewhere(name, for_writing=True):
                raise ConflictError([path], "was opened by another process in the meantime")
            self._store.adopt(version, name)

    def take_back(self, paths: set[str]) -> dict[str, str]:
        """For these paths, the names to rename back. The store must not share those files."""
        names = {}
        for number, (path, old, _) in enumerate(self._edits):
            if old and path in paths and (found := look(name := f"{self._folder}/{number}")):
                stored = look(location := self._store.location(old.digest))
                if stored and os.path.samestat(stored, found):
                    os.unlink(location)
                names[path] = name
        return names

    def _link(self, full: str, number: int) -> str | None:
        """None where the journal is on another disk, or the disk has no hard links."""
        name = f"{self._folder}/{number}"
        with suppress(OSError):
            if not os.access(self._folder, os.F_OK):
                os.mkdir(self._folder)
            os.link(full, name, follow_symlinks=False)
            return name
        return None

    def _can_adopt(self, edit: Edit, name: str) -> bool:
        _, old, new = edit
        assert old
        if new and new.size >= LARGE <= old.size:
            return False  # as a copy, it shares its blocks with the file's other versions
        is_ours = old.mode & stat.S_IRUSR and os.geteuid() in (0, os.lstat(name).st_uid)
        return bool(is_ours) and not self._store.has(old.digest)


def folder_of(store: Store) -> str:
    return os.path.join(os.path.dirname(store.folder), "originals")


def forget(store: Store) -> None:
    remove_tree(folder_of(store))
