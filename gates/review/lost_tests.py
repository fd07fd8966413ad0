"""Tests of the base that were removed, skipped or emptied."""

from collections.abc import Collection, Iterator, Sequence

from casel.gates.review.comparison import Comparison
from casel.gates.verdicts.results import Case, CheckResult, Finding, function_of


def findings(
    comparison: Comparison, before: Sequence[Case], after: CheckResult, proven: Collection[str]
) -> Iterator[Finding]:
    """`proven` are the base's tests that pass, as they were, on the candidate's code."""
    became = comparison.successors(before, after.tests)
    removed, skipped, emptied = [], [], []
    for case in before:
        now = became.get(case.id)
        if case.is_suite:
            continue
        # Otherwise any new test of the same name could stand in for one that fails.
        if not now or (case.status == "failed" and now.id != case.id and case.id not in proven):
            removed.append(case.id)
        elif now.status == "skipped" and case.status != "skipped":
            skipped.append(case.id)
        elif comparison.is_emptied(function_of(case.name)):
            emptied.append(case.id)
    unloaded = {case.id for case in before if case.is_suite and case.status == "failed"}
    skipped += [case.id for case in after.having("skipped") if case.id in unloaded]
    for kind, tests, message in (
        ("removed", removed, "tests of the base no longer run"),
        ("skipped", skipped, "tests that ran on the base are now skipped"),
        ("emptied", emptied, "tests no longer assert or call anything"),
    ):
        if tests:
            yield Finding(kind, "review", message, after.name, tuple(tests))
