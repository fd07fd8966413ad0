"""Databases that a running process has open. It would go on writing to the replaced file."""

import os
from collections.abc import Iterator
from contextlib import suppress

from casel.harness.effects import Risk
from casel.harness.effects.edit_set import EditSet

_ENDINGS = (".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".ldb", ".aof", "-wal", "-journal")


def open_databases(effects: EditSet) -> Iterator[Risk]:
    store = effects.journal.store
    suspects = {
        f"{effects.root}/{path}": path
        for path, old, _ in effects.work
        if old
        and old.is_file
        and (path.endswith(_ENDINGS) or store.read(old.digest, 13) == b"SQLite format")
    }
    if suspects and not effects.in_place:
        for file in sorted(suspects.keys() & _open_files()):
            yield Risk(suspects[file], "replaces a database that a running process has open")


def _open_files() -> set[str]:
    """Known only where there is a /proc."""
    found = set()
    for process in filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{process}/fd"):
                with suppress(OSError):
                    found.add(os.readlink(f"/proc/{process}/fd/{descriptor}"))
    return found
