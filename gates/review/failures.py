"""Say why a check failed, and whether the base already had that fault."""

from collections.abc import Iterator
from typing import NamedTuple

from casel.gates.verdicts.results import CheckResult, Finding


class Failure(NamedTuple):
    result: CheckResult
    before: CheckResult | None  # the same check on the base
    tolerate: bool  # failures that the base has too
    rare: frozenset[str] = frozenset()  # flaky tests that would not fail a second time

    def _on_base(self, status: str, *on_base: str) -> tuple[str, ...]:
        """The tests that have `status` now, and had one of `on_base`."""
        if not self.before:
            return ()
        known = {case.id for case in self.before.having(*on_base)}
        return tuple(case.id for case in self.result.having(status) if case.id in known)

    @property
    def old(self) -> tuple[str, ...]:
        return self._on_base("failed", "failed")

    @property
    def known_flaky(self) -> tuple[str, ...]:
        if self.tolerate:
            return self._on_base("flaky", "flaky", "failed")
        return self._on_base("flaky", "flaky")

    @property
    def new_flaky(self) -> tuple[str, ...]:
        known = {*self.known_flaky, *self.rare}
        return tuple(case.id for case in self.result.having("flaky") if case.id not in known)

    def findings(self) -> list[Finding]:
        """None where all that is wrong is tolerated."""
        if self.result.status != "failed":
            return []
        found = [
            Finding(kind, "fail", message, self.result.name, tests)
            for kind, message, tests in self._of_tests()
            if tests
        ]
        if cause := self._of_check(explained=bool(found)):
            found.append(Finding(cause[0], "fail", cause[1], self.result.name))
        return found

    def _of_tests(self) -> Iterator[tuple[str, str, tuple[str, ...]]]:
        old = set(self.old)
        hidden = ", although the command exited with 0" if self.result.exit_code == 0 else ""
        new = tuple(case.id for case in self.result.having("failed") if case.id not in old)
        yield "failed", f"tests fail{hidden}", new
        if not self.tolerate:
            yield "old-failure", f"tests fail that already failed on the base{hidden}", self.old
        yield "flaky", "tests are flaky, and were not on the base", self.new_flaky

    def _of_check(self, explained: bool) -> tuple[str, str] | None:
        result, before = self.result, self.before
        if result.timed_out:
            return "timeout", "it was stopped at its timeout"
        if result.problem:
            kind = "no-tests" if result.no_test_ran else "report"
            return kind, f"{result.problem} (exit status {result.exit_code})"
        if explained:
            return None
        same_ending = before is not None and before.exit_code == result.exit_code
        if self.old and not result.having("passed", "flaky"):
            return "no-tests", "no test passed"
        if result.exit_code and not (self.old and same_ending):
            also = ", as it did on the base" if same_ending else ""
            return "exit", f"it exited with status {result.exit_code}{also}"
        return None
