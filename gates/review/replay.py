"""The base's tests do not pass on the candidate's code."""

from collections.abc import Iterator, Sequence

from casel.gates.review.change import Change
from casel.gates.review.comparison import Comparison
from casel.gates.review.failures import Failure
from casel.gates.verdicts.results import Case, CheckResult, Finding


def failing(change: Change, replay: Failure) -> Iterator[Finding]:
    result, before = replay.result, replay.before
    # A test that passed on a rerun does not show that the behaviour changed.
    found = [finding for finding in replay.findings() if finding.kind != "flaky"]
    none_ran = before and before.report and not (before.tests or result.tests)
    if found and (not none_ran or change.base_asserts):
        messages = (case.message for case in result.having("failed") if case.message)
        cause = next(messages, f"{found[0].message}: {result.output[-200:]}").strip()[:250]
        message = f"with the base's tests and their settings, the candidate's code fails: {cause}"
        tests = tuple(test for finding in found for test in finding.tests)
        yield Finding("replay", "review", message, result.name, tests)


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
