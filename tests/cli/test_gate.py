import re

import pytest

from gate_support import quick_project
from support import casel, casel_json, sh


def test_a_review_waits_for_a_person(tmp_path, monkeypatch):
    project = quick_project(tmp_path, files={"tests/two.sh": "true"})
    sh(project, "git switch -qc work; git rm -q tests/two.sh; git commit -qm thin")
    status, verdict = casel_json(project, "gate")
    assert (status, verdict["findings"][0]["tests"]) == (75, ["t::two"])
    with monkeypatch.context() as agent:
        agent.setenv("CASEL_AGENT", "1")
        assert casel(project, "gate", "--approved").returncode == 77
    assert casel(project, "approve", verdict["id"]).returncode == 0
    assert casel(project / "tests", "gate", "--junit", tmp_path / "out.xml").returncode == 0
    assert "testcase" in (tmp_path / "out.xml").read_text()
    assert casel(project, "verify", "work").returncode == 0


@pytest.mark.slow
def test_a_failure_that_the_base_has_too_names_the_setting_for_it(tmp_path):
    project = quick_project(tmp_path, files={"tests/old.sh": "false"})
    sh(project, "touch notes")
    assert "old_failures" in casel(project, "gate").stderr
    sh(project, "echo false > tests/new.sh")
    assert "old_failures" not in casel(project, "gate").stderr


def test_the_debug_log_tells_a_check_that_ran_from_a_stored_result(tmp_path):
    project = quick_project(tmp_path)
    first, second = (casel(project, "gate", "-v").stderr for _ in range(2))
    assert re.search(r"casel.gate: tree \w+: \w+ passed", first)
    assert "casel.gate: pass" in second and "casel.gate: tree" not in second
    assert "casel.git: git write-tree in" in second


def test_a_milestone_is_read_from_the_base(tmp_path):
    goal = "[[milestone]]\nid = 'm'\ngoal = 'G.'\naccept = ['test -e new']"
    project = quick_project(tmp_path, goal)
    sh(project, "sed -i 's/test -e new/true/' casel.toml")
    assert "fail: accept: test -e new" in casel(project, "gate", "--milestone", "m").stdout
    done = casel(project, "gate", "--milestone", "other")
    assert (done.returncode, "it has m" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("gate.carry = ['../key']", "inside the project"),
        ("gate.holdout = '/tmp/x'", "bare name"),
        ("gate.protect = ['./ci']", "would match nothing"),
        ("[[check]]\nname = 'a'\nrun = ' '", "run is empty"),
        ("[[check]]\nname = 'a'\nrun = 'x'\nreport = 'tap'", "report must be"),
    ],
)
def test_bad_settings_get_one_line(tmp_path, rules, words):
    done = casel(quick_project(tmp_path, rules), "gate")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr
