"""Files that must keep their inode: those that another process has open, and hard links."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from casel.harness.journal import snapshots
from casel.harness.journal.conflicts import ConflictError, InUseError, only_appends
from casel.harness.journal.paths import in_git, is_installed, on_disk
from casel.harness.journal.store import Edit, Store, Version
from casel.sandboxes.files import CHUNK, PAGE, chunks_of, look, open_elsewhere

_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # and Mach-O, thin or universal


class Inodes(NamedTuple):
    written_through: set[str]  # the new content goes into the file that is there
    moved_from: dict[str, str]  # the new file is the very one that was at another path
    shared: set[str]  # old files that others can still write to once they are replaced


def plan(root: str, edits: Sequence[Edit], *, may_delete_open: bool) -> Inodes:
    """Raises InUseError for an edit that no way of writing makes safe."""
    inodes = Inodes(set(), {}, set())
    arrivals: dict[tuple[int, str, int], str] | None = None
    for edit in edits:
        path, old, new = edit
        full = on_disk(root, path)
        _require_no_open_database(full, edit)
        if not old or not old.is_file or not (found := look(full)):
            continue
        is_open = open_elsewhere(full)
        if is_open or found.st_nlink > 1:
            inodes.shared.add(path)
        if in_git(path):
            continue  # git replaces its files, and its readers count on that
        has_writer = is_open and open_elsewhere(full, for_writing=True)
        if (has_writer or found.st_nlink > 1) and not _was_written_in_place(edit):
            if arrivals is None:
                arrivals = {_identity(e.new): e.path for e in edits if e.new}
            if (target := arrivals.pop(_identity(old), path)) != path:
                inodes.moved_from[target] = path
                continue
        if new and new.is_file:
            if has_writer or _keeps_inode(full, edit, found, is_open):
                inodes.written_through.add(path)
        elif has_writer and not may_delete_open:
            raise InUseError([path], "is being written by a running process; stop that first")
    # A file that is rewritten under one of its names cannot also be moved unchanged under another.
    rewritten = {_inode(root, path) for path in inodes.written_through}
    for target, source in list(inodes.moved_from.items()):
        if target in inodes.written_through or _inode(root, source) in rewritten:
            del inodes.moved_from[target]
    return inodes


def _inode(root: str, path: str) -> tuple[int, int]:
    found = os.lstat(on_disk(root, path))
    return found.st_dev, found.st_ino


def _identity(version: Version) -> tuple[int, str, int]:
    """What `mv` keeps, and a file that merely has the same content does not."""
    return version.mode, version.digest, version.mtime


def _was_written_in_place(edit: Edit) -> bool:
    """The mark is on the old version where the edit is an undo."""
    _, old, new = edit
    return bool(old and new and (old.same_inode or new.same_inode))


def _keeps_inode(full: str, edit: Edit, found: os.stat_result, is_open: bool) -> bool:
    """For a file that nobody is writing. What the command replaced is replaced, as in bash."""
    path, old, new = edit
    assert old and new
    if found.st_nlink > 1 and is_installed(path):
        return False  # the other links are a package manager's store
    if old.digest == new.digest:
        return found.st_nlink == 1 or _was_written_in_place(edit)
    if not os.access(full, os.W_OK):
        return False
    if os.geteuid() not in (0, found.st_uid):
        return old.mode == new.mode  # a new file could not be given to the owner
    is_shared = is_open or found.st_nlink > 1
    return is_shared and _was_written_in_place(edit) and not _is_program(full)


def _is_program(path: str) -> bool:
    """A process that runs it, or has it mapped, would crash."""
    return _start(path).startswith(_PROGRAMS)


def _require_no_open_database(full: str, edit: Edit) -> None:
    """SQLite's processes share locks and cached pages, which no write from outside can respect."""
    database = snapshots.database_of(full)
    if database == full and not (edit.old and edit.old.is_file):
        return
    if open_elsewhere(database) and _start(database).startswith(snapshots.MAGIC):
        what = "belongs to a database that a running process has open; stop that first"
        raise InUseError([edit.path], what)


def _start(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(16)


def write_through(store: Store, full: str, edit: Edit, *, keep_time: bool) -> None:
    """Turn the file into the new version. Only the parts that differ are written."""
    _, old, new = edit
    assert old and new
    if old.digest != new.digest:
        if only_appends(store, edit):
            _append(store, full, new, old.size)
        else:
            _overwrite(store, full, edit)
    if old.mode != new.mode:
        os.chmod(full, stat.S_IMODE(new.mode))
    if keep_time and new.mtime and not open_elsewhere(full, for_writing=True):
        with suppress(PermissionError):  # only the owner may
            os.utime(full, ns=(new.mtime, new.mtime))


def _append(store: Store, full: str, version: Version, start: int) -> None:
    """The kernel puts each write at the end, so no line of another process is overwritten."""
    with open(store.path(version.digest), "rb") as source, open(full, "ab") as file:
        source.seek(start)
        while lines := source.read(CHUNK) + source.readline(CHUNK):
            file.write(lines)
            file.flush()


def _overwrite(store: Store, full: str, edit: Edit) -> None:
    path, old, new = edit
    assert old and new
    with open(os.open(full, os.O_RDWR | os.O_NOFOLLOW), "r+b") as file:
        offset, has_written = 0, False
        for chunk in store.chunks(new.digest):
            if os.pread(file.fileno(), len(chunk), offset) != chunk:
                file.seek(offset)
                file.write(chunk)
                has_written = True
            offset += len(chunk)
        # Comparing a long log takes time, and lines that came meanwhile must not be cut off.
        if not has_written and os.fstat(file.fileno()).st_size > old.size:
            raise ConflictError([path])
        if new.size < old.size:
            file.truncate(new.size)


def is_half_written(store: Store, full: str, edit: Edit) -> bool:
    """Whether the file is a mix of the edit's versions, as a crash in `write_through` leaves."""
    _, old, new = edit
    found = look(full)
    if not (old and new and found and stat.S_ISREG(found.st_mode)):
        return False
    if not min(old.size, new.size) <= found.st_size <= max(old.size, new.size):
        return False
    if not (store.can_read(old.digest) and store.can_read(new.digest)):
        return old.digest == new.digest and store.starts_with(full, old)
    with open(full, "rb") as file:
        sources = chunks_of(file), store.chunks(old.digest), store.chunks(new.digest)
        return all(
            (after + before[len(after) :]).startswith(page)
            or (before + after[len(before) :]).startswith(page)
            for page, before, after in zip_longest(*map(_pages, sources), fillvalue=b"")
        )


def _pages(chunks: Iterator[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        yield from (chunk[start : start + PAGE] for start in range(0, len(chunk), PAGE))
