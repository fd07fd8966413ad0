import json
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from casel.agents.demo import play
from runs import events
from support import CASEL, casel, sh

pytestmark = pytest.mark.slow


def test_the_demo_killed_on_the_way_still_tells_its_whole_story(tmp_path, monkeypatch):
    root, chance = tmp_path / "my tracker", random.Random(3)
    for _ in range(4):
        command = [CASEL, "demo", root]
        with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
            for _ in range(chance.randrange(5, 25)):
                assert process.stderr.readline()
            time.sleep(chance.random() / 10)
            os.killpg(process.pid, signal.SIGKILL)
    done = casel(root, "resume", "--json")
    report, timeline = json.loads(done.stdout), events(root)
    assert (done.returncode, len(report["closed"])) == (0, 5)

    notes = [event["summary"] for event in timeline if event["kind"] == "turn"]
    assert notes == [reply["note"] for reply in play.story()["reply"]]
    assert len({event["role"] for event in timeline} - {""}) == 6
    assert len({event["mode"] for event in timeline} - {""}) == 6
    assert {(event["kind"], event["role"], event["status"]) for event in timeline} >= {
        ("proposal", "reviewer", "rejected"),
        ("action", "reviewer", "refused"),
        ("action", "founder", "conflict"),
        ("milestone", "founder", "refused"),
        ("rollback", "", "committed"),
        ("action", "release", "pending"),
        ("milestone", "release", "closed"),
    }
    assert report["branch"] in sh(root, "git ls-remote origin")

    # As after `make demo`, where casel is not on PATH.
    with monkeypatch.context() as patch:
        folders = [each for each in os.get_exec_path() if not shutil.which("casel", path=each)]
        patch.setenv("PATH", os.pathsep.join(folders))
        recap, _, steps = casel(tmp_path, "demo", root).stdout.partition("Type next:")
        assert sh(tmp_path, steps).endswith("opened #1\n#1 [ ] Try casel\n")
    assert "the reviewer may not close" in recap
    assert "8 passed" in sh(root, "python -m pytest -q")


def test_the_demo_leaves_a_folder_that_is_in_use(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "casel.toml").write_text("mine")
    done = casel(tmp_path, "demo", "mine")
    assert (done.returncode, os.listdir(tmp_path / "mine")) == (2, ["casel.toml"])
