"""The steps of one judgement: run, compare with the base, replay, and look for evidence."""

import os
from collections.abc import Sequence

from casel.gates.checks.attempts import report_kind
from casel.gates.checks.dependencies import LOCK_FILES
from casel.gates.checks.invoked import Invoked
from casel.gates.checks.runner import SETUP, CheckRunner, Results
from casel.gates.contents import SUBMODULE, matcher
from casel.gates.review import holdout, protected
from casel.gates.review.changed_tests import Comparison
from casel.gates.review.failures import Failure
from casel.gates.review.replay import Change
from casel.gates.review.sources import function_of
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.verdict import Case, CheckResult, Finding
from casel.harness.settings import Settings
from casel.harness.settings.gate import Check, Moment
from casel.harness.settings.run import Milestone

_TRIES_FOR_FLAKINESS = 4


class Judgement:
    def __init__(
        self,
        runner: CheckRunner,
        change: Change,
        rules: Settings,
        when: Moment,
        goal: Milestone | None,
    ) -> None:
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.evidence: list[str] = []
        self._runner = runner
        self._change = change
        self._rules = rules
        self._when = when
        self._goal = goal
        self._comparison = Comparison(change)
        self._invoked = [Invoked(check.run, change.base) for check in rules.check]
        self._checks = [
            check if report_kind(check) or check.report else check._replace(report=invoked.report)
            for check, invoked in zip(rules.check, self._invoked, strict=True)
            if self._applies(check)
        ]
        self._accepts = [Check(f"accept: {run}", run) for run in (goal.accept if goal else ())]
        self._after: Results = {}
        self._before: Results = {}

    def _applies(self, check: Check) -> bool:
        if not check.paths or not self._change.paths:
            return self._when in check.when
        return self._when in check.when and any(map(matcher(check.paths), self._change.paths))

    @property
    def results(self) -> tuple[CheckResult, ...]:
        skipped = {c.name: CheckResult(c.name, c.run, "skipped") for c in self._rules.check}
        return tuple({**skipped, **self._after}.values())

    def carry_out(self, rules_may_change: bool) -> None:
        self._run_both_sides()
        self._guard(rules_may_change)
        self._explain_failures()
        if self._goal and not self._change.paths:
            self.findings.append(Finding("unchanged", "fail", "nothing changed since the base"))
        if not self._has_failed:
            self._compare(self._replay())
            self._try_holdout()
        if self._goal and not self._has_failed:
            self._find_evidence(self._goal)
        self._state_limits()

    @property
    def _has_failed(self) -> bool:
        return any(finding.level == "fail" for finding in self.findings)

    def _run_both_sides(self) -> None:
        runner, base, checks = self._runner, self._change.base, self._checks + self._accepts
        self._after = runner.results(self._change.candidate, checks, believe=False)
        if SETUP in self._after or not self._change.paths:
            self._before = dict(self._after)
            return
        checks = self._needed_on_base(checks)
        self._before = runner.results(base, checks, believe=True)
        for _ in range(_TRIES_FOR_FLAKINESS):
            if not any(map(self._may_be_flaky_on_base, self._after.values())):
                break
            self._before = runner.again(base, checks, self._before)
        for side, results in ((base, self._before), (self._change.candidate, self._after)):
            self._change.learn(side, (case for result in results.values() for case in result.tests))

    def _needed_on_base(self, checks: list[Check]) -> list[Check]:
        """Up to the last one whose result on the base tells anything."""
        while checks and not self._accepts:
            last = self._after[checks[-1].name]
            if last.report or last.status == "failed" or last.altered:
                break
            checks = checks[:-1]
        return checks

    def _may_be_flaky_on_base(self, result: CheckResult) -> bool:
        failure = self._failure(result)
        there = {case.id for case in failure.before.tests} if failure.before else set()
        return not there.isdisjoint(failure.new_flaky)

    def _failure(self, result: CheckResult) -> Failure:
        tolerate = self._rules.gate.old_failures == "tolerate"
        return Failure(result, self._before.get(result.name), tolerate)

    def _guard(self, rules_may_change: bool) -> None:
        change, gate = self._change, self._rules.gate
        invoked = [*self._invoked, Invoked(gate.setup, change.base)]
        self.findings += protected.protected(change, invoked, gate.protect, rules_may_change)
        self.findings += protected.broken_rules(change)
        self.findings += protected.reaches_out(change, self._runner.inputs.dependencies)
        self.findings += protected.aware_of_tests(change)

    def _explain_failures(self) -> None:
        special = {SETUP: "setup", **{check.name: "accept" for check in self._accepts}}
        for name, result in self._after.items():
            failure = self._failure(result) if name != SETUP else Failure(result, None, False)
            found = failure.findings()
            self.findings += [f._replace(kind=special.get(name, f.kind)) for f in found]
            if failure.known_flaky:
                self.notes.append(f"{name}: flaky on the base too: {listing(failure.known_flaky)}")
            if failure.old and failure.tolerate:
                self.notes.append(f"{name}: already failed on the base: {listing(failure.old)}")
            if not found:
                self._after[name] = result._replace(status="passed")

    def _replay(self) -> Results:
        """The results of the base's tests on the candidate's code."""
        change = self._change
        tree = change.replayed()
        if tree is change.candidate or not self._checks:
            return self._after
        if not (change.has_something_to_replay or any(r.tests for r in self._before.values())):
            return self._after
        replayed = self._runner.results(tree, self._checks, believe=True)
        message = "with the base's tests and their settings, the candidate's code fails"
        for name, result in replayed.items():
            # A test that passed on a rerun does not show that the behaviour changed.
            found = [f for f in self._failure(result).findings() if f.kind != "flaky"]
            before = self._before.get(name)
            none_ran = before and before.report and not (before.tests or result.tests)
            if found and (not none_ran or change.base_asserts):
                tests = tuple(test for finding in found for test in finding.tests)
                cause = _cause(result, found)
                self.findings.append(
                    Finding("replay", "review", f"{message}: {cause}", name, tests)
                )
        return replayed

    def _compare(self, replayed: Results) -> None:
        is_lock = matcher(LOCK_FILES)
        for name in (check.name for check in self._checks):
            after, before, replay = self._after[name], self._before.get(name), replayed.get(name)
            excused = set(before.altered if before else ())
            if paths := [p for p in after.altered if p not in excused and not is_lock(p)]:
                message = "it rewrote files of the tree, so it tested something else"
                self.findings.append(Finding("altered", "review", message, name, (), tuple(paths)))
            if not after.report:
                continue
            known = _known_tests(before, replay)
            proven = {case.id for case in replay.having("passed", "flaky")} if replay else set()
            found = list(self._comparison.findings(known, after, proven))
            is_clean = not found and all(finding.check != name for finding in self.findings)
            if is_clean and replay and replay is not after:
                found += self._comparison.dodged(known, after, replay)
            self.findings += found
            if before and (files := self._comparison.inline_files(before)):
                self.findings += self._comparison.inline_findings(before)
                but = ", but for #[cfg(test)] modules," if before.report == "cargo" else ""
                self.notes.append(
                    f"{name}: tests inside source files{but} cannot be replayed, "
                    f"and were compared as text: {listing(files)}"
                )
            if not before or (before.problem and before.problem != "no test ran"):
                self.notes.append(f"{name}: the base gave no list of tests to compare with")

    def _try_holdout(self) -> None:
        if not (name := self._rules.gate.holdout) or self._when == "turn" or not self._checks:
            return
        held = self._runner.with_holdout(
            self._change.candidate, self._checks, holdout.folder_of(name)
        )
        found = list(holdout.findings(held, self._after))
        self.findings += found
        self.notes += [] if found else ["the holdout tests passed"]

    def _find_evidence(self, goal: Milestone) -> None:
        for check in self._accepts:
            before = self._before.get(check.name)
            if before and before.status == "failed":
                self.evidence.append(check.name)
        tests = self._newly_passing(self._before)
        if (tree := self._change.reversed()) is not self._change.base:
            on_old_code = self._runner.results(tree, self._checks, believe=True)
            # A new test that passes there too shows nothing. An old one that now fails there does.
            failed = {case.id for found in on_old_code.values() for case in found.having("failed")}
            tests = (tests | failed) & self._newly_passing(on_old_code)
        self.evidence += sorted(tests)
        if not self.evidence and goal.evidence == "test":
            message = "no test and no `accept` command passes now that did not pass on the base"
            self.findings.append(Finding("no-evidence", "review", message))

    def _newly_passing(self, earlier: Results) -> set[str]:
        found: set[str] = set()
        for name, after in self._after.items():
            before = earlier[name].having("passed", "flaky") if name in earlier else []
            old = {case.id for case in self._comparison.successors(before, after.tests).values()}
            found |= {case.id for case in after.having("passed")} - old
        return found

    def _state_limits(self) -> None:
        inputs, candidate = self._runner.inputs, self._change.candidate
        ran = [self._after[c.name] for c in self._checks if c.name in self._after]
        if bare := [result.name for result in ran if not result.report]:
            self.notes.append(
                f"no test report, so it rests on the exit status alone: {listing(bare)}"
            )
        if not self._checks:
            self.notes.append("no check applies to this change at this moment")
        if inputs.dependencies:
            self.notes.append(f"dependencies from the checkout: {listing([*inputs.dependencies])}")
        if not self._runner.confined:
            self.notes.append("the checks ran with no sandbox")
        if not self._has_failed:
            return
        if missing := inputs.left_out("\n".join(r.output for r in ran if r.status == "failed")):
            self.notes.append(
                "ignored files are not in the tree; commit what the checks need, "
                f"or name it in `carry` under [gate]: {listing(missing)}"
            )
        if empty := [
            path
            for path, entry in candidate.entries.items()
            if entry.mode == SUBMODULE
            and not any(os.path.exists(f"{home}/{path}/.git") for home in inputs.user_checkouts)
        ]:
            self.notes.append(f"empty until `git submodule update --init`: {listing(empty)}")


def _known_tests(before: CheckResult | None, replay: CheckResult | None) -> list[Case]:
    """Where the base stopped early or did not load, the replay shows its other tests."""
    known = list(before.tests) if before else []
    if replay and (not before or before.status == "failed"):
        functions = {function_of(case.name) for case in known}
        known += [case for case in replay.tests if function_of(case.name) not in functions]
    return known


def _cause(result: CheckResult, found: Sequence[Finding]) -> str:
    messages = (case.message for case in result.having("failed") if case.message)
    return next(messages, f"{found[0].message}: {result.output[-200:]}").strip()[:250]
