"""What is made of a replay of the base's tests that fails."""

import pytest

from casel.gates.contents import Contents
from casel.gates.review import replay
from casel.gates.review.change import Change
from casel.gates.review.failures import Failure
from casel.gates.verdicts.results import Case, CheckResult
from gate_support import check, judge, outcome
from support import need_program, repository

JEST = 'Jest: "global" coverage threshold for lines (100%) not met: 95%'
ONE, TWO = (Case(f"test_a.py::{name}", "passed", file="test_a.py") for name in ("one", "two"))
AGAIN = ONE._replace(id=f"{ONE.id} #2")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    files = {"test_a.py": "", "tests/smoke.py": ""}
    return Contents.of(str(repository(tmp_path_factory.mktemp("replay") / "p", files)), "HEAD")


@pytest.mark.parametrize(
    ("output", "tests", "edited", "is_excused"),
    [
        (JEST, (ONE, TWO), "test_a.py", True),
        ("FAIL Required test coverage of 90% not reached.", (ONE, TWO), "test_a.py", True),
        ("Required test coverage of 90% reached.\nSegfault", (ONE, TWO), "test_a.py", False),
        (JEST, (ONE, TWO._replace(status="failed")), "test_a.py", False),
        (JEST, (ONE,), "test_a.py", False),
        (JEST, (ONE, TWO), "tests/smoke.py", False),
    ],
)
def test_only_the_threshold_is_excused(base, output, tests, edited, is_excused):
    change = Change(base, base.edited({edited: base.entry_for("# new")}), ())
    before = CheckResult("tests", "", "passed", 0, report="junit", tests=(ONE, TWO, AGAIN))
    result = before._replace(status="failed", exit_code=1, output=output, tests=tests)
    assert replay.only_lacks_coverage(change, Failure(result, before, False), before) == is_excused


def test_the_finding_gives_pytests_error_without_the_source(base):
    message = "def test_one():\n>   assert one() == 2\nE   assert 1 == 2\n\ntest_a.py:2: Error"
    tests = (ONE._replace(status="failed", message=message),)
    result = CheckResult("tests", "", "failed", 1, report="junit", tests=tests)
    [found] = replay.failing(Change(base, base, ()), Failure(result, None, False))
    assert found.message.endswith("code fails: assert 1 == 2")


@pytest.mark.slow
def test_new_code_with_its_test_passes_under_jests_threshold(tmp_path):
    need_program("jest")
    limit = '{"jest": {"collectCoverage": true, "coverageThreshold": {"global": {"lines": 100}}}}'
    files = {
        "casel.toml": check("jest", more="report = 'node'\n[gate]\nmutant_seconds = 0"),
        "package.json": limit,
        ".gitignore": "coverage",
        "a.js": "exports.double = (n) => 2 * n\n",
        "a.test.js": 'const a = require("./a")\nit("2", () => expect(a.double(2)).toBe(4))\n',
    }
    work = r"""
        printf 'exports.triple = (n) => {\n  return 3 * n\n}\n' >> a.js
        echo 'it("3", () => expect(a.triple(2)).toBe(6))' >> a.test.js"""
    verdict = judge(repository(tmp_path / "p", files), work)
    assert outcome(verdict) == "pass", verdict.report()
    assert any("threshold of coverage" in note for note in verdict.notes)
