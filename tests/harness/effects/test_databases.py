"""The log and the index that a killed server leaves beside its SQLite database."""

import subprocess
import sys

import pytest

from casel.harness.workspace import Workspace
from support import need_overlay, repository

KILLED = """
import os, sqlite3
database = sqlite3.connect("dev.db", isolation_level=None)
database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(x); PRAGMA wal_checkpoint")
database.execute("INSERT INTO t VALUES (1)")
os._exit(0)
"""


def sql(statement):
    connect = "sqlite3.connect('dev.db', isolation_level=None)"
    return f"python3 -c \"import sqlite3; c = {connect}; c.execute('{statement}'); c.close()\""


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (sql("SELECT * FROM t"), "committed"),
        (sql("INSERT INTO t VALUES (2)"), "committed"),
        ("rm dev.db-shm", "committed"),
        ("rm dev.db-wal", "pending"),
        ("rm dev.db*", "pending"),
    ],
)
def test_they_may_go_once_the_database_has_their_commits(tmp_path, command, status):
    need_overlay()
    root = repository(tmp_path / "app", {".gitignore": "dev.db*\n"})
    subprocess.run([sys.executable, "-c", KILLED], cwd=root, check=True)
    outcome = Workspace.open(root).execute(command)
    assert (outcome.status, outcome.exit_code) == (status, 0), outcome.reason
    assert any(change.kind == "deleted" for change in outcome.changes)
