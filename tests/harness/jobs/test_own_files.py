import sqlite3
from contextlib import closing

import pytest

from live import NOTES
from support import wait_for

TICK = """
import itertools, os, time
for n in itertools.count():
    with open("ticks.txt", "a") as file:
        print(n, file=file)
    os.write(state := os.open("state.json", os.O_WRONLY | os.O_CREAT), b"%9d" % n)
    os.close(state)
    time.sleep(0.02)
"""


@pytest.fixture
def ticking(site, live):
    (site / "tick.py").write_text(TICK)
    id = live.execute("python3 tick.py", background=True).id
    wait_for((site / "state.json").exists)
    yield
    live.stop(id)
    ticks = (site / "ticks.txt").read_text().split()
    assert ticks == [str(n) for n in range(len(ticks))]


def test_a_command_is_applied_and_undone_without_the_files_of_a_job(site, live, ticking):
    outcome = live.execute("echo new > new.txt; sleep 0.2")
    assert (outcome.status, outcome.changes) == ("committed", (("new.txt", "created"),))
    live.undo()
    assert not (site / "new.txt").exists()


@pytest.mark.slow
def test_a_command_is_held_and_approved_without_them(site, live, ticking):
    (site / "tidy.py").write_text("import os, time\nos.remove('notes.txt')\ntime.sleep(0.2)\n")
    held = live.execute("python3 tidy.py")
    assert (held.status, (site / "notes.txt").read_text()) == ("pending", NOTES)
    assert live.approve(held.id).changes == (("notes.txt", "deleted"),)


@pytest.mark.parametrize(
    "command", ["echo more >> notes.txt", "for f in n*.txt; do echo more >> $f; done"]
)
def test_a_file_that_the_command_names_is_its_own(site, live, command):
    live.execute("sleep 600 # notes.txt", background=True)
    live.execute(command)
    live.undo()
    assert (site / "notes.txt").read_text() == NOTES


def test_emptying_a_file_that_a_job_names_is_still_held(site, live):
    live.execute("sleep 600 # notes.txt", background=True)
    (site / "notes.txt").write_text(NOTES * 2)
    assert live.execute("python3 -c \"open('no' + 'tes.txt', 'w')\"").status == "pending"
    assert (site / "notes.txt").read_text() == NOTES * 2


@pytest.mark.slow
def test_a_jobs_files_stay_its_own_once_they_are_committed(live, ticking):
    live.execute("touch first; sleep 0.2")
    for command in ("git add -A && git commit -qm all && sleep 0.2", "touch second; sleep 0.2"):
        assert live.execute(command).status == "committed"


def in_database(site, statement):
    with closing(sqlite3.connect(site / "dev.db", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("statement", "is_the_commands"),
    [
        ("INSERT INTO t VALUES (2)", False),
        ("UPDATE t SET x=2", True),
        ("CREATE TABLE u(x)", True),
    ],
)
def test_only_new_rows_in_a_closed_database_pass_for_a_jobs(
    site, live, idle_job, statement, is_the_commands
):
    in_database(site, "CREATE TABLE t AS SELECT 1 AS x")
    connect = "sqlite3.connect('dev' + '.db', isolation_level=None)"
    outcome = live.execute(f"python3 -c \"import sqlite3; {connect}.execute('{statement}')\"")
    assert (outcome.exit_code, bool(outcome.changes)) == (0, is_the_commands)


@pytest.mark.slow
def test_a_file_that_is_still_being_written_does_not_keep_lost_work_from_coming_back(site, live):
    wait = "while test -e notes.txt; do sleep 0.01; done"
    live.execute(f"{wait}; while sleep 0.001; do echo . >> out$((1 + 1)); done", background=True)
    (site / "tidy.py").write_text("import os, time\nos.remove('notes.txt')\ntime.sleep(0.3)\n")
    assert live.execute("python3 tidy.py").status == "pending"
    assert (site / "notes.txt").read_text() == NOTES
