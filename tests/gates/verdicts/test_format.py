"""What the first release stored opens unchanged, and a new field changes no stored name."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest

from casel.gates.checks.digests import digest
from casel.gates.gate import verdict_id
from casel.gates.verdicts import notes
from casel.gates.verdicts.verdict import Verdict
from support import repository, sh

RELEASED = Path(__file__).with_name("released")


@pytest.mark.parametrize(("name", "no_test_ran"), [("review", False), ("no_tests", True)])
def test_a_released_verdict_opens_whole_and_keeps_its_id(name, no_test_ran):
    stored = json.loads((RELEASED / f"{name}.json").read_text())
    verdict = Verdict.from_json(stored)
    stored["checks"][0]["no_test_ran"] = no_test_ran
    stored["findings"] = [{"line": 0, "remedy": ""} | each for each in stored["findings"]]
    assert json.loads(json.dumps(verdict.as_json())) == stored
    assert verdict_id(verdict.tree, verdict.base, verdict.findings) == stored["id"]


@pytest.mark.parametrize(
    "damage", [{"format": 2}, {"verdict": "fine"}, {"checks": [{}]}, {"findings": 3}]
)
def test_a_damaged_verdict_is_refused(damage):
    with pytest.raises(ValueError, match=r"(?i)verdict"):
        Verdict.from_json(json.loads((RELEASED / "review.json").read_text()) | damage)


def test_a_released_note_is_read_and_not_written_twice(tmp_path):
    root = str(repository(tmp_path / "project", {"a": "a"}))
    tree = sh(root, "git rev-parse HEAD^{tree}").strip()
    line = (RELEASED / "note.jsonl").read_text()
    line = line.replace(json.loads(line)["tree"], tree)
    sh(root, f"git notes --ref casel add -m '{line}' {tree}")
    (note,) = notes.read(root, tree)
    assert (note.checks, note.approved) == (("tests",), "flag")
    notes.add(root, note)
    assert sh(root, f"git notes --ref casel show {tree}") == line


def test_a_new_setting_changes_a_digest_only_where_it_is_set():
    class Old(NamedTuple):
        run: str
        reruns: int = 1

    class New(NamedTuple):
        run: str
        added: bool = False
        reruns: int = 1

    assert digest([Old("a", 2)]) == digest([New("a", reruns=2)])
    assert len({digest(value) for value in (New("a"), New("b"), New("a", added=True))}) == 3
