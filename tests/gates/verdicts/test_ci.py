import os
import re
import shutil
import subprocess
from pathlib import Path

import junitparser
import pytest
import yaml
from markdown_it import MarkdownIt

from casel.gates.verdicts import ci, markdown
from casel.gates.verdicts.results import Case, CheckResult, Finding
from casel.gates.verdicts.verdict import Verdict
from support import need_program, repository, sh

ROOT = Path(__file__).parents[3]
NASTY = "a|b <img src=x> [l](http://x.test) ``` @team #12 100%\r\n::error::forged \x1b[2J\0\ud800"
FAILING = Case("tests/a,b.py::test_x", "failed", NASTY, "tests/a,b.py", 7)
VERDICT = Verdict(
    "fail",
    "a" * 40,
    "b" * 40,
    checks=(
        CheckResult(NASTY, "make", "failed", 2, output=NASTY),
        CheckResult("tests", "t", "failed", report="junit", tests=(FAILING, Case("y", "passed"))),
    ),
    findings=(Finding("removed", "review", NASTY, paths=("x.py",)),),
    notes=(NASTY,),
)


def test_text_in_the_summary_stays_text():
    html = MarkdownIt("commonmark").enable("table").render(ci.summary(VERDICT))
    assert ("<img" in html, "<a " in html, html.count("<pre>")) == (False, False, 1)
    assert "<td>a|b &lt;img src=x&gt;" in html
    assert not {"@team", "#12"} & set(markdown.words(NASTY).split())


def test_annotations_are_one_line_each_and_point_at_the_test():
    error, warning = ci.annotations(VERDICT)
    assert error.startswith("::error title=tests/a%2Cb.py%3A%3Atest_x,file=tests/a%2Cb.py,line=7::")
    assert "100%25\\r%0A::error::forged" in error
    assert warning.startswith("::warning title=casel%3A removed,file=x.py::")
    assert (error + warning).isprintable()


def test_junit_fails_for_tests_checks_and_findings_alike(tmp_path):
    ci.publish(VERDICT, str(tmp_path / "new" / "junit.xml"))
    suites = junitparser.JUnitXml.fromfile(str(tmp_path / "new" / "junit.xml"))
    assert [[case.is_passed for case in suite] for suite in suites] == [
        [False],
        [False, True],
        [False],
    ]


def test_the_examples_pass_actionlint_against_the_action(tmp_path):
    need_program("actionlint")
    actions = {
        name: (ROOT / name).read_text() for name in ("action.yml", "actions/issue/action.yml")
    }
    project = repository(tmp_path / "project", actions)
    (project / ".github/workflows").mkdir(parents=True)
    for example in ROOT.glob("examples/*.yml"):
        # actionlint checks the inputs of a local action only.
        text = re.sub(r"uses: OWNER/casel/?(.*)@v0.1.0", r"uses: ./\1", example.read_text())
        (project / ".github/workflows" / example.name).write_text(text)
    assert sh(project, "actionlint") == ""


def action_steps():
    return yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]


def run_step(project, id, **env):
    """One of the action's scripts, as a runner starts it; and its outputs."""
    [step] = [step for step in action_steps() if step.get("id") == id]
    output = project.with_name(f"{id}.outputs")
    env = dict.fromkeys(step["env"], "") | env | {"GITHUB_ACTIONS": "true", "GITHUB_OUTPUT": output}
    done = subprocess.run(
        [shutil.which("bash"), "-eo", "pipefail", "-c", step["run"]],
        cwd=project,
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )
    return done, dict(line.split("=", 1) for line in output.read_text().splitlines())


