"""What a folder holds now, and a stored record of what it and its copy held."""

import errno
import marshal
import os
import sqlite3
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, NamedTuple

from casel.sandboxes.files import Stamp, is_content, look, parents, stamp_of, with_parents

LeftOut = Callable[[str], bool]  # says of a folder's path that it is passed over

_LONGEST_FOLDER = 3000  # characters; what lies deeper could not be named in a copy
_SCHEMA = """
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS entries (
    path BLOB PRIMARY KEY, source BLOB, copy BLOB, recheck INTEGER) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS to_recheck ON entries (path) WHERE recheck;
CREATE TABLE IF NOT EXISTS ties (path BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
"""


def scan(top: str, left_out: LeftOut | None = None, folder: str = "") -> dict[str, Stamp]:
    """All that is below `folder`, by its path from `top`. Unreadable folders look empty."""
    found: dict[str, Stamp] = {}
    waiting = [folder and f"{folder}/"]
    lstat = os.lstat
    while waiting:
        prefix = waiting.pop()
        try:
            descriptor = os.open(f"{top}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        try:
            for name in os.listdir(descriptor):
                try:
                    s = lstat(name, dir_fd=descriptor)
                except (FileNotFoundError, PermissionError):
                    continue
                mode, path = s.st_mode, prefix + name
                if mode & 0o170000 == stat.S_IFREG:  # spelled out: this loop is a scan's cost
                    found[path] = (mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)
                elif is_content(mode) and not (left_out and left_out(path)):
                    found[path] = stamp_of(s)
                    if stat.S_ISDIR(mode) and len(path) < _LONGEST_FOLDER:
                        waiting.append(f"{path}/")
        finally:
            os.close(descriptor)
    return found


def scan_paths(top: str, left_out: LeftOut | None, paths: Iterable[str]) -> dict[str, Stamp]:
    """As `scan`, for these paths and what is below them. None of them lies below another."""
    found: dict[str, Stamp] = {}
    is_real: dict[str, bool] = {}
    for path in paths:
        parent = os.path.dirname(f"{top}/{path}")
        if parent not in is_real:
            is_real[parent] = os.path.realpath(parent) == parent and os.access(parent, os.X_OK)
        if not is_real[parent] or (left_out and any(map(left_out, with_parents(path)))):
            continue
        if (entry := look(f"{top}/{path}")) and is_content(entry.st_mode):
            found[path] = stamp_of(entry)
            if stat.S_ISDIR(entry.st_mode):
                found.update(scan(top, left_out, path))
    return found


def topmost(paths: set[str]) -> list[str]:
    return [path for path in paths if paths.isdisjoint(parents(path))]


class Entry(NamedTuple):
    source: Stamp | None  # when it was copied
    copy: Stamp | None  # None if the copy does not hold the source's version
    recheck: bool = False  # equal stamps prove nothing, so it is looked at each time


class Listing:
    """A cache: a command that changes one file reads and writes one row of it."""

    def __init__(self, file: str) -> None:
        with _like_a_file():
            self._database = sqlite3.connect(file, check_same_thread=False)
            self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def is_sound(self) -> bool:
        return self._database.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]

    def differing(self, side: Literal["source", "copy"], found: Mapping[str, Stamp]) -> set[str]:
        """Where a scan disagrees with one side. Reading each row as an Entry costs a scan again."""
        stored = dict(self._database.execute(f"SELECT path, {side} FROM entries"))
        take, encode, absent = stored.pop, os.fsencode, _packed(None)
        paths = {path for path, now in found.items() if take(encode(path), None) != _packed(now)}
        return paths.union(os.fsdecode(path) for path, then in stored.items() if then != absent)

    def at(self, paths: Iterable[str]) -> dict[str, Entry]:
        return dict(row for path in paths for row in self._select("path = ?", os.fsencode(path)))

    def at_or_below(self, paths: Iterable[str]) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for path in map(os.fsencode, paths):
            # "0" is the character after "/".
            below = path + b"/", path + b"0"
            found.update(self._select("path = ? OR (path > ? AND path < ?)", path, *below))
        return found

    def to_recheck(self) -> set[str]:
        return {path for path, _ in self._select("recheck")}

    def leading_back(self) -> dict[str, Entry]:
        """The listed paths that could lead a command from the copy to the source."""
        return dict(self._select("path IN (SELECT path FROM ties)"))

    def note_leading_back(self, paths: Iterable[str]) -> None:
        with _like_a_file(), self._database as database:
            rows = ([os.fsencode(path)] for path in paths)
            database.executemany("INSERT OR IGNORE INTO ties VALUES (?)", rows)

    def fact(self, name: str) -> str:
        row = self._database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return str(row[0]) if row else ""

    def save(self, entries: Mapping[str, Entry | None], **facts: str) -> None:
        """All or nothing. None removes a path."""
        rows = (
            (os.fsencode(path), _packed(e.source), _packed(e.copy), e.recheck)
            for path, e in entries.items()
            if e
        )
        gone = ([os.fsencode(path)] for path, entry in entries.items() if not entry)
        with _like_a_file(), self._database as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
            database.executemany("DELETE FROM entries WHERE path = ?", gone)
            database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", facts.items())

    def _select(self, where: str, *values: bytes) -> Iterator[tuple[str, Entry]]:
        rows = self._database.execute(f"SELECT * FROM entries WHERE {where}", values)
        for path, source, copy, recheck in rows:
            yield os.fsdecode(path), Entry(marshal.loads(source), marshal.loads(copy), recheck)


def _packed(stamp: Stamp | None) -> bytes:
    return marshal.dumps(stamp, 2)  # in later versions, equal values can give different bytes


@contextmanager
def _like_a_file() -> Iterator[None]:
    """A full disk raises what it raises for the copy's own files."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise
