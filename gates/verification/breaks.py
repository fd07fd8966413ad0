"""Which tests passed on one tree and fail on another."""

from collections.abc import Iterable, Sequence

from casel.gates.verdicts.results import CheckResult, Finding
from casel.gates.verdicts.verdict import Verdict


def broken(before: Iterable[CheckResult], after: Iterable[CheckResult]) -> dict[str, str]:
    """Each with its message. A whole check is named where no test explains its failure.

    A new test that fails is not broken, nor is one that was removed.
    """
    earlier = {check.name: check for check in before}
    found: dict[str, str] = {}
    for check in after:
        if old := earlier.get(check.name):
            found |= _of_check(old, check)
    return found


def _of_check(before: CheckResult, after: CheckResult) -> dict[str, str]:
    passed, failed = before.having("passed"), after.having("failed")
    ids, ran = {case.id for case in passed}, {case.id for case in after.tests}
    found = {case.id: case.message for case in failed if case.id in ids}
    for suite in (case for case in failed if case.is_suite):
        name = suite.id.partition("::")[0]
        for case in passed:
            is_its_own = case.id.startswith((f"{name}::", f"{name}."))
            if is_its_own and case.id not in ran:
                found[case.id] = suite.message
    has_stopped = after.problem or after.timed_out
    got_further = before.status == "passed" or (passed and has_stopped and not before.problem)
    if after.status == "failed" and not after.having("failed", "flaky") and got_further:
        found[after.name] = after.output
    return found


def without_old_faults(before: Verdict, after: Verdict) -> Verdict:
    """`after`, with only the findings that `before` does not have. For its report alone."""
    red = {(c.name, case.id) for c in before.checks for case in c.having("failed", "flaky")}
    old = {_identity(finding) for finding in before.findings}
    findings = []
    for finding in after.findings:
        tests = tuple(test for test in finding.tests if (finding.check, test) not in red)
        if _identity(finding) not in old and (tests or not finding.tests):
            findings.append(finding._replace(tests=tests))
    checks = tuple(
        check._replace(
            tests=tuple(
                case
                for case in check.tests
                if case.status == "passed" or (check.name, case.id) not in red
            )
        )
        for check in after.checks
    )
    return after._replace(findings=tuple(findings), checks=checks, notes=())


def _identity(finding: Finding) -> object:
    return finding.kind, finding.check, finding.tests, finding.paths


def has_failure(results: Iterable[CheckResult]) -> bool:
    return any(check.status == "failed" or check.having("failed") for check in results)


def shows_nothing(results: Sequence[CheckResult]) -> bool:
    """Whether a check fails with no test seen to pass, so that a broken test would go unseen."""
    if any(check.problem and not check.tests for check in results):
        return True
    return has_failure(results) and not any(check.having("passed") for check in results)
