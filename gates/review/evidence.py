"""What shows that a milestone was reached: tests and commands that pass only since the base."""

from collections.abc import Iterator, Sequence

from casel.gates.checks.runner import Results
from casel.gates.review.comparison import Comparison
from casel.gates.verdicts.results import Finding
from casel.harness.settings.run import Milestone


def proving_tests(
    comparison: Comparison, after: Results, before: Results, on_old_code: Results | None
) -> list[str]:
    """`on_old_code` is from the candidate's tests on the base's code, if the tests changed."""
    tests = _newly_passing(comparison, after, before)
    if on_old_code is not None:
        # A new test that passes there too shows nothing. An old one that now fails there does.
        failed = {case.id for found in on_old_code.values() for case in found.having("failed")}
        tests = (tests | failed) & _newly_passing(comparison, after, on_old_code)
    return sorted(tests)


def findings(milestone: Milestone, evidence: Sequence[str]) -> Iterator[Finding]:
    if not evidence and milestone.evidence == "test":
        message = "no test and no `accept` command passes now that did not pass on the base"
        yield Finding("no-evidence", "review", message)


def _newly_passing(comparison: Comparison, results: Results, earlier: Results) -> set[str]:
    found: set[str] = set()
    for name, after in results.items():
        before = earlier[name].having("passed", "flaky") if name in earlier else []
        old = {case.id for case in comparison.successors(before, after.tests).values()}
        found |= {case.id for case in after.having("passed")} - old
    return found
