"""Run the tests on mutants, within a budget of time."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from casel.gates.checks.measurement import Measurement
from casel.gates.checks.runner import CheckRunner, Results
from casel.gates.contents import Contents
from casel.gates.mutants.changed import Changed
from casel.gates.mutants.make import Mutant
from casel.gates.mutants.outline import Statement
from casel.gates.mutants.selection import ALL, Chooser, Selection, TestFiles, stages
from casel.gates.verdicts.results import CheckResult
from casel.harness.settings.gate import Check
from casel.sandboxes import debug
from casel.sandboxes.git.objects import TreeEntry

# A mutant hangs if a check takes this many times as long as on the candidate, and these seconds.
_HANG_FACTOR, _HANG_SECONDS = 4, 15


class Outcome(NamedTuple):
    state: Literal["caught", "survived", "broken", "late"]  # broken: it did not build or load
    mutant: Mutant
    tests: frozenset[str] = frozenset()  # that failed; none for a hang, or a check with no report


class Baseline(NamedTuple):
    """The candidate, and how its checks went."""

    tree: Contents
    checks: Sequence[Check]
    results: Results
    measurements: Mapping[str, Measurement]

    def covering(self, changed: Changed, statements: Sequence[Statement]) -> set[str]:
        lines = [statement.line for statement in statements]
        found = (m.coverage.tests_of(changed.path, lines) for m in self.measurements.values())
        return set().union(*found)

    def loading(self, path: str) -> list[str]:
        """The checks that were seen to load a file."""
        return [name for name, m in self.measurements.items() if m.coverage.has_loaded(path)]

    def testing(self, changed: Changed) -> list[str]:
        """The checks that may test a function. Any other, such as a linter, has no say."""
        lines = [statement.line for statement in changed.watched]
        running = [
            n for n, m in self.measurements.items() if m.coverage.tests_of(changed.path, lines)
        ]
        with_report = [name for name, result in self.results.items() if result.report]
        return running or [*dict.fromkeys([*self.loading(changed.path), *with_report])]


class Trials:
    def __init__(
        self,
        runner: CheckRunner,
        baseline: Baseline,
        files: TestFiles,
        seconds: float,
        thorough: bool,
    ) -> None:
        """With `thorough`, all tests that fail are named, and were seen to pass unmutated."""
        self.runs = 0
        self._runner = runner
        self._baseline = baseline
        self._files = files
        self._seconds_left = seconds
        self._thorough = thorough
        self._known: dict[tuple[str, str, Selection], Outcome] = {}
        self._sound: set[Selection] = {ALL}

    def run(
        self,
        mutant: Mutant,
        changed: Changed,
        wanted: Collection[str] = (),
        *,
        quick: bool = False,
        statements: Sequence[Statement] = (),
    ) -> Outcome:
        """With `wanted`, only those tests count. With `quick`, only the likeliest ones are run.

        `statements` are those that the mutant is about, if not the whole function.
        """
        covering = self._baseline.covering(changed, statements or changed.watched)
        selections = stages(changed, covering, self._files)
        outcome = Outcome("late", mutant)
        for selection in selections:
            earlier, outcome = outcome, self._checked(mutant, changed, selection)
            if wanted and outcome.tests:
                tests = outcome.tests.intersection(wanted)
                outcome = Outcome("caught" if tests else "survived", mutant, tests)
            if outcome.state == "late" and earlier.state == "survived" and changed.is_new:
                return earlier  # the older tests were not written for it
            if outcome.state == "caught" or (quick and outcome.state == "survived"):
                return outcome
        if outcome.state == "broken" and ALL not in selections:  # the selection may be at fault
            return self._checked(mutant, changed, ALL)
        return outcome

    def never_ends(self, changed: Changed) -> bool:
        """Tests enter the function, and none gets to its last statement."""
        statements, covering = changed.function.statements, self._baseline.covering
        return bool(covering(changed, statements[:1])) and not covering(changed, statements[-1:])

    def _checked(self, mutant: Mutant, changed: Changed, selection: Selection) -> Outcome:
        outcome = self._once(mutant, changed, selection)
        if outcome.state == "caught" and self._thorough and selection not in self._sound:
            # A test may fail only because one that it needs was left out.
            intact = mutant._replace(text=self._baseline.tree.text(mutant.path), words="unchanged")
            if self._once(intact, changed, selection).state in ("caught", "broken"):
                return Outcome("broken", mutant)
        return outcome

    def _once(self, mutant: Mutant, changed: Changed, selection: Selection) -> Outcome:
        key = (mutant.path, mutant.text, selection)
        if key not in self._known:
            if self._seconds_left <= 0:  # not kept, since each holds a whole file
                return Outcome("late", mutant)
            started = time.monotonic()
            found = self._known[key] = self._try(mutant, changed, selection)
            self._seconds_left -= (seconds := time.monotonic() - started)
            place = f"{mutant.path}:{mutant.line}"
            debug.log(
                "gate", "mutant %s, %s: %s in %.1f s", place, mutant.words, found.state, seconds
            )
            if found.state == "survived":
                self._sound.add(selection)
        return self._known[key]

    def _try(self, mutant: Mutant, changed: Changed, selection: Selection) -> Outcome:
        tree, all_checks, before, measurements = self._baseline
        testing = self._baseline.testing(changed)
        if not all(before[name].report for name in testing):
            selection = ALL  # its exit status may stand for a threshold of coverage
        expected = sum(before[name].seconds for name in testing) if selection == ALL else 0
        if self._seconds_left <= expected:
            return Outcome("late", mutant)
        builds = {name for name, found in measurements.items() if found.builds}
        last = max(at for at, check in enumerate(all_checks) if check.name in testing)
        needed = [c for c in all_checks[: last + 1] if c.name in testing or c.name in builds]
        hangs = {c.name: _HANG_SECONDS + _HANG_FACTOR * before[c.name].seconds for c in needed}
        checks = [c._replace(timeout=min(hangs[c.name], self._seconds_left)) for c in needed]
        edits: dict[str, TreeEntry | None] = dict.fromkeys(selection.left_out)
        edits[mutant.path] = tree.entries[mutant.path]._replace(id=tree.entry_for(mutant.text).id)
        # A test that fails anyway must not end the run.
        stop_early = not self._thorough and not any(r.having("failed") for r in before.values())
        self.runs += 1
        results = self._runner.once(tree.edited(edits), checks, Chooser(selection, stop_early))
        for check in checks:
            result = results.get(check.name)
            if result and result.timed_out and check.timeout < hangs[check.name]:
                return Outcome("late", mutant)
            if not result or (check.name not in testing and result.status == "failed"):
                return Outcome("broken", mutant)
        return _outcome(mutant, [(before[name], results[name]) for name in testing])


def _outcome(mutant: Mutant, pairs: Sequence[tuple[CheckResult, CheckResult]]) -> Outcome:
    """From each check's results without the mutant and with it."""
    failed, is_caught, is_broken, has_run = set[str](), False, False, False
    for before, after in pairs:
        excused = {case.id for case in before.having("failed", "flaky")}
        new = [case for case in after.having("failed") if case.id not in excused]
        failed |= {case.id for case in new if not case.is_suite}
        is_caught |= after.timed_out or (not after.report and after.status == "failed")
        is_broken |= bool(new or (after.problem and not after.no_test_ran))
        has_run |= not after.report or bool(after.having("passed"))
    if failed or is_caught:
        return Outcome("caught", mutant, frozenset(failed))
    return Outcome("survived" if has_run and not is_broken else "broken", mutant)
