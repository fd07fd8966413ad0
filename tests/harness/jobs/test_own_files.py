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