@pytest.mark.parametrize("file", ["action.yml", "actions/issue/action.yml"])
def test_the_actions_own_steps_pass_actionlint(tmp_path, file):
    """actionlint reads only workflows, so the steps are put into one."""
    need_program("actionlint")
    action = yaml.safe_load((ROOT / file).read_text())
    inputs = action["inputs"]
    workflow = {
        "on": {"workflow_call": {"inputs": {name: {"type": "string"} for name in inputs}}},
        "jobs": {"gate": {"runs-on": "ubuntu-24.04", "steps": action["runs"]["steps"]}},
    }
    (tmp_path / "steps.yml").write_text(yaml.safe_dump(workflow))
    assert sh(tmp_path, "actionlint steps.yml") == ""


@pytest.mark.parametrize(
    ("env", "name"),
    [
        ({"TARGET": "release/1"}, "origin/release/1"),
        ({"TARGET": "refs/heads/release/1"}, "origin/release/1"),
        ({"TARGET": "main", "NAMED": "v1"}, "v1"),
        ({"GITHUB_SHA": "abc123"}, "abc123"),
    ],
)
def test_the_action_names_its_base_even_where_the_clone_lacks_it(tmp_path, env, name):
    done, outputs = run_step(repository(tmp_path / "project", {"a": ""}), "base", **env)
    assert (done.returncode, outputs) == (0, {"name": name})


@pytest.mark.parametrize(
    ("ahead", "own", "verdict"),
    [
        ("touch other", "touch fine", "pass"),
        ("touch broken; sed -i s/broken/gone/ casel.toml", "touch fine", "fail"),
        ("sed -i 's/-e broken/& -o -e banned/' casel.toml", "touch banned", "fail"),
    ],
)
@pytest.mark.slow
def test_a_merge_group_is_held_to_the_target_and_to_the_entries_ahead(
    tmp_path, ahead, own, verdict
):
    rules = '[[check]]\nname = "one"\nrun = "! test -e broken"\n'
    repository(tmp_path / "origin", {"casel.toml": rules})
    sh(tmp_path, "git clone -q origin project")
    project, commit = tmp_path / "project", "git add -A; git commit -qm x"
    sh(project, f"git switch -qc gh-readonly-queue/main/pr-2; {ahead}; {commit}; {own}; {commit}")
    parent, target = sh(project, "git rev-parse HEAD~ origin/main").split()
    _, base = run_step(project, "base", TARGET="refs/heads/main", AHEAD=parent)
    assert base["commit"] == target
    env = {"BASE": base["name"], "AHEAD": base.get("ahead", ""), "APPROVED": "true"}
    done, outputs = run_step(project, "gate", **env)
    assert (done.returncode, outputs["verdict"]) == (int(verdict == "fail"), verdict)


@pytest.mark.parametrize(
    ("change", "approved", "status", "verdict"),
    [
        ("touch fine", "false", 0, "pass"),
        ("touch broken", "true", 1, "fail"),
        ("sed -i s/one/two/ casel.toml", "false", 75, "review"),
        ("sed -i s/one/two/ casel.toml", "true", 0, "pass"),
    ],
)
@pytest.mark.slow
def test_the_actions_gate_step_on_a_detached_head(tmp_path, change, approved, status, verdict):
    rules = '[[check]]\nname = "one"\nrun = "echo ::error::forged; ! test -e broken"\n'
    repository(tmp_path / "origin", {"casel.toml": rules})
    sh(tmp_path, "git clone -q origin project")
    project = tmp_path / "project"
    sh(
        project,
        f"git switch -q --detach; git branch -D main; {change}; git add -A; git commit -m x",
    )
    files = {name: tmp_path / name for name in ("GITHUB_STEP_SUMMARY", "JUNIT")}
    done, outputs = run_step(project, "gate", **files, BASE="origin/main", APPROVED=approved)
    assert (done.returncode, outputs["verdict"]) == (status, verdict), done.stderr
    assert files["GITHUB_STEP_SUMMARY"].read_text().startswith(f"## casel gate: {verdict}")
    assert (b"<failure" in files["JUNIT"].read_bytes()) == (verdict != "pass")
    assert done.stdout.startswith("::stop-commands::")
    assert "::error::forged" not in done.stderr.split("\n")
