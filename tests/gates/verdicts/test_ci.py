import os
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
    project = repository(tmp_path / "project", {"action.yml": (ROOT / "action.yml").read_text()})
    (project / ".github/workflows").mkdir(parents=True)
    for example in ROOT.glob("examples/*.yml"):
        # actionlint checks the inputs of a local action only.
        text = example.read_text().replace("uses: OWNER/casel@v0.1.0", "uses: ./")
        (project / ".github/workflows" / example.name).write_text(text)
    assert sh(project, "actionlint") == ""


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
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    [step] = [step for step in steps if step.get("id") == "gate"]
    files = {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "JUNIT")}
    env = {**files, "GITHUB_ACTIONS": "true", "BASE": "origin/main", "APPROVED": approved}
    done = subprocess.run(
        [shutil.which("bash"), "-eo", "pipefail", "-c", step["run"]],
        cwd=project,
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    assert f"verdict={verdict}\n" in files["GITHUB_OUTPUT"].read_text()
    assert files["GITHUB_STEP_SUMMARY"].read_text().startswith(f"## casel gate: {verdict}")
    assert (b"<failure" in files["JUNIT"].read_bytes()) == (verdict != "pass")
    assert done.stdout.startswith("::stop-commands::")
    assert "::error::forged" not in done.stderr.split("\n")
