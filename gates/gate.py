"""Judge one tree against its base."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from casel.gates import trees
from casel.gates.checks.digests import digest, digest_of_files
from casel.gates.checks.runner import SETUP, CheckRunner
from casel.gates.contents import Contents
from casel.gates.judgement import Judgement
from casel.gates.review import holdout
from casel.gates.review.change import Change
from casel.gates.rules import Rules, rules_for, settings_in
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.results import CheckResult, Finding
from casel.gates.verdicts.verdict import Verdict
from casel.harness.actions import Event, Request
from casel.harness.notify.start import announce
from casel.harness.settings import Settings
from casel.harness.settings.gate import Moment
from casel.harness.settings.run import Milestone
from casel.sandboxes import debug
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository

if TYPE_CHECKING:
    from casel.harness.pipeline import Check, Files
from casel.harness.workspace import Workspace


class Gate:
    def __init__(self, ws: Workspace) -> None:
        self.ws = ws

    def judge(
        self,
        tree: str,
        base: str,
        *,
        when: Moment = "merge",
        rules: Settings | None = None,
        milestone: Milestone | None = None,
        approved: bool = False,
        fresh: bool = False,
        run: str = "",
    ) -> Verdict:
        """Judge `tree` against the commit `base`, by the base's rules unless `rules` are given.

        With a `milestone`, its `accept` commands must pass, something must have changed, and
        there must be evidence. `approved` settles a review, and `fresh` uses no stored result.
        """
        root = self.ws.root
        tree, base = Repository(root).objects.tree_of(tree), trees.commit_of(root, base)
        applied_rules = rules_for(root, tree, base, rules)
        settings = applied_rules.settings
        if when != "turn" and not any(when in check.when for check in settings.check):
            raise UsageError(f'no [[check]] in casel.toml has "{when}" in its `when`')
        runner = CheckRunner(self.ws, settings, base, fresh)
        holdout_digest = ""
        if when != "turn" and settings.gate.holdout:
            holdout_digest = digest_of_files(str(holdout.folder_of(settings.gate.holdout)))
        key = digest(
            runner.key,
            tree,
            base,
            when,
            applied_rules.origin,
            settings.check,
            milestone,
            holdout_digest,
        )
        stored = runner.store.get(key)
        if not fresh and stored and stored["verdict"] != "fail":
            verdict = Verdict.from_json(stored)._replace(cached=True)
        else:
            verdict = self._judge_anew(
                runner, applied_rules, Verdict("fail", tree, base, when, key=key), milestone
            )
            runner.store.put(key, verdict.as_json(), passed=verdict.verdict == "pass")
        if verdict.verdict == "review":
            verdict = self._with_approval(verdict, approved)
        summary = f"{verdict.verdict}: tree {tree[:10]} against {base[:10]}"
        debug.log("gate", "%s, by the %s rules, stored as %s", summary, verdict.rules, key)
        checks = [check.as_brief_json() for check in verdict.checks]
        data = {
            "report": verdict.report(),
            "tree": tree,
            "base": base,
            "when": when,
            "checks": checks,
        }
        self.ws.journal.log(
            Event("gate", summary, verdict.id, status=verdict.verdict, run=run, data=data)
        )
        return verdict

    def _judge_anew(
        self, runner: CheckRunner, rules: Rules, blank: Verdict, milestone: Milestone | None
    ) -> Verdict:
        root, settings = self.ws.root, rules.settings
        base = Contents(root, Repository(root).objects.tree_of(blank.base))
        change = Change(base, Contents(root, blank.tree), settings.gate.tests)
        judgement = Judgement(runner, change, settings, blank.when, milestone)
        # A run's tree may bring in the very rules that the run was started with.
        is_own = rules.origin == "fixed" and settings_in(root, blank.tree) == settings
        judgement.run(rules_may_change=is_own or rules.origin == "candidate")
        findings = judgement.findings
        if rules.origin == "candidate":
            message = "the base has no checks, so the tree was judged by its own casel.toml"
            findings.append(Finding("rules", "review", message, paths=("casel.toml",)))
        dependencies: Literal["none", "checkout", "setup"] = "none"
        if settings.gate.setup:
            dependencies = "setup"
        elif runner.inputs.dependencies:
            dependencies = "checkout"
        return blank._replace(
            verdict=_outcome(findings),
            checks=judgement.results,
            findings=tuple(findings),
            notes=tuple(judgement.notes),
            id=verdict_id(blank.tree, blank.base, findings),
            rules=rules.origin,
            milestone=milestone.id if milestone else "",
            evidence=tuple(judgement.evidence),
            dependencies=dependencies,
            confined=runner.confined,
            cached=not runner.has_run,
        )

    def _with_approval(self, verdict: Verdict, by_flag: bool) -> Verdict:
        journal = self.ws.journal
        request = journal.request(verdict.id)
        if request and request.state == "denied":
            denial = Finding("denied", "fail", "a person turned down the review of this tree")
            return verdict._replace(verdict="fail", findings=(denial, *verdict.findings))
        if request and request.state == "approved":
            return verdict._replace(verdict="pass", approved="person")
        if by_flag:
            return verdict._replace(verdict="pass", approved="flag")
        if verdict.can_be_approved:
            reason = "; ".join(
                f"{finding.message} ({listing([*finding.tests, *finding.paths]) or finding.kind})"
                for finding in verdict.findings
            )
            data = {"tree": verdict.tree, "base": verdict.base, "report": verdict.report()}
            summary = f"review of tree {verdict.tree[:10]}"
            journal.ask(Request(verdict.id, "review", summary, reason, data))
            announce(journal, self.ws.root, verdict.id)
        return verdict


def verdict_id(tree: str, base: str, findings: Sequence[Finding]) -> str:
    """Approvals are stored under it, so it must stay the same from release to release."""
    # A message is left out: it may hold times and addresses.
    parts = [[f.kind, f.level, "", f.check, f.tests, f.paths] for f in findings]
    return digest(tree, base, parts)[:12]


def _outcome(findings: Sequence[Finding]) -> Literal["pass", "fail", "review"]:
    if any(finding.level == "fail" for finding in findings):
        return "fail"
    return "review" if findings else "pass"


def regressions(before: Verdict, after: Verdict) -> list[str]:
    """The tests and checks that passed before, and fail now. A new test that fails is not one."""
    earlier = {check.name: check for check in before.checks}
    if SETUP in earlier:
        return []
    return [
        name
        for check in after.checks
        if check.status == "failed"
        for name in _broken(earlier.get(check.name), check)
    ]


def _broken(before: CheckResult | None, after: CheckResult) -> list[str]:
    if before is None:
        return [SETUP] if after.name == SETUP else []
    passed = {case.id for case in before.having("passed")}
    ran = {case.id for case in after.tests}
    failed = [case.id for case in after.having("failed") if case.id in passed]
    unreached = (after.problem or any(c.is_suite for c in after.having("failed"))) and passed - ran
    unexplained = before.status == "passed" and not after.having("failed", "flaky")
    if not failed and (unreached or unexplained):
        return [after.name]
    return failed


def no_worse(ws: Workspace) -> Check:
    """The pipeline's `check`: a reason not to apply changes that break what works now."""
    rules = rules_for(ws.root, "", "", ws.settings).settings

    def check(old: Files, new: Files) -> str | None:
        now, then = trees.working_tree(ws.root, old), trees.working_tree(ws.root, new)
        if now == then:
            return None
        gate, base = Gate(ws), Repository(ws.root).objects.commit(now, [], "Before")
        after = gate.judge(then, base, when="turn", rules=rules)
        is_worse = any(
            finding.kind in ("failed", "removed", "skipped") for finding in after.findings
        )
        if after.verdict == "fail" and not is_worse:
            is_worse = bool(regressions(gate.judge(now, base, when="turn", rules=rules), after))
        if is_worse:
            return f"it makes the checks worse\n{after.report()}"
        return None

    return check
