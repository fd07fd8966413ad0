import os
import shutil
import signal
from pathlib import Path

import pytest

from casel.sandboxes.folders import Folders
from casel.sandboxes.views.feed import changed_since
from support import casel, has_ended, residents, wait_for


@pytest.fixture
def folders(tmp_path, resident):
    state_home = os.environ["CASEL_HOME"]
    made = Folders(str(tmp_path / "my work"), f"{state_home}/workspaces/one", state_home)
    os.makedirs(made.root)
    os.makedirs(made.state)
    return made


def test_a_change_is_in_the_very_next_answer_and_asking_leaves_no_trace(folders):
    paths, position, _ = changed_since(folders, "")
    assert paths is None
    for number in range(100):
        Path(folders.root, str(number)).touch()
        paths, position, _ = changed_since(folders, position)
        assert paths == {str(number)}
    assert len(os.listdir(folders.root)) == 100


def test_after_a_kill_old_positions_mean_a_scan(folders):
    position = changed_since(folders, "").position
    (pid,) = residents()
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: has_ended(pid))
    Path(folders.root, "unseen").touch()
    paths, position, _ = changed_since(folders, position)
    assert paths is None
    assert changed_since(folders, position).paths == set()


@pytest.mark.parametrize("removed", ["root", "state", "state_home"])
def test_it_ends_with_its_folders(folders, removed):
    changed_since(folders, "")
    (pid,) = residents()
    shutil.rmtree(getattr(folders, removed), ignore_errors=True)
    wait_for(lambda: has_ended(pid))


def test_stop_ends_it(folders, home):
    changed_since(folders, "")
    (pid,) = residents()
    assert casel(home, "stop", "--all").returncode == 0
    assert residents() == []
    wait_for(lambda: has_ended(pid))


def test_it_can_be_turned_off(folders, monkeypatch):
    monkeypatch.setenv("CASEL_RESIDENT", "0")
    assert changed_since(folders, "") == (None, "", "")
    assert residents() == []
