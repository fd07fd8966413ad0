"""The journal's SQLite file: its format, and one connection for each thread."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import locked

FORMAT = 2  # has format 1's tables; its records have more keys, and large versions are in blocks

# Paths are bytes and other text is JSON, because a file's name need not be valid Unicode.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE events (number INTEGER PRIMARY KEY, id TEXT, run TEXT, event TEXT);
CREATE INDEX events_by_id ON events (id);
CREATE INDEX events_by_run ON events (run);
CREATE TABLE actions (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, root BLOB, state TEXT, undone INTEGER,
    run TEXT, milestone TEXT, turn TEXT, trajectory TEXT, spent REAL, failed INTEGER,
    regretted INTEGER, weight INTEGER, step TEXT, action TEXT, outcome TEXT, edits TEXT
);
CREATE INDEX actions_by_trajectory ON actions (trajectory);
CREATE INDEX actions_by_state ON actions (state);
CREATE TABLE requests (id TEXT PRIMARY KEY, state TEXT, request TEXT);
CREATE TABLE intents (root BLOB PRIMARY KEY, edits TEXT);
CREATE TABLE facts (kind TEXT, key BLOB, value TEXT, PRIMARY KEY (kind, key)) WITHOUT ROWID;
CREATE TABLE usage (bytes INTEGER);
INSERT INTO usage VALUES (0);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class DiskFullError(CaselError):
    """The journal could not be written. What it held before is whole."""


class Database:
    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, "journal.sqlite")
        self._local = threading.local()
        self._is_older = False

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        with self._explained():
            yield from self._connection().execute(query, values)

    def row(self, query: str, *values: object) -> Any:
        with self._explained():
            return self._connection().execute(query, values).fetchone()

    def change(self, statement: str, *values: object) -> int:
        """Returns how many rows it changed."""
        with self._explained():
            return self._connection().execute(statement, values).rowcount

    def change_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection().executemany(statement, rows)

    def shrink(self) -> None:
        self.change("VACUUM")
        self.row("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Everything outlives a crash of casel; what is `durable` outlives a power cut too."""
        with self._explained():
            connection = self._connection()
            if connection.in_transaction:
                yield
                return
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                if self._is_older:  # from now on, an older casel must refuse it
                    connection.execute(f"PRAGMA user_version = {FORMAT}")
                yield

    def _connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._local, "connection", None)
        if connection is None:
            try:
                connection = self._connect("NORMAL")
            except sqlite3.OperationalError as error:
                if not _is_disk_full(error):
                    raise
                # A connection that has the file to itself needs no room for a shared index.
                connection = self._connect("EXCLUSIVE")
            if threading.current_thread() is threading.main_thread():
                # Closing empties the write-ahead log, and no object is freed when casel exits.
                weakref.finalize(self, connection.close)
            self._local.connection = connection
        return connection

    def _connect(self, locking: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=120, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute(f"PRAGMA locking_mode = {locking}")
            # On macOS only this empties the drive's cache, of the stored versions too.
            connection.execute("PRAGMA fullfsync = ON")
            # Two processes that both find the file new must not both set it up.
            with locked(f"{self._path}.lock"):
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                connection.execute("PRAGMA synchronous = NORMAL")
                if version == 0:
                    connection.executescript(_SCHEMA)
            if version > FORMAT:
                raise CaselError(f"{self._path} has format {version}, from a newer casel: upgrade")
        except BaseException:
            connection.close()
            raise
        self._is_older = 0 < version < FORMAT
        return connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if _is_disk_full(error):
                raise DiskFullError(
                    f"No space left for the journal {self._path} ({error}); `casel gc` frees some"
                ) from error
            raise CaselError(f"the journal {self._path} cannot be used: {error}") from error


def _is_disk_full(error: sqlite3.Error) -> bool:
    names = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN", "SQLITE_IOERR_WRITE")
    return getattr(error, "sqlite_errorname", "") in names
