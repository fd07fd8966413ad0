"""Get the results of checks on a tree: from the store, or by running them in a clean checkout."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from casel.gates.affected.maps import Plan
from casel.gates.checks.attempts import attempt, combined, run_check
from casel.gates.checks.cache import Store
from casel.gates.checks.checkout import Checkout, kept_folder
from casel.gates.checks.dependencies import Dependencies
from casel.gates.checks.digests import digest
from casel.gates.checks.inputs import ExternalInputs
from casel.gates.checks.measurement import Measurement, outputs
from casel.gates.checks.selective import SelectiveRun, is_sound, needs_control
from casel.gates.checks.shell import Shell
from casel.gates.contents import Contents
from casel.gates.coverage.addition import Addition
from casel.gates.coverage.collector import Collector
from casel.gates.verdicts.results import CheckResult
from casel.gates.verdicts.verdict import FORMAT
from casel.harness.pipeline.policy import policy_of
from casel.harness.settings import Settings
from casel.harness.settings.gate import Check
from casel.sandboxes import debug
from casel.sandboxes.files import slot

if TYPE_CHECKING:
    from casel.harness.workspace import Workspace

SETUP = "(setup)"
Results = dict[str, CheckResult]  # by the check's name; only SETUP, if that failed


class CheckRunner:
    def __init__(
        self, ws: Workspace, rules: Settings, base: str, fresh: bool, for_turn: bool = False
    ) -> None:
        """`for_turn` leaves out the tests that a change cannot affect, and is stored apart."""
        self._state = ws.state
        self._for_turn = for_turn
        self._whole: set[tuple[str, str]] = set()  # trees and checks of which all tests ran
        self._rules = rules
        self._base = base
        self._fresh = fresh
        self._checkouts = kept_folder(ws.state)
        self._sandbox = ws.at(ws.root, rules).sandbox
        self.confined = self._sandbox.runner.confined
        platform = self._sandbox.runner.platform
        if not self.confined:
            platform = f"unconfined {platform}"
        elif not self._sandbox.runner.can_mount:
            platform = f"without mounts {platform}"
        self.inputs = ExternalInputs(ws.root, rules, platform, self._sandbox.name != "docker")
        self.store = Store(Path(ws.state, "gate", "results"))
        self.key = digest(FORMAT, self.inputs.fingerprint, rules.gate, rules.sandbox)
        self.has_run = False
        self.deadline = math.inf  # by `time.monotonic`; past it, a run raises OutOfTimeError
        self.left_out: dict[tuple[str, str], int] = {}  # how many tests, by tree and check

    def results(
        self, contents: Contents, checks: Sequence[Check], *, reuse_failures: bool
    ) -> Results:
        """Checks build on each other, so either all are taken from the store, or all run."""
        stored = [self._from_store(contents, check) for check in checks]
        usable = all(found and (reuse_failures or found["status"] == "passed") for found in stored)
        if not checks or (usable and not self._fresh):
            debug.log("gate", "tree %s: no check needs to run", contents.tree[:10])
            return {found["name"]: CheckResult.from_json(found) for found in stored}
        return self._stored(contents, checks, self._run_affected(contents, checks))

    def _from_store(self, contents: Contents, check: Check) -> Any:
        whole = self.store.get(self._key(contents, check))
        if not self._for_turn or (whole and whole["status"] == "passed"):
            return whole
        return self.store.get(self._key(contents, check, "turn")) or whole

    def _run_affected(self, contents: Contents, checks: Sequence[Check]) -> Results:
        plans: dict[str, Plan] = {}
        for check in checks if self._for_turn and not self._fresh else ():
            if plan := self._selective(check).maps.plan(contents):
                plans[check.name] = plan

        def run(shell: Shell, check: Check) -> CheckResult:
            if plan := plans.get(check.name):
                self._whole.discard((contents.tree, check.name))
                return self._selective(check).part(shell, plan)
            self._whole.add((contents.tree, check.name))
            return self._selective(check).whole(shell, self._for_turn)[0]

        results = self._run(contents, checks, run)
        if doubted := [n for n, plan in plans.items() if not self._holds(n, plan, checks, results)]:
            plans = {name: plan for name, plan in plans.items() if name not in doubted}
            results = self._run(contents, checks, run)
        for name, (known, _, left_out) in plans.items():
            tests = sum(group in left_out for group in known.groups.values())
            self.left_out[contents.tree, name] = tests
        return results

    def _holds(self, name: str, plan: Plan, checks: Sequence[Check], results: Results) -> bool:
        """Whether the result of some tests is what a run of all would have given."""
        result = results.get(name)
        if not result or not needs_control(plan, result):
            return not result or is_sound(result)
        *earlier, check = checks[: [check.name for check in checks].index(name) + 1]
        key = self._key(plan.old, check, *sorted(plan.left_out), "control")
        if self.store.get(key):
            return True

        def run(shell: Shell, one: Check) -> CheckResult:
            if one is check:
                return self._selective(check).control(shell, plan)
            return attempt(shell, one, policy_of(self._rules))

        control = self._run(plan.old, [*earlier, check], run).get(name)
        if not control or needs_control(plan, control):
            return False
        self.store.put(key, True, passed=True)
        return True

    def _selective(self, check: Check) -> SelectiveRun:
        key = digest(self.key, check._replace(when=(), paths=()))
        policy = policy_of(self._rules)
        return SelectiveRun(self._state, key, check, policy, self._rules.gate.reruns)

    def measured(
        self, contents: Contents, checks: Sequence[Check], collector: Collector
    ) -> tuple[Results, dict[str, Measurement]]:
        """As `results`, with what each check ran of the statements that `collector` watches."""
        keys = {c.name: digest(self._key(contents, c), collector.watched) for c in checks}
        stored = {name: found for name, key in keys.items() if (found := self.store.get(key))}
        passed = (self.store.get(self._key(contents, check)) for check in checks)
        is_whole = len(stored) == len(keys) or not collector.watched
        if is_whole and not self._fresh and all(r and r["status"] == "passed" for r in passed):
            measurements = {name: Measurement.from_json(found) for name, found in stored.items()}
            return self.results(contents, checks, reuse_failures=False), measurements
        measurements = {}

        def run(shell: Shell, check: Check) -> CheckResult:
            gate = self._rules.gate
            may_build = check is not checks[-1]
            earlier = outputs(shell) if may_build and not gate.cache else set()
            also = collector if collector.watched else None
            result, disturbs = self._selective(check).whole(shell, self._for_turn, also)
            builds = may_build and bool(outputs(shell) - earlier)
            measurements[check.name] = found = Measurement(collector.coverage, builds, disturbs)
            self.store.put(keys[check.name], found.as_json(), passed=result.status == "passed")
            return result

        return self._stored(contents, checks, self._run(contents, checks, run)), measurements

    def once(self, contents: Contents, checks: Sequence[Check], addition: Addition) -> Results:
        """For a tree that is broken on purpose: with no rerun, and not stored."""
        policy = policy_of(self._rules)
        return self._run(contents, checks, lambda shell, c: attempt(shell, c, policy, addition))

    def again(self, contents: Contents, checks: Sequence[Check], earlier: Results) -> Results:
        """One more attempt, which may show a test to be flaky."""
        later = self._run(contents, checks)
        both = {name: combined(old, later.get(name, old)) for name, old in earlier.items()}
        return self._stored(contents, checks, both)

    def attempt(self, contents: Contents, checks: Sequence[Check]) -> Results:
        """One more attempt, by itself. It is not stored."""
        return self._run(contents, checks)

    def with_holdout(self, contents: Contents, checks: Sequence[Check], folder: Path) -> Results:
        """Neither the files nor their results are put where an agent could read them."""
        return self._run(contents, checks, holdout=folder)

    def _key(self, contents: Contents, check: Check, *more: str) -> str:
        return digest(self.key, contents.tree, check._replace(when=(), paths=()), *more)

    def _stored(self, contents: Contents, checks: Sequence[Check], results: Results) -> Results:
        for check in checks:
            if result := results.get(check.name):
                passed = result.status == "passed"
                if self._for_turn:
                    key = self._key(contents, check, "turn")
                    self.store.put(key, result.as_json(), passed=passed)
                if not self._for_turn or (contents.tree, check.name) in self._whole:
                    self.store.put(self._key(contents, check), result.as_json(), passed=passed)
        return results

    def _run(
        self,
        contents: Contents,
        checks: Sequence[Check],
        run: Callable[[Shell, Check], CheckResult] | None = None,
        holdout: Path | None = None,
    ) -> Results:
        policy = policy_of(self._rules)
        with self._shell(contents) as shell:
            setup = Check(SETUP, self._rules.gate.setup)
            if failure := shell.dependencies.prepare(
                contents,
                self._base,
                lambda: run_check(shell, setup, policy._replace(network=True), reruns=0),
            ):
                return {SETUP: failure}
            results: Results = {}
            altered: set[str] = set()
            try:
                if holdout:
                    for file in filter(Path.is_file, holdout.rglob("*")):
                        shutil.copy(file, shell.checkout.cleared(str(file.relative_to(holdout))))
                for check in checks:
                    if run:
                        result = run(shell, check)
                    else:
                        result = run_check(shell, check, policy, self._rules.gate.reruns)
                    debug.log(
                        "gate", "tree %s: %s %s", contents.tree[:10], check.name, result.status
                    )
                    new = set(shell.checkout.altered(contents)) - altered
                    results[check.name] = result._replace(altered=tuple(sorted(new)))
                    altered |= new
            finally:
                if holdout:
                    shell.dependencies.reset(contents, self._base)
            return results

    @contextmanager
    def _shell(self, contents: Contents) -> Iterator[Shell]:
        with slot(str(self._checkouts)) as folder:
            checkout = Checkout(Path(folder), self.inputs.user_checkouts)
            if self._fresh and not self.has_run:
                checkout.wipe()
            self.has_run = True
            mountable = self._sandbox.name == "overlay"
            dependencies = Dependencies(checkout, self.inputs, self._rules.gate, mountable)
            yield Shell(
                self._sandbox.runner, checkout, dependencies, self.inputs, contents, self.deadline
            )
