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

FORMAT = 1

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


class Database:
    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, "journal.sqlite")
        self._local = threading.local()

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
                yield

    def _connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._local, "connection", None)
        if connection is None:
            connection = sqlite3.connect(
                self._path, timeout=120, isolation_level=None, check_same_thread=False
            )
            if threading.current_thread() is threading.main_thread():
                # Closing empties the write-ahead log, and no object is freed when casel exits.
                weakref.finalize(self, connection.close)
            # Two processes that both find the file new must not both set it up.
            with locked(f"{self._path}.lock"):
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                connection.execute("PRAGMA synchronous = NORMAL")
                if version == 0:
                    connection.executescript(_SCHEMA)
            if version > FORMAT:
                raise CaselError(f"{self._path} has format {version}, from a newer casel: upgrade")
            self._local.connection = connection
        return connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise CaselError(f"the journal {self._path} cannot be used: {error}") from error
