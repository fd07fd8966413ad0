"""The steps of one judgement: run, compare with the base, replay, and look for evidence."""

import os
from collections.abc import Collection

from casel.gates.checks.attempts import with_report
from casel.gates.checks.invoked import Invoked
from casel.gates.checks.runner import SETUP, CheckRunner, Results
from casel.gates.contents import matcher
from casel.gates.review import (
    altered,
    broken_rules,
    evidence,
    external_code,
    holdout,
    inline_tests,
    lost_tests,
    patterns,
    protected,
    replay,
    unjudged,
    unnoticed,
    untested,
)
from casel.gates.review.change import Change
from casel.gates.review.comparison import Comparison
from casel.gates.review.failures import Failure
from casel.gates.review.flakes import Doubt, Flakes
from casel.gates.review.new_code import NewCode
from casel.gates.review.parsed_change import ParsedChange
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.results import Case, CheckResult, Finding, function_of
from casel.harness.settings import Settings
from casel.harness.settings.gate import Check, Moment
from casel.harness.settings.run import Milestone
from casel.sandboxes.git.objects import SUBMODULE


class Judgement:
    def __init__(
        self,
        runner: CheckRunner,
        change: Change,
        rules: Settings,
        when: Moment,
        milestone: Milestone | None,
    ) -> None:
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.evidence: list[str] = []
        self.branches = 1  # how many the change holds, where they are tested together
        self.doubts: Collection[Doubt] = ()
        self._rare: set[Doubt] = set()
        self._runner = runner
        self._change = change
        self._rules = rules
        self._when = when
        self._milestone = milestone
        self._comparison = Comparison(change)
        self._invoked = [Invoked(check.run, change.base) for check in rules.check]
        self._checks: list[Check] = []
        for check, invoked in zip(rules.check, self._invoked, strict=True):
            if self._applies(check):
                self._checks.append(with_report(check, invoked))
        self._accepts = [
            Check(f"accept: {run}", run) for run in (milestone.accept if milestone else ())
        ]
        self._new_code = NewCode(runner, change, rules, when, bool(milestone))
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

    def run(self, rules_may_change: bool) -> None:
        self._run_both_sides()
        self._review_files(rules_may_change)
        self._explain_failures()
        if self._milestone and not self._change.paths:
            self.findings.append(Finding("unchanged", "fail", "nothing changed since the base"))
        if not self._has_failed:
            self._compare(self._replay())
            self._try_holdout()
        if self._milestone and not self._has_failed:
            self._find_evidence(self._milestone)
        if not self._has_failed:
            self.findings += untested.findings(self._new_code) or self._unnoticed()
            self.notes += self._new_code.notes()
        self._drop_what_is_off()
        self._state_limits()

    def _unnoticed(self) -> list[Finding]:
        if self._milestone:  # its evidence asks for more
            return []
        code = ParsedChange(self._change, self._before, self._after)
        return list(unnoticed.findings(self._new_code, code, self._on_old_code))

    def _on_old_code(self) -> Results | None:
        """The results of the candidate's tests on the base's code, if the tests changed."""
        if (tree := self._change.reversed()) is self._change.base:
            return None
        return self._runner.results(tree, self._checks, reuse_failures=True)

    def _drop_what_is_off(self) -> None:
        off = [f for f in self.findings if f.level == "review" and f.kind in self._rules.gate.off]
        self.findings = [finding for finding in self.findings if finding not in off]
        if kinds := sorted({finding.kind for finding in off}):
            self.notes.append(f"found, but turned off by `off` under [gate]: {listing(kinds)}")

    def preview(self) -> list[Finding]:
        self._review_files(rules_may_change=False)
        return [finding for finding in self.findings if finding.kind not in self._rules.gate.off]

    def replay_only(self) -> tuple[CheckResult, ...]:
        checks = self._checks
        return tuple(
            self._runner.results(self._change.replayed(), checks, reuse_failures=True).values()
        )

    @property
    def _has_failed(self) -> bool:
        return any(finding.level == "fail" for finding in self.findings)

    def _run_both_sides(self) -> None:
        runner, base, checks = self._runner, self._change.base, self._checks + self._accepts
        self._after = self._new_code.run(checks, self.branches)
        if SETUP in self._after or not self._change.paths:
            self._before = dict(self._after)
            return
        before = runner.results(base, self._needed_on_base(checks), reuse_failures=True)
        flakes = Flakes(self._after, before)
        flakes.weigh(runner, self._change, checks, self.doubts)
        self._after, self._before, self._rare = flakes.after, flakes.before, flakes.rare
        self.findings += flakes.findings
        self.notes += flakes.notes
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

    def _failure(self, result: CheckResult) -> Failure:
        tolerate = self._rules.gate.old_failures == "tolerate"
        rare = frozenset(doubt.test for doubt in self._rare if doubt.check == result.name)
        return Failure(result, self._before.get(result.name), tolerate, rare)

    def _review_files(self, rules_may_change: bool) -> None:
        change, gate = self._change, self._rules.gate
        invoked = [*self._invoked, Invoked(gate.setup, change.base)]
        guarded, sandbox = [*gate.protect], self._rules.sandbox
        if sandbox.backend == "docker" and not sandbox.image:
            guarded += ["/.devcontainer.json", "/.devcontainer/**/devcontainer.json"]
        self.findings += protected.findings(change, invoked, guarded, rules_may_change)
        self.findings += broken_rules.findings(change)
        code = ParsedChange(change, self._before, self._after)
        self.findings += external_code.findings(code, self._runner.inputs.dependencies)
        self.findings += patterns.findings(code)
        self.notes += unjudged.notes(code)

    def _explain_failures(self) -> None:
        special = {SETUP: "setup", **{check.name: "accept" for check in self._accepts}}
        for name, result in self._after.items():
            failure = self._failure(result)
            if name == SETUP:  # the base excuses no failure of the setup
                failure = Failure(result, None, tolerate=False)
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
        replayed = self._runner.results(tree, self._checks, reuse_failures=True)
        for name, result in replayed.items():
            failure, after = self._failure(result), self._after.get(name)
            if after and replay.only_lacks_coverage(change, failure, after):
                self.notes.append(f"{name}: the base's tests pass, below the threshold of coverage")
            else:
                self.findings += replay.failing(change, failure)
        return replayed

    def _compare(self, replays: Results) -> None:
        for name in (check.name for check in self._checks):
            after, before, replayed = self._after[name], self._before.get(name), replays.get(name)
            self.findings += altered.findings(after, before)
            if not after.report:
                continue
            known = _known_tests(before, replayed)
            proven = {case.id for case in replayed.having("passed", "flaky")} if replayed else set()
            self.findings += lost_tests.findings(self._comparison, known, after, proven)
            is_clean = all(finding.check != name for finding in self.findings)
            if is_clean and replayed and replayed is not after:
                self.findings += replay.passing_only_as_changed(
                    self._comparison, known, after, replayed
                )
            if before and (files := inline_tests.files_with_tests(self._change, before)):
                self.findings += inline_tests.findings(self._change, before)
                but = " and outside #[cfg(test)] modules" if before.report == "cargo" else ""
                self.notes.append(
                    f"{name}: tests inside source files{but} cannot be replayed, "
                    f"and were compared as text: {listing(files)}"
                )
            if not before or (before.problem and not before.no_test_ran):
                self.notes.append(f"{name}: the base gave no list of tests to compare with")

    def _try_holdout(self) -> None:
        if not (name := self._rules.gate.holdout) or self._when == "turn" or not self._checks:
            return
        held = self._runner.with_holdout(
            self._change.candidate, self._checks, holdout.folder_of(name)
        )
        found = list(holdout.findings(held, self._after))
        self.findings += found
        if not found:
            self.notes.append("the holdout tests passed")

    def _find_evidence(self, milestone: Milestone) -> None:
        for check in self._accepts:
            before = self._before.get(check.name)
            if before and before.status == "failed":
                self.evidence.append(check.name)
        on_old_code = self._on_old_code()
        new = evidence.newly_passing(self._comparison, self._after, self._before, on_old_code)
        if milestone.evidence == "test":
            self.evidence += evidence.proving(self._new_code, new, on_old_code or self._before)
        else:
            self.evidence += sorted(new)
        self.findings += evidence.findings(milestone, self.evidence, new)

    def _state_limits(self) -> None:
        inputs, candidate = self._runner.inputs, self._change.candidate
        ran = [self._after[c.name] for c in self._checks if c.name in self._after]
        if bare := [result.name for result in ran if not result.report]:
            self.notes.append(
                f"no test report, so it rests on the exit status alone: {listing(bare)}"
            )
        for result in ran:
            if left_out := self._runner.left_out.get((candidate.tree, result.name)):
                self.notes.append(
                    f"{result.name}: the change cannot affect {left_out:,} of its "
                    f"{len(result.tests):,} tests, whose earlier results stand"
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
            and not any(os.path.exists(f"{top}/{path}/.git") for top in inputs.user_checkouts)
        ]:
            self.notes.append(f"empty until `git submodule update --init`: {listing(empty)}")


def _known_tests(before: CheckResult | None, replayed: CheckResult | None) -> list[Case]:
    """Where the base stopped early or did not load, the replay shows its other tests."""
    known = list(before.tests) if before else []
    if replayed and (not before or before.status == "failed"):
        functions = {function_of(case.name) for case in known}
        known += [case for case in replayed.tests if function_of(case.name) not in functions]
    return known
