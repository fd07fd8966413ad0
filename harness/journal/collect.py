"""Turn the paths that a command may have changed into edits.

Both sides of an ordinary edit are stored at once. Large files, caches and the bulk of a large
change are only borrowed, so that they cost one reading, and no copy that undo does not need.
"""

import os
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from casel.harness.journal import index, ref_races
from casel.harness.journal.conflicts import is_real_folder
from casel.harness.journal.paths import (
    in_git,
    is_git_index,
    is_git_object,
    is_incidental,
    is_installed,
    is_tool_cache,
    looks_built,
    on_disk,
    parent_of,
)
from casel.harness.journal.staging import stage
from casel.harness.journal.store import Edit, Store, Time, Version, same
from casel.sandboxes.files import (
    CHUNK,
    CLOCK_LAG_NS,
    Stamp,
    chunks_of,
    look,
    open_elsewhere,
    require_sane_path,
    stamp_at,
    write_sparse,
)
from casel.sandboxes.git.folders import own_folder
from casel.sandboxes.names import unlisted_twins
from casel.sandboxes.system import system
from casel.sandboxes.views.base import Change

_MANY = 1000  # paths; of a change with more, only a sample is stored at once, for its diff
_SAMPLE = 100


class Collected(NamedTuple):
    edits: Sequence[Edit]
    stamps: Mapping[str, Stamp | None]  # of the workspace, when the old versions were read
    conflicts: Sequence[str]
    times: Sequence[Time]  # those that the edits alone would not restore
    notes: tuple[str, ...]


def edits_in_place(store: Store, root: str, changes: Sequence[Change]) -> list[Edit]:
    """The new versions are in the workspace. The old ones are in a copy that will not last."""
    reader, edits = _Reader(store, root, len(changes)), []
    for change in sorted(changes):
        edit, _, found = reader.read(change)
        if reader.changes_nothing(edit, change):
            continue
        if edit.old and change.old and edit.old.digest in store.scratch.borrowed:
            is_gone = not edit.new or edit.new.size < CHUNK
            if is_gone and edit.old.mode & stat.S_IRUSR and not store.has(edit.old.digest):
                # A link needs no room, and the copy is about to be replaced.
                with suppress(OSError):
                    store.adopt(edit.old, change.old)
            store.keep(edit.old, change.old)
        if edit.new and found and change.stamp and change.stamp[4] == found.st_ino:
            edit = edit._replace(new=edit.new._replace(same_inode=True))
        edits.append(edit)
    return edits


def chosen_times(edits: Sequence[Edit], started: int) -> list[Time]:
    """Those that a command in place set itself, as `touch -d` does. Approval and redo keep them."""
    while_it_ran = range(started - CLOCK_LAG_NS, time.time_ns() + CLOCK_LAG_NS)
    return [
        Time(path, new.digest, new.mtime, True)
        for path, _, new in edits
        if new and new.is_file and new.mtime and new.mtime not in while_it_ran
        if not (in_git(path) or looks_built(path))
    ]


def from_trial(
    store: Store, root: str, changes: Sequence[Change], first_index: BinaryIO | None, started: int
) -> Collected:
    """`first_index` is git's index as it was when the trial `started`, in nanoseconds."""
    collector = _Collector(store, root, first_index, started, changes)
    for change in sorted(changes):
        collector.add(change)
    return collector.finish()


class _Reader:
    def __init__(self, store: Store, root: str, changes: int) -> None:
        self._store = store
        self._root = root
        self.left = _MANY if changes <= _MANY else _SAMPLE  # how many more are stored at once
        self.borrows_new = False

    def read(self, change: Change) -> tuple[Edit, os.stat_result | None, os.stat_result | None]:
        """The edit, and what was found of its old and its new side."""
        path, old_file, new_file = change[:3]
        old_found = look(old_file) if old_file else None
        new_found = look(new_file) if new_file else None
        keep = self._is_stored_at_once(path, old_found, new_found)
        old = self._version(old_file, old_found, keep) if old_found else None
        new = self._version(new_file, new_found, keep) if new_found else None
        if new and new.digest and not keep:
            self.borrows_new = True
        return Edit(path, old, new), old_found, new_found

    def changes_nothing(self, edit: Edit, change: Change) -> bool:
        path, old, new = edit
        if not (old and new):
            return not (old or new)
        if same(old, new):
            return True
        if not (change.old and change.new and old.is_file and new.is_file and is_git_index(path)):
            return False
        return index.same_entries(self._root, path, change.old, change.new)

    def _is_stored_at_once(self, path: str, *sides: os.stat_result | None) -> bool:
        if in_git(path) and not is_git_object(path):
            return True
        if not self.left or is_tool_cache(path) or is_installed(path):
            return False
        if any(found and found.st_size >= CHUNK for found in sides):
            return False
        self.left -= 1
        return True

    def _version(self, file: str | None, found: os.stat_result, keep: bool) -> Version | None:
        assert file
        is_file = stat.S_ISREG(found.st_mode)
        version = self._store.version_of(file, found, keep or not is_file)
        if version and is_file and not keep:
            self._store.scratch.borrowed.setdefault(version.digest, file)
        return version


