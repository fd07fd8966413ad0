"""The hook, in the real runners."""

import shlex
import subprocess

import pytest

from casel.gates.checks import node_reports
from casel.gates.checks.reports import ReportError
from support import need_program

TESTS = """\
describe("group", () => {
  it("passes", () => {});
  it.skip("waits", () => {});
  describe("inner", () => { it("fails", () => { throw Error("the reason"); }); });
});
"""
OF_NODE = 'const { describe, it, test } = require("node:test");\n'
EXPECTED = {
    "group > passes": "passed",
    "group > waits": "skipped",
    "group > inner > fails": "failed",
}
pytestmark = pytest.mark.slow


def cases_of(tmp_path, command, files):
    need_program("node")
    for name, text in {"package.json": "{}", **files}.items():
        (tmp_path / name).write_text(text)
    reports = tmp_path / "the reports"
    script = node_reports.script(command).replace("{junit}", shlex.quote(f"{reports}/junit.xml"))
    subprocess.run(["bash", "-c", script], cwd=tmp_path, stdin=subprocess.DEVNULL)
    written = sorted(reports.glob(node_reports.FILES))
    return [case for file in written for case in node_reports.read(file.read_bytes())]


@pytest.mark.parametrize(
    ("program", "command", "reads_past_a_broken_file"),
    [
        ("mocha", "mocha --reporter dot --stack-trace-limit=5 a.test.js", False),
        ("jest", "NODE_OPTIONS=--no-warnings jest --watchAll -i --transform={}", True),
        ("vitest", "vitest --globals --pool=threads --no-isolate --maxWorkers=1", True),
        ("node", "node --test --test-reporter=dot", True),
    ],
)
def test_each_runner_gives_the_same_tests(tmp_path, program, command, reads_past_a_broken_file):
    need_program(program)
    files = {"a.test.js": OF_NODE * (program == "node") + TESTS, "broken.test.js": "}"}
    cases = cases_of(tmp_path, command, files)
    broken = {"(whole suite)": "failed"} if reads_past_a_broken_file else {}
    assert {case.name: case.status for case in cases} == EXPECTED | broken
    (failed,) = (case for case in cases if case.name.endswith("fails"))
    assert "the reason" in failed.message
    assert failed.file == str(tmp_path.resolve() / "a.test.js")


def test_a_runner_that_is_ended_early_has_failed(tmp_path):
    need_program("mocha")
    cases = cases_of(tmp_path, "mocha a.js", {"a.js": "it('a', () => process.reallyExit(0))"})
    assert [(case.is_suite, case.status) for case in cases] == [(True, "failed")]


def test_each_run_is_read_but_not_one_that_a_test_starts(tmp_path):
    nested = "test('starts', () => require('child_process').spawnSync('node', ['--test', 'b.js']))"
    files = {"a.js": OF_NODE + nested, "b.js": OF_NODE + "test('b', () => {})"}
    cases = cases_of(tmp_path, "node --test a.js && node --test b.js", files)
    assert [case.name for case in cases] == ["starts", "b"]


@pytest.mark.parametrize("content", [b"", b"[]", b'{"testResults": [{', b'{"testResults": [1]}'])
def test_a_report_that_no_runner_wrote_is_refused(content):
    with pytest.raises(ReportError):
        node_reports.read(content)
