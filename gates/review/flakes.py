"""Tell a rare flake from a change that made a test flaky, by running both sides again.

A test that failed once and then never again is let through. One that fails again must be seen
to fail on the base too, and the base gets three times as many tries to show that.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from casel.gates.checks.runner import CheckRunner, Results
from casel.gates.review.change import Change
from casel.gates.review.failures import Failure
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.results import CheckResult, Finding
from casel.harness.settings.gate import Check


class Tries(NamedTuple):
    least: int
    most: int
    seconds: float

    def of(self, results: Results) -> int:
        """As many as fit the time, within the bounds."""
        each = sum(result.seconds for result in results.values())
        return max(self.least, min(self.most, int(self.seconds / max(each, 0.01))))


ON_CANDIDATE, ON_BASE = Tries(3, 10, 300), Tries(4, 30, 900)


class Doubt(NamedTuple):
    """Something that has both passed and failed: a test, or with no `test` a whole check."""

    check: str
    test: str = ""

    def fails_in(self, results: Results) -> bool:
        if not (result := results.get(self.check)):
            return False
        if not self.test:
            return result.status == "failed" and not result.having("failed", "flaky")
        return any(case.id == self.test for case in result.having("failed", "flaky"))

    def is_flaky_in(self, results: Results) -> bool:
        if not self.fails_in(results):
            return False
        if not self.test:
            return results[self.check].exit_code == 0  # of the best attempt
        return any(case.id == self.test for case in results[self.check].having("flaky"))

    def is_in(self, results: Results) -> bool:
        result = results.get(self.check)
        return bool(result and (not self.test or any(c.id == self.test for c in result.tests)))


def doubts_in(findings: Sequence[Finding], *kinds: str) -> set[Doubt]:
    chosen = (finding for finding in findings if finding.kind in kinds)
    return {Doubt(finding.check, test) for finding in chosen for test in finding.tests or [""]}


class Flakes:
    """`after` and `before` are the two sides' results, with all that the further tries showed."""

    def __init__(self, after: Results, before: Results) -> None:
        self.after, self.before = dict(after), dict(before)
        self.rare: set[Doubt] = set()
        self.findings: list[Finding] = []
        self.notes: list[str] = []

    def weigh(
        self,
        runner: CheckRunner,
        change: Change,
        checks: Sequence[Check],
        doubts: Collection[Doubt],
    ) -> None:
        """`doubts` failed in an earlier judgement of this change, though they may pass now."""
        flaky = {Doubt(n, case.id) for n, r in self.after.items() for case in r.having("flaky")}
        open_doubts = {d for d in doubts if d.is_in(self.after) and not d.fails_in(self.after)}
        # A new test that is flaky has no base to share the blame with.
        open_doubts |= {doubt for doubt in flaky if doubt.is_in(self.before)}
        open_doubts = {doubt for doubt in open_doubts if not doubt.is_flaky_in(self.before)}
        if not open_doubts or self._fails_anyway():
            return
        tries, repeated = ON_CANDIDATE.of(self.after), set[Doubt]()
        for _ in range(tries):
            attempt = runner.attempt(change.candidate, checks)
            repeated |= {doubt for doubt in open_doubts if doubt.fails_in(attempt)}
            if repeated == open_doubts:
                break
        self.rare = open_doubts - repeated
        if names := sorted(doubt.test or doubt.check for doubt in self.rare):
            self.notes.append(f"failed once, then passed {tries} times in a row: {listing(names)}")
        if repeated and not self.before.keys() >= {doubt.check for doubt in repeated}:
            self.before = runner.results(change.base, checks, reuse_failures=True)
        for _ in range(ON_BASE.of(self.before)):
            if all(d.is_flaky_in(self.before) or not d.is_in(self.before) for d in repeated):
                break
            self.before = runner.again(change.base, checks, self.before)
        for doubt in sorted(repeated):
            self._record(doubt)

    def _fails_anyway(self) -> bool:
        """More tries would only delay the report of a test that the change broke."""
        failures = (Failure(r, self.before.get(name), True) for name, r in self.after.items())
        return any(f.kind != "flaky" for failure in failures for f in failure.findings())

    def _record(self, doubt: Doubt) -> None:
        if doubt.test:
            self.after[doubt.check] = _with_flaky(self.after[doubt.check], doubt.test)
        elif doubt.is_flaky_in(self.before):
            self.notes.append(f"{doubt.check}: flaky on the base too")
        else:
            message = "the check is flaky, and was not on the base"
            self.findings.append(Finding("flaky", "fail", message, doubt.check))


def _with_flaky(result: CheckResult, test: str) -> CheckResult:
    cases = (case._replace(status="flaky") if case.id == test else case for case in result.tests)
    return result._replace(status="failed", tests=tuple(cases))
