"""The files that SQLite keeps beside a database, and removes when its last connection closes."""

import os
from tempfile import TemporaryDirectory
from typing import Literal

from casel.harness.effects import content
from casel.harness.effects.edit_set import EditSet
from casel.harness.journal import snapshots
from casel.harness.journal.paths import on_disk
from casel.harness.journal.store import Version
from casel.sandboxes.files import copy_file


def is_spent_companion(edits: EditSet, path: str) -> bool:
    """Whether the database has all that this file held. A killed server leaves such files."""
    database = snapshots.database_of(path)
    if database == path or not (after := _committed(edits, database, "new")):
        return False
    if path.endswith("-shm"):  # only an index
        return True
    if not (before := _committed(edits, database, "old")):
        return False
    if before.digest == after.digest:
        return True
    # The command may have written too. SQLite cannot have emptied a log into an unchanged file.
    files = edits.journal.store.path(before.digest), edits.journal.store.path(after.digest)
    return database in edits.by_path and content.mostly_kept(*files)


def _committed(edits: EditSet, database: str, side: Literal["old", "new"]) -> Version | None:
    store = edits.journal.store
    with TemporaryDirectory(dir=edits.journal.folder) as folder:
        for ending in ("", "-wal", "-journal"):
            file = on_disk(edits.root, database + ending)
            if edit := edits.by_path.get(database + ending):
                version = getattr(edit, side)
                file = store.path(version.digest) if version and version.is_file else ""
            if os.path.isfile(file):
                copy_file(file, f"{folder}/database{ending}")
                os.chmod(f"{folder}/database{ending}", 0o600)
        return snapshots.snapshot(store, f"{folder}/database", keep=True)
