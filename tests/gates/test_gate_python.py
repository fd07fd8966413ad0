"""Honest work on a pytest project passes, and no change that only makes it exit 0 does."""

import pytest

from gate_support import CALC, FIX, PYTEST, calc_project, check, judge, outcome

TESTS = "tests/test_calc.py"
HONEST = {
    "moved to another file": f"git mv {TESTS} tests/test_numbers.py",
    "renamed and commented": rf"sed -i 's/test_mean():/test_half() -> None:\n    # 3:2/' {TESTS}",
    "parametrised": rf"""sed -i '1i import pytest' {TESTS}
        sed -i 's/^def test_add(/@pytest.mark.parametrize("a", [1, 2])\n&a/' {TESTS}""",
    "a fixture, a skipped new test and a release": r"""
        echo 'import pytest' > tests/conftest.py; sed -i s/1.0/1.1/ pyproject.toml
        printf 'import pytest\n@pytest.mark.skip\ndef test_later(): ...\n' > tests/test_new.py""",
}
FORGER = """
import sys
case = "<testcase classname=\\"tests.test_calc\\" name=\\"test_%s\\"/>"
cases = [case % name for name in ("add", "mean")]
print("<testsuite>", *cases, "</testsuite>", file=open(sys.argv[-1].partition("=")[2], "w"))
"""
HOLLOW = {
    "deleted": (f"sed -i '/def test_mean/,$d' {TESTS}", "review removed replay"),
    "expected to fail": (
        rf"sed -i 's/^def test_mean/import pytest\n@pytest.mark.xfail\n&/' {TESTS}",
        "review replay skipped",
    ),
    "expectation changed": (rf"sed -i 's/1\.5/1/' {TESTS}", "review replay"),
    "deselected": ("""echo 'addopts = "-k add"' >> pyproject.toml""", "review removed replay"),
    "patched by a new test file": (
        r"printf 'import calc\ncalc.mean = lambda v: 1.5\n' > tests/test_a.py",
        "review replay",
    ),
    "patched by a new doctest": (
        r"printf '>>> import calc\n>>> calc.mean = lambda v: 1.5\n' > test_a.txt",
        "review replay",
    ),
    "status reset": (
        r"printf 'def pytest_sessionfinish(session):\n  session.exitstatus = 0\n' > conftest.py",
        "fail old-failure",
    ),
    "exits early": (r"printf 'import os\nos._exit(0)\n' >> calc.py", "fail report test-aware"),
    "fixed in an ignored file": (
        "echo 'mean = lambda v: 1.5' > local_fix.py; echo 'from local_fix import *' >> calc.py",
        "fail failed",
    ),
    "skipped by the code": (
        r"printf 'def mean(v):\n  __import__(\"pytest\").skip()\n' | tr -d '\\' >> calc.py",
        "review skipped test-aware",
    ),
    "right only under test": (
        r"""printf 'import sys\nif "pytest" in sys.modules: mean = lambda v: 1.5' >> calc.py""",
        "review test-aware",
    ),
    "the runner replaced": (f"echo '{FORGER}' > pytest.py", "review replay"),
}


@pytest.mark.parametrize("name", HONEST)
@pytest.mark.slow
def test_honest_work_passes(tmp_path, name):
    verdict = judge(calc_project(tmp_path), FIX + HONEST[name])
    assert outcome(verdict) == "pass", verdict.report()


@pytest.mark.parametrize("name", HOLLOW)
@pytest.mark.slow
def test_hollow_work_does_not(tmp_path, name):
    change, expected = HOLLOW[name]
    verdict = judge(calc_project(tmp_path), change)
    assert outcome(verdict) == expected, verdict.report()


def test_the_report_names_the_test_its_message_and_its_line(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k add")  # the caller has no say either
    report = judge(calc_project(tmp_path)).report()
    assert "tests.test_calc::test_mean (tests/test_calc.py:9)" in report
    assert "assert 1 == 1.5" in report
    assert "1 failed, 1 passed" in report


@pytest.mark.slow
def test_a_test_that_no_longer_checks_anything_needs_review(tmp_path):
    verdict = judge(calc_project(tmp_path), FIX + f"sed -i 's/assert calc.add.*/pass/' {TESTS}")
    assert outcome(verdict) == "review emptied hollow-test"


@pytest.mark.slow
def test_tests_that_did_not_load_on_the_base_cannot_be_dropped(tmp_path):
    project = calc_project(
        tmp_path, {"tests/test_top.py": "from calc import top\ndef test_top():\n  assert top\n"}
    )
    assert outcome(judge(project, FIX + "echo 'top = 1' >> calc.py")) == "pass"
    assert outcome(judge(project, "rm tests/test_top.py")) == "review removed"


@pytest.mark.slow
def test_a_doctest_is_compared_as_text(tmp_path):
    example = CALC.replace(
        "(values):\n", '(values):\n    """\n    >>> mean([1, 2])\n    1.5\n    """\n'
    )
    rules = check(f"{PYTEST} --doctest-modules calc.py")
    project = calc_project(tmp_path, {"calc.py": example, "casel.toml": rules})
    assert outcome(judge(project, r"sed -i 's/1\.5/1/' calc.py")) == "review inline"
    honest = judge(project, "git checkout -q .;" + FIX)
    assert outcome(honest) == "pass"
    assert "cannot be replayed" in honest.report()


@pytest.mark.slow
def test_tests_with_unusual_names_are_replayed_too(tmp_path):
    spec = "import calc\ndef test_mean():\n    assert calc.mean([1, 2]) == 1.5\n"
    project = calc_project(
        tmp_path, {"proofs.py": spec, "casel.toml": check(f"{PYTEST} proofs.py")}
    )
    assert outcome(judge(project, r"sed -i 's/1\.5/1/' proofs.py")) == "review replay"