class _Collector:
    def __init__(
        self,
        store: Store,
        root: str,
        first_index: BinaryIO | None,
        started: int,
        changes: Sequence[Change],
    ) -> None:
        self._store = store
        self._root = root
        self._first_index = first_index
        self._started = started
        self._while_it_ran = range(started - CLOCK_LAG_NS, time.time_ns() + CLOCK_LAG_NS)
        self._reader = _Reader(store, root, len(changes))
        self._unlisted = unlisted_twins(root, (change.path for change in changes))
        self._borrowed = store.scratch.borrowed
        self._is_real: dict[str, bool] = {}
        self._edits: list[Edit] = []
        self._sources: list[str | None] = []  # of the edits' new versions
        self._stamps: dict[str, Stamp | None] = {}
        self._conflicts: list[str] = []
        self._raced: set[str] = set()  # where the other version will do as well as ours
        self._times: list[Time] = []
        self._unlinked: list[str] = []
        self._names: dict[int, list[str]] = {}  # of each new file that has several, by inode

    def add(self, change: Change) -> None:
        if not change.old:
            require_sane_path(change.path)
            if not self._reader.left and self._add_one_of_many(change):
                return
        edit, old_found, new_found = self._reader.read(change)
        path, old, new = edit
        folder = parent_of(path)
        if folder not in self._is_real:
            self._is_real[folder] = is_real_folder(self._root, folder)
        can_exist = self._is_real[folder] and path not in self._unlisted
        now = stamp_at(on_disk(self._root, path)) if can_exist else None
        if now != change.stamp and not self._was_only_refreshed(edit):
            self._add_raced(edit, change)
            return
        if new and new_found:
            self._note_time(edit, old_found, new_found)
            if new_found.st_nlink > 1 and new.is_file:
                self._names.setdefault(new_found.st_ino, []).append(path)
        if self._reader.changes_nothing(edit, change):
            return
        if old and new and old_found and old.is_file and new.is_file:
            if change.same_inode:
                edit = Edit(path, old, new._replace(same_inode=True))
            elif old_found.st_nlink > 1 and not (in_git(path) or looks_built(path)):
                self._unlinked.append(path)
        self._edits.append(edit)
        self._sources.append(change.new)
        if now:
            self._stamps[path] = now

    def _add_one_of_many(self, change: Change) -> bool:
        """A short way for what most of a large change is: a plain new file in a new folder."""
        path, file = change.path, change.new
        if not file or change.stamp or self._is_real.get(parent_of(path), True) or in_git(path):
            return False
        found = os.lstat(file)
        is_plain = stat.S_ISREG(found.st_mode) and found.st_nlink == 1
        if not is_plain or found.st_mtime_ns not in self._while_it_ran:
            return False
        new = self._store.version_of(file, found, False)
        assert new
        self._borrowed.setdefault(new.digest, file)
        self._reader.borrows_new = True
        self._edits.append(Edit(path, None, new))
        self._sources.append(file)
        return True

    def finish(self) -> Collected:
        self._conflicts += ref_races.find(self._root, self._edits, self._raced, self._started)
        self._mark_hard_links()
        if self._reader.borrows_new:
            stage(self._store, self._edits, self._sources)
        notes = [
            f"{path} was replaced, so its other hard links keep the old content"
            for path in self._unlinked[:3]
        ]
        return Collected(self._edits, self._stamps, self._conflicts, self._times, tuple(notes))

    def _add_raced(self, edit: Edit, change: Change) -> None:
        """Someone else changed the path while the trial ran."""
        path, _, new = edit
        if new and change.new and self._store.scratch.borrowed.get(new.digest) == change.new:
            del self._store.scratch.borrowed[new.digest]  # it ends with the view
        if new and new.is_folder:
            is_harmless = is_real_folder(self._root, path)
        else:
            is_harmless = is_incidental(path) or is_git_object(path)
        if is_harmless:
            self._raced.add(path)
        elif merged := self._both_appended(edit, change):
            self._edits.append(merged)
            self._sources.append(None)
        else:
            self._conflicts.append(path)

    def _both_appended(self, edit: Edit, change: Change) -> Edit | None:
        """The edit that adds the trial's lines after those of a process that has the file open."""
        path, theirs, ours = edit
        if not (theirs and ours and theirs.is_file and ours.mode == theirs.mode):
            return None
        full = on_disk(self._root, path)
        if not (change.new and change.same_inode and open_elsewhere(full, for_writing=True)):
            return None
        with open(full, "rb") as their_file, open(change.new, "rb") as our_file:
            start = _shared_lines(their_file, our_file)
            if not 0 < start < ours.size:
                return None
            if start == theirs.size and not _grew_before_the_copy(full, change.new, change.stamp):
                return None  # they may have cut lines off
            their_file.seek(start), our_file.seek(start)
            added = our_file.read()
            # Lines on both sides mean that the trial changed the middle of the file.
            if b"\0" in added or not set(added.splitlines(True)).isdisjoint(their_file):
                return None
        self._store.keep(theirs, full)
        with open(both := self._store.scratch.new_path(), "wb") as file:
            write_sparse(file, self._store.chunks(theirs.digest))
            file.write(added)
        version = self._store.identify(both, keep=True)
        assert version
        return Edit(path, theirs, version._replace(mode=ours.mode, same_inode=True))

    def _note_time(
        self, edit: Edit, old_found: os.stat_result | None, found: os.stat_result
    ) -> None:
        path, old, new = edit
        mtime = found.st_mtime_ns
        is_chosen = mtime not in self._while_it_ran
        if not new or not (is_chosen or old) or in_git(path):
            return
        if new.is_folder and old_found:
            # A folder's time also moves with its entries, whoever makes them.
            is_untouched = old_found.st_ctime_ns < self._started and same(old, new)
            is_needed = is_chosen and is_untouched and mtime != old_found.st_mtime_ns
        elif old_found and same(old, new):
            is_needed = mtime != old_found.st_mtime_ns
        else:
            is_needed = is_chosen and not (new.is_file and looks_built(path))
        if is_needed:
            self._times.append(Time(path, new.digest, mtime, is_chosen))

    def _was_only_refreshed(self, edit: Edit) -> bool:
        """Editors run `git status` all the time, and it rewrites the index."""
        own_index = os.path.relpath(f"{own_folder(self._root)}/index", self._root)
        if not self._first_index or edit.path != own_index or not edit.old:
            return False
        with open(at_start := self._store.scratch.new_path(), "wb") as file:
            file.writelines(chunks_of(self._first_index))
        return index.same_entries(
            self._root, edit.path, at_start, self._store.path(edit.old.digest)
        )

    def _mark_hard_links(self) -> None:
        groups = [names for names in self._names.values() if len(names) > 1]
        if not groups:
            return
        numbers = {edit.path: number for number, edit in enumerate(self._edits)}
        for names in groups:
            first = min(names, key=lambda name: name in numbers)  # one that is unchanged, if any
            for name in names:
                if name != first and name in numbers and (edit := self._edits[numbers[name]]).new:
                    linked = edit.new._replace(linked_to=first)
                    self._edits[numbers[name]] = edit._replace(new=linked)


def _grew_before_the_copy(file: str, copy: str, stamp: Stamp | None) -> bool:
    """For a file with which the trial's starts. An overlay's stamp of a raced file has no size."""
    now = os.lstat(file)
    if stamp and stamp[1]:
        return now.st_size > stamp[1]
    return now.st_ctime_ns < system.birth_time(copy)


def _shared_lines(one: BinaryIO, other: BinaryIO) -> int:
    """How many bytes the whole lines take with which both files start."""
    size = 0
    for line in one:
        if not line.endswith(b"\n") or other.read(len(line)) != line:
            break
        size += len(line)
    return size
