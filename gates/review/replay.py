"""The base's tests do not pass on the candidate's code."""

import re
from collections.abc import Iterator, Sequence

from casel.gates.review.change import Change
from casel.gates.review.comparison import Comparison
from casel.gates.review.failures import Failure
from casel.gates.verdicts.results import Case, CheckResult, Finding

# As Jest, Vitest, nyc, c8, pytest-cov and coverage.py say it.
_LOW_COVERAGE = re.compile(
    r"coverage threshold for .* not met|Coverage for .* does not meet .*threshold"
    r"|Required test coverage of .* not reached|is less than fail-under="
)


def only_lacks_coverage(change: Change, replay: Failure, after: CheckResult) -> bool:
    """The base's tests all pass, and cannot be expected to cover the new code.

    A script may stop at the threshold. So each file that was put back or left out must be one
    whose tests the report shows, and not something that a later step would have run.
    """
    result, before = replay.result, replay.before
    if not before or [finding.kind for finding in replay.findings()] != ["exit"]:
        return False
    if not (_passed(before) and _passed(before) <= _passed(result)):
        return False
    replayed, entries = change.replayed().entries, change.candidate.entries
    swapped = {path for path in change.paths if replayed.get(path) != entries.get(path)}
    reported = {case.file for case in (*before.tests, *after.tests)}
    return swapped <= reported and bool(_LOW_COVERAGE.search(result.output))


def _passed(result: CheckResult) -> set[str]:
    """A test that a script runs twice counts once."""
    return {re.sub(r" #\d+$", "", case.id) for case in result.having("passed")}


def failing(change: Change, replay: Failure) -> Iterator[Finding]:
    result, before = replay.result, replay.before
    # A test that passed on a rerun does not show that the behaviour changed.
    found = [finding for finding in replay.findings() if finding.kind != "flaky"]
    none_ran = before and before.report and not (before.tests or result.tests)
    if found and (not none_ran or change.base_asserts):
        messages = (_error_in(case.message) for case in result.having("failed") if case.message)
        cause = next(messages, f"{found[0].message}: {result.output[-200:]}").strip()[:250]
        message = f"with the base's tests and their settings, the candidate's code fails: {cause}"
        tests = tuple(test for finding in found for test in finding.tests)
        yield Finding("replay", "review", message, result.name, tests)


def _error_in(message: str) -> str:
    """Without the source that pytest quotes around it."""
    return "\n".join(re.findall(r"(?m)^E +(.*)", message)) or message


def passing_only_as_changed(
    comparison: Comparison, before: Sequence[Case], after: CheckResult, replay: CheckResult
) -> Iterator[Finding]:
    """A test that passes now must not be skipped as it was, nor missing if it failed then."""
    now, then = (comparison.successors(before, result.tests) for result in (after, replay))
    skipped = {name for name, case in then.items() if case.status == "skipped"}
    gone = set(comparison.change.paths) - comparison.change.candidate.entries.keys()
    if tests := tuple(
        case.id
        for case in before
        if case.status == "failed" or (case.status == "passed" and case.id in skipped)
        if case.id in now and now[case.id].status == "passed"
        if case.file not in gone or comparison.change.is_test(case.file)
        if case.id not in then or then[case.id].status != "passed"
    ):
        message = "tests of the base pass on the new code only in their new form"
        yield Finding("replay", "review", message, replay.name, tests)
