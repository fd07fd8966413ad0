from casel.agents.report.titles import title
from casel.gates.verdicts.results import Case, CheckResult
from casel.harness.actions import Event


def test_a_gate_is_titled_by_its_checks():
    cases = tuple(Case(f"s::{n}", how) for n, how in enumerate(["passed", "failed", "passed"]))
    checks = [
        CheckResult("unit (fast)", "pytest", "failed", 1, tests=cases),
        CheckResult("lint", "ruff", "passed", 0),
        CheckResult("types", "mypy", "failed", timed_out=True),
        CheckResult("build", "make", "skipped"),
    ]
    event = Event("gate", "fail", data={"checks": [check.as_brief_json() for check in checks]})
    assert title(event) == (
        "unit (fast): 1 failed, 2 passed, lint: passed, types: failed (timed out), build: not run"
    )


def test_a_gate_event_without_its_checks_is_titled_by_its_summary():
    assert title(Event("gate", "pass: tree 1 against 2")) == "pass: tree 1 against 2"
