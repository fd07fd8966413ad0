"""What the released version stored still opens.

It wrote `golden/run.casel` for the project in `golden/project.bundle`. An external agent closed the
first milestone, and the run was cut off with the agent's second reply stored and not yet acted on.
"""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from casel.agents.runs import store
from casel.agents.runs.archive import Manifest
from casel.agents.runs.merged import mark_of
from casel.agents.state import Progress
from casel.harness.settings.run import Milestone
from support import casel_json, sh

GOLDEN = Path(__file__).with_name("golden")


def archived(name):
    with zipfile.ZipFile(GOLDEN / "run.casel") as archive:
        return archive.read(name)


@pytest.fixture
def root(tmp_path):
    sh(tmp_path, f"git clone -q '{GOLDEN}/project.bundle' calc")
    return tmp_path / "calc"


def test_the_state_and_the_manifest_are_written_as_they_were_read():
    state, manifest = archived("state.json"), archived("carry.json")
    known = store.parse(state, "state").model_dump(mode="json", exclude_unset=True)
    assert known == json.loads(state)
    assert json.loads(Manifest.parse(manifest, "manifest").dump()) == json.loads(manifest)


def test_every_field_of_a_milestone_is_stored():
    given = {"id": "a", "goal": "b", "criteria": ("c",), "accept": ("d",), "evidence": "gate"}
    assert given.keys() == set(Milestone._fields), "teach Progress to store the new field"
    stored = Progress(milestone=Milestone(**given)).model_dump_json()
    assert Progress.model_validate_json(stored).milestone == Milestone(**given)


def test_the_marks_of_closed_milestones_stay_the_same():
    one = Milestone("one", "Add one, café.", ("It is there.",), ("test -f one",))
    assert mark_of(one) == "one 100998806539"
    assert mark_of(Milestone("docs", "Write the docs.", evidence="gate")) == "docs cdf015bed5dd"


def test_an_archived_run_goes_on_from_its_stored_reply(root, tmp_path):
    file = shutil.copy(GOLDEN / "run.casel", tmp_path)
    status, report = casel_json(root, "resume", "--carry", file)
    assert (status, report["closed"], report["usage"]["turns"]) == (0, ["one", "two"], 2)
    sh(root, f"git merge -q {report['branch']}")
    assert (root / "two").read_bytes() == b"\0two"
    assert casel_json(root, "run", "--agent", "false")[1]["usage"]["turns"] == 0


@pytest.mark.slow
def test_a_recording_replays(root, tmp_path):
    (tmp_path / "script.jsonl").write_bytes(archived("replies.jsonl"))
    status, report = casel_json(root, "run", "--script", tmp_path / "script.jsonl")
    assert (status, report["closed"]) == (0, ["one", "two"])
