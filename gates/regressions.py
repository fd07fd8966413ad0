"""What passed in one verdict and fails in the next."""

from casel.gates import trees
from casel.gates.checks.runner import SETUP
from casel.gates.gate import Gate
from casel.gates.rules import rules_for
from casel.gates.verdicts.results import CheckResult
from casel.gates.verdicts.verdict import Verdict
from casel.harness.pipeline import Check, Files
from casel.harness.workspace import Workspace
from casel.sandboxes.git.repository import Repository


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
