import os
import sys

import pytest

from casel.sandboxes import daemon
from support import has_ended, residents, wait_for

SCRIPT = """
import sys
from casel.sandboxes import daemon
daemon.IDLE_SECONDS = float(sys.argv[2])
me = daemon.Daemon(sys.argv[1], [])
me.listen()
me.wait()
me.close()
"""


@pytest.fixture
def start(resident):
    os.mkdir(state_home := os.environ["CASEL_HOME"])

    def start(name, idle=600):
        folder = daemon.folder_of(state_home, name)
        return daemon.start(folder, [sys.executable, "-c", SCRIPT, folder, str(idle)], {})

    return start


def test_it_starts_once_and_only_a_few_of_a_kind(start):
    assert [start(f"one.{n}") for n in (1, 1, 1, 2, 3, 4, 5)] == [True] * 6 + [False]
    assert start("other.1")
    wait_for(lambda: len(residents()) == 5)
    pids = residents()
    assert daemon.stop_all(os.environ["CASEL_HOME"]) == []
    wait_for(lambda: all(map(has_ended, pids)))


def test_it_ends_when_idle_and_leaves_nothing(start):
    start("one.1", idle=0.05)
    wait_for(lambda: not os.listdir(f"{os.environ['CASEL_HOME']}/resident"))


def test_one_that_is_still_starting_is_stopped_too(start):
    start("one.1")
    assert daemon.stop_all(os.environ["CASEL_HOME"]) == []
    assert not os.listdir(f"{os.environ['CASEL_HOME']}/resident")
