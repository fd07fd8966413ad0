"""Versions of a SQLite database that a process has open: its committed content, not its files.

Such a version is put in place through SQLite, so that the process sees it like any other commit.
"""

import os
import sqlite3
import stat
from collections.abc import Iterable
from contextlib import closing, suppress

from casel.harness.journal.paths import on_disk
from casel.harness.journal.store import Edit, Store, Version
from casel.sandboxes.files import copy_file, look

COMPANIONS = ("-wal", "-shm", "-journal")
LARGEST = 32_000_000  # bytes; taking a snapshot reads all of it
MAGIC = b"SQLite format 3\0"
# The header's counters of commits and of schema changes, and the writer's version.
_COUNTERS = (24, 40, 92, 96)
_SECONDS_TO_WAIT = 5


def database_of(path: str) -> str:
    """The path itself, unless it is one of the files that SQLite keeps beside a database."""
    return path.rpartition("-")[0] if path.endswith(COMPANIONS) else path


def is_database(file: str) -> bool:
    found = look(file)
    if found and stat.S_ISREG(found.st_mode):
        with suppress(OSError), open(file, "rb") as content:
            return content.read(len(MAGIC)) == MAGIC
    return False


def snapshot(store: Store, file: str, *, keep: bool) -> Version | None:
    """None if it is too large or damaged. Only copies are opened, so no lock is disturbed."""
    found = look(file)
    if not found or found.st_size > LARGEST or not is_database(file):
        return None
    copy = store.scratch.new_path()
    for ending in ("", "-wal", "-journal"):
        with suppress(FileNotFoundError):
            copy_file(file + ending, copy + ending)
    try:
        # Closing the last connection moves all commits into the one file.
        with closing(sqlite3.connect(copy)) as database:
            database.execute("PRAGMA synchronous = OFF")
            if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                return None
    except sqlite3.Error:
        return None
    with open(copy, "r+b") as content:
        for offset in _COUNTERS:
            os.pwrite(content.fileno(), (1).to_bytes(4), offset)
    version = store.identify(copy, keep=keep)
    return version and version._replace(mode=found.st_mode, is_snapshot=True)


def holds(store: Store, file: str, version: Version) -> bool:
    now = snapshot(store, file, keep=False)
    return bool(now and now.digest == version.digest)


def only_gained_rows(store: Store, old_file: str, new_file: str) -> bool:
    """Whether the newer database has the same tables, and every row that the older one has."""
    from urllib.parse import quote

    old, new = (snapshot(store, file, keep=True) for file in (old_file, new_file))
    if not (old and new):
        return False
    old_uri, new_uri = (f"file:{quote(store.path(v.digest))}?immutable=1" for v in (old, new))
    schema = "SELECT type, name, sql FROM {}.sqlite_master"
    with suppress(sqlite3.Error), closing(sqlite3.connect(new_uri, uri=True)) as database:
        database.execute("ATTACH ? AS old", (old_uri,))
        parts = set(database.execute(schema.format("old")))
        if parts != set(database.execute(schema.format("main"))):
            return False
        names = (name for kind, name, _ in parts if kind == "table" and name != "sqlite_sequence")
        lost = 'SELECT * FROM old."{0}" EXCEPT SELECT * FROM main."{0}" LIMIT 1'
        queries = (lost.format(name.replace('"', '""')) for name in names)
        return not any(database.execute(query).fetchone() for query in queries)
    return False


def restore(store: Store, root: str, edits: Iterable[Edit]) -> None:
    """Raises OSError if another process keeps the database locked."""

    def give_up_if_locked(status: int, *_: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("another process has it locked")

    for path, old, new in edits:
        assert new
        store.restore(new, copy := store.scratch.new_path())
        # The other edits took time, and no lock kept a server from committing meanwhile.
        if old and old.is_snapshot and not holds(store, on_disk(root, path), old):
            raise OSError(f"{path} changed in the meantime")
        try:
            with (
                closing(sqlite3.connect(copy)) as source,
                closing(sqlite3.connect(on_disk(root, path), _SECONDS_TO_WAIT)) as target,
            ):
                source.backup(target, progress=give_up_if_locked)
        except sqlite3.Error as error:
            raise OSError(f"{path}: {error}") from None
