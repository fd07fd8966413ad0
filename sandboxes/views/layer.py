"""Read what a command changed out of an overlay's upper folder."""

import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from casel.sandboxes.files import Stamp, is_content, look, require_sane_path, stamp_of, walk
from casel.sandboxes.views.base import Change

_RACED: Stamp = (0, 0, 0, 0, 0)  # matches no path


class _Folder(NamedTuple):
    path: str  # "" or "a/b/"
    is_below: bool  # the workspace has this folder too
    is_opaque: bool  # it was made anew, and none of its old entries show
    was_moved: bool  # someone moved the workspace's folder here during the trial


class Layer:
    def __init__(self, lower: str, layer: str, prefix: str, started: int) -> None:
        """The paths of the changes start with `prefix`."""
        self._prefix = prefix
        self._lower = f"{lower}/"
        self._upper = f"{layer}/upper/"
        self._started = started

    def changes(self, *, enters_new_folders: bool = True) -> Iterator[Change]:
        waiting = [_Folder("", is_below=True, is_opaque=False, was_moved=False)]
        while waiting:
            folder = waiting.pop()
            with os.scandir(self._upper + folder.path) as scan:
                names = {entry.name: entry.is_dir(follow_symlinks=False) for entry in scan}
            for name, is_folder in names.items():
                path = folder.path + name
                old = look(self._lower + path) if folder.is_below else None
                if not old:
                    require_sane_path(path)
                if is_folder:
                    yield self._change(path, old, self._upper + path, raced=False)
                    if old or enters_new_folders:
                        waiting.append(self._inner(folder, path, old))
                elif folder.is_below:
                    yield from self._file(folder, path, old)
                else:
                    yield Change(self._prefix + path, None, self._upper + path, None)
            if folder.is_below and folder.is_opaque:
                yield from self._deleted(folder.path, names, self._was_changed(folder.path))

    def _inner(self, outer: _Folder, path: str, old: os.stat_result | None) -> _Folder:
        if not old or not stat.S_ISDIR(old.st_mode):
            return _Folder(f"{path}/", is_below=False, is_opaque=False, was_moved=False)
        is_opaque = outer.is_opaque or "user.overlay.opaque" in os.listxattr(self._upper + path)
        # Renaming a folder moves its ctime alone, and no time of the files in it.
        was_moved = old.st_ctime_ns > max(self._started, old.st_mtime_ns)
        return _Folder(f"{path}/", True, is_opaque, outer.was_moved or was_moved)

    def _file(self, folder: _Folder, path: str, old: os.stat_result | None) -> Iterator[Change]:
        new = os.lstat(self._upper + path)
        if is_content(new.st_mode):
            change = self._change(path, old, self._upper + path, folder.was_moved)
            if old:
                change = change._replace(same_inode=self._was_written_in_place(path, old, new))
            elif not folder.is_opaque and self._was_deleted_meanwhile(path, new):
                change = change._replace(stamp=_RACED)
            yield change
        elif old and is_content(old.st_mode):  # a whiteout marks its deletion
            yield self._change(path, old, None, folder.was_moved or self._was_changed(path))
        if old and stat.S_ISDIR(old.st_mode):
            yield from self._deleted(f"{path}/", (), folder.was_moved or self._was_changed(path))

    def _was_written_in_place(self, path: str, old: os.stat_result, new: os.stat_result) -> bool:
        if not stat.S_ISREG(old.st_mode) or not stat.S_ISREG(new.st_mode):
            return False
        if old.st_nlink == 1:
            return self._was_copied_up(path)
        # A hard link's copy gets no mark. But it keeps the access time until it is read, and its
        # folder keeps its time until an entry is made or replaced there.
        # A file that was moved here, which leaves a whiteout, may have that access time too.
        if new.st_atime_ns == old.st_atime_ns and not self._has_whiteouts:
            return True
        folder = os.path.dirname(path)
        mtime = os.lstat(self._upper + folder).st_mtime_ns
        if not folder:
            return mtime <= self._started
        return mtime == os.lstat(self._lower + folder).st_mtime_ns

    def _was_copied_up(self, path: str) -> bool:
        with suppress(OSError):  # a file that cannot be read does not tell
            return "user.overlay.origin" in os.listxattr(self._upper + path)
        return False

    def _was_deleted_meanwhile(self, path: str, new: os.stat_result) -> bool:
        """A file that was moved here is marked the same, but leaves this folder as it was."""
        if not stat.S_ISREG(new.st_mode) or new.st_nlink > 1 or not self._was_copied_up(path):
            return False
        return self._was_changed(os.path.dirname(path)) and not self._has_whiteouts

    def _was_changed(self, path: str) -> bool:
        found = look(self._lower + path)
        return bool(found and found.st_ctime_ns > self._started)

    @cached_property
    def _has_whiteouts(self) -> bool:
        found = (look(entry.path) for entry in walk(self._upper))
        return any(one and stat.S_ISCHR(one.st_mode) for one in found)

    def _deleted(self, top: str, but_for: Container[str], raced: bool) -> Iterator[Change]:
        """What is in a folder that changed meanwhile may have been moved in, and be of any age."""
        waiting = [(top, raced)]
        while waiting:
            folder, raced = waiting.pop()
            for name in os.listdir(self._lower + folder):
                if folder == top and name in but_for:
                    continue
                old = look(self._lower + (path := folder + name))
                if old and is_content(old.st_mode):
                    is_new = raced or old.st_ctime_ns > self._started
                    yield self._change(path, old, None, is_new)
                    if stat.S_ISDIR(old.st_mode):
                        waiting.append((f"{path}/", is_new))

    def _change(
        self, path: str, old: os.stat_result | None, new: str | None, raced: bool
    ) -> Change:
        if not old:
            return Change(self._prefix + path, None, new, None)
        raced = raced or (old.st_ctime_ns > self._started and not stat.S_ISDIR(old.st_mode))
        return Change(
            self._prefix + path, self._lower + path, new, _RACED if raced else stamp_of(old)
        )
