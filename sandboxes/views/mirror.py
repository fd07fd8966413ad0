"""A kept copy of a folder. After the first time, only what changed is copied again."""

import marshal
import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from casel.sandboxes.files import Stamp, is_content, look, remove_tree, stamp_of, write_file

# For each folder ("" or "a/b/"), its entries.
Listing = dict[str, dict[str, Stamp]]

# File times advance in ticks, so a change within this long of a look at the file can go unseen.
_TICK_NS = 12_000_000


def scan(top: str, apart: tuple[str, ...], *, skip_unreadable: bool = False) -> Listing:
    listing: Listing = {}
    waiting = [""]
    lstat = os.lstat
    while waiting:
        folder = waiting.pop()
        entries = listing[folder] = {}
        try:
            descriptor = os.open(f"{top}/{folder}", os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            if skip_unreadable:
                continue
            raise
        try:
            for name in os.listdir(descriptor):
                try:
                    s = lstat(name, dir_fd=descriptor)
                except FileNotFoundError:
                    continue
                mode = s.st_mode
                if mode & 0o170000 == stat.S_IFREG:  # spelled out: this loop is the backend's cost
                    entries[name] = (mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)
                elif is_content(mode) and name not in apart:
                    entries[name] = stamp_of(s)
                    if stat.S_ISDIR(mode):
                        waiting.append(f"{folder}{name}/")
        finally:
            os.close(descriptor)
    return listing


def differences(old: Listing, new: Listing) -> Iterator[str]:
    for folder in old.keys() | new.keys():
        before, after = old.get(folder, {}), new.get(folder, {})
        if before != after:
            for name in before.keys() | after.keys():
                if before.get(name) != after.get(name):
                    yield folder + name


def entry(listing: Listing, path: str) -> Stamp | None:
    folder, name = _split(path)
    return listing.get(folder, {}).get(name)


def _split(path: str) -> tuple[str, str]:
    folder, slash, name = path.rpartition("/")
    return folder + slash, name


class Mirror:
    """`original` lists the source as it was at the last `sync`, and `copied` lists the copy."""

    def __init__(self, source: str, place: str, apart: tuple[str, ...] = ()) -> None:
        """Folders named in `apart` are neither copied nor compared."""
        self.source = source
        self.copy = os.path.join(place, os.path.basename(source))
        self.original: Listing = {}
        self.copied: Listing = {}
        self._apart = apart
        self._recent: list[str] = []
        self._last_write = 0
        self._listings = f"{place}.listings"
        self._doubtful = f"{place}.doubtful"  # missing while nobody knows what the copy holds

    def sync(self) -> list[str]:
        """Make the copy equal to the source, and return the paths that it took."""
        doubtful = self._take_doubtful()
        now = time.time_ns()
        known, self.original = self.original, self.scan_source()
        paths = sorted({*doubtful, *differences(known, self.original)})
        self._copy(paths)
        stamps = {path: entry(self.original, path) for path in paths}
        self._recent = [path for path, s in stamps.items() if s and s[3] > now - _TICK_NS]
        if paths:
            self.save()
            time.sleep(max(0, _TICK_NS - (time.time_ns() - self._last_write)) / 1e9)
        return paths

    def save(self) -> None:
        _save(self._listings, (self.original, self.copied))

    def load(self) -> None:
        self.original, self.copied = _load(self._listings) or ({}, {})

    def scan_source(self) -> Listing:
        return scan(self.source, self._apart, skip_unreadable=True)

    def scan_copy(self) -> Listing:
        return scan(self.copy, self._apart)

    def note(self, path: str) -> None:
        """Accept the copy's version of a path as what it should be."""
        folder, name = _split(path)
        self.copied[folder][name] = stamp_of(os.lstat(f"{self.copy}/{path}"))

    def release(self, touched: Iterable[str]) -> None:
        """Say what was done to the copy, which spares the next `sync` from scanning it."""
        _save(self._doubtful, [*touched, *self._recent])

    def _take_doubtful(self) -> Iterable[str]:
        doubtful: list[str] | None = _load(self._doubtful)
        remove_tree(self._doubtful)
        self.load()
        if doubtful is not None and self.copied and os.path.isdir(self.copy):
            return doubtful
        # An earlier command was cut off, and may even be running still: start afresh.
        remove_tree(self.copy)
        os.makedirs(self.copy)
        self.original, self.copied = {}, {"": {}}
        return ()

    def _copy(self, paths: list[str]) -> None:
        """Parents come first, so no path is reached through a link that a command left."""
        os.chmod(self.copy, 0o700)
        folders = {""}
        for path in paths:
            folder, name = _split(path)
            wanted = entry(self.original, path)
            self.copied.get(folder, {}).pop(name, None)
            if not wanted or not stat.S_ISDIR(wanted[0]):
                self.copied.pop(f"{path}/", None)
            if folder not in self.original:
                continue
            if folder not in folders:
                folders.add(folder)
                os.chmod(f"{self.copy}/{folder}", 0o700)
            # A file may vanish or be unreadable; the command then does not see it.
            with suppress(FileNotFoundError, PermissionError):
                self._copy_one(path, wanted)
                if wanted and stat.S_ISDIR(wanted[0]):
                    folders.add(f"{path}/")
                    self.copied.setdefault(f"{path}/", {})
                elif wanted:
                    self.note(path)
        for folder in sorted(folders - {""}, reverse=True):
            wanted = entry(self.original, folder[:-1])
            assert wanted
            readable = wanted[0] if os.access(f"{self.source}/{folder}", os.R_OK) else 0o500
            os.chmod(f"{self.copy}/{folder}", stat.S_IMODE(readable) | 0o500)
            self.note(folder[:-1])
        os.chmod(self.copy, stat.S_IMODE(os.stat(self.source).st_mode) | 0o700)
        self._last_write = time.time_ns()

    def _copy_one(self, path: str, wanted: Stamp | None) -> None:
        source, target = f"{self.source}/{path}", f"{self.copy}/{path}"
        present = look(target)
        if wanted and stat.S_ISDIR(wanted[0]) and present and stat.S_ISDIR(present.st_mode):
            os.chmod(target, 0o700)
            return
        if present:
            remove_tree(target)
        if not wanted:
            return
        mode, _, mtime, _, _ = wanted
        if stat.S_ISDIR(mode):
            os.mkdir(target, 0o700)
        elif stat.S_ISLNK(mode):
            os.symlink(os.readlink(source), target)
        elif stat.S_ISFIFO(mode):
            os.mkfifo(target, stat.S_IMODE(mode))
        else:
            shutil.copyfile(source, target)
            os.chmod(target, stat.S_IMODE(mode))
            os.utime(target, ns=(mtime, mtime))


def _save(path: str, value: Any) -> None:
    write_file(path, marshal.dumps(value))


def _load(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return marshal.loads(file.read())
    except (FileNotFoundError, EOFError, ValueError):
        return None
