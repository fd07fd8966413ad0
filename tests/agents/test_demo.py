import json
import os
import random
import signal
import subprocess
import time

from runs import events

from casel.agents import demo
from support import CASEL, casel, sh


def test_the_demo_killed_on_the_way_still_tells_its_whole_story(tmp_path):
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
    assert notes == [reply["note"] for reply in demo.story()["reply"]]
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

    assert casel(root, "merge", "--into", "main", "--yes", report["branch"]).returncode == 0
    use = "python -m tracker add Hello; python -m tracker close 1; python -m tracker list"
    assert sh(root, use) == "opened #1\nclosed #1\n#1 [x] Hello\n"
    assert "7 passed" in sh(root, "python -m pytest -q")


def test_the_demo_leaves_a_folder_that_is_in_use(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "casel.toml").write_text("mine")
    done = casel(tmp_path, "demo", "mine")
    assert (done.returncode, os.listdir(tmp_path / "mine")) == (2, ["casel.toml"])
