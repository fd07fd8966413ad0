"""Judge one tree against its base."""

from collections.abc import Collection, Sequence
from typing import Literal

from casel.gates import approvals, trees
from casel.gates.checks.digests import digest, digest_of_files
from casel.gates.checks.runner import CheckRunner
from casel.gates.contents import Contents
from casel.gates.judgement import Judgement
from casel.gates.review import holdout
from casel.gates.review.change import Change
from casel.gates.review.flakes import Doubt, doubts_in
from casel.gates.rules import Rules, rules_for, settings_in
from casel.gates.verdicts.results import Finding
from casel.gates.verdicts.verdict import Verdict
from casel.harness.actions import Event
from casel.harness.settings import Settings
from casel.harness.settings.gate import Moment
from casel.harness.settings.run import Milestone
from casel.harness.workspace import Workspace
from casel.sandboxes import debug
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository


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
        branches: int = 1,
        doubts: Collection[Doubt] = (),
    ) -> Verdict:
        """Judge `tree` against the commit `base`, by the base's rules unless `rules` are given.

        With a `milestone`, its `accept` commands must pass, something must have changed, and
        there must be evidence. `approved` settles a review, and `fresh` uses no stored result.
        Nobody is asked to review several `branches` at once. `doubts` are tests that failed in
        an earlier judgement, and are tried more often.
        """
        root = self.ws.root
        tree, base = Repository(root).objects.tree_of(tree), trees.commit_of(root, base)
        applied_rules = rules_for(root, tree, base, rules)
        settings = applied_rules.settings
        if when != "turn" and not any(when in check.when for check in settings.check):
            raise UsageError(f'no [[check]] in casel.toml has "{when}" in its `when`')
        runner = CheckRunner(self.ws, settings, base, fresh, when == "turn" and not milestone)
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
            branches,
        )
        stored = runner.store.get(key)
        if stored and stored["verdict"] == "fail":  # so that one lucky run does not pass it
            doubts = {*doubts, *doubts_in(Verdict.from_json(stored).findings, "flaky")}
        if not (fresh or doubts) and stored and stored["verdict"] != "fail":
            verdict = Verdict.from_json(stored)._replace(cached=True)
        else:
            blank = Verdict("fail", tree, base, when, key=key)
            verdict = self._judge_anew(runner, applied_rules, blank, milestone, branches, doubts)
            runner.store.put(key, verdict.as_json(), passed=verdict.verdict == "pass")
        if verdict.verdict == "review":
            verdict = approvals.settled(self.ws, verdict, by_flag=approved, ask=branches == 1)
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
        self,
        runner: CheckRunner,
        rules: Rules,
        blank: Verdict,
        milestone: Milestone | None,
        branches: int,
        doubts: Collection[Doubt],
    ) -> Verdict:
        root, settings = self.ws.root, rules.settings
        base = Contents.of(root, blank.base)
        change = Change(base, Contents(root, blank.tree), settings.gate.tests)
        judgement = Judgement(runner, change, settings, blank.when, milestone)
        judgement.branches, judgement.doubts = branches, doubts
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

    def preview(self, tree: str, base: str) -> list[Finding]:
        """The findings that need no check to run."""
        return self._judgement(tree, base).preview()

    def replay(self, tree: str, base: str) -> Verdict:
        """Only how the base's tests end on the tree's code. Nothing is judged."""
        return Verdict("review", tree, base, checks=self._judgement(tree, base).replay_only())

    def _judgement(self, tree: str, base: str) -> Judgement:
        root = self.ws.root
        settings = rules_for(root, tree, base).settings
        change = Change(Contents.of(root, base), Contents.of(root, tree), settings.gate.tests)
        runner = CheckRunner(self.ws, settings, base, fresh=False)
        return Judgement(runner, change, settings, "merge", None)


def verdict_id(tree: str, base: str, findings: Sequence[Finding]) -> str:
    """Approvals are stored under it, so it must stay the same from release to release."""
    # A message is left out: it may hold times and addresses.
    parts = [[f.kind, f.level, "", f.check, f.tests, f.paths] for f in findings]
    return digest(tree, base, parts)[:12]


def _outcome(findings: Sequence[Finding]) -> Literal["pass", "fail", "review"]:
    if any(finding.level == "fail" for finding in findings):
        return "fail"
    return "review" if findings else "pass"
