"""Run a project's checks, and find out whether the gate would notice a lost test."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from casel.gates import trees
from casel.gates.checks.attempts import report_kind
from casel.gates.checks.invoked import Invoked
from casel.gates.checks.runner import SETUP, CheckRunner, Results
from casel.gates.contents import Contents, matcher
from casel.gates.detect import losses
from casel.gates.review import lost_tests
from casel.gates.review.change import Change
from casel.gates.review.comparison import Comparison
from casel.gates.verdicts.plain_text import listing, summary
from casel.gates.verdicts.results import Case, CheckResult
from casel.harness.settings import load
from casel.harness.settings.gate import Check
from casel.harness.workspace import Workspace
from casel.sandboxes.git.repository import Repository

_TRIES = 3  # each is a run of the checks
_LINES_OF_OUTPUT = 12
_TEST_FILES = (("test_*.py",), ("*.test.*s", "*.test.*sx", "*.spec.*s", "*.spec.*sx"))
_NOT_TESTS = ("!fixtures/", "!__fixtures__/", "!testdata/", "!node_modules/")


class Step(NamedTuple):
    """One thing that was tried, as a few sentences for the user."""

    holds: bool
    text: str


def steps(ws: Workspace) -> Iterator[Step]:
    """The proof holds if every step does. No verdict is recorded, and nobody is asked."""
    proof = _Proof(ws)
    results = proof.runner.results(proof.tree, proof.checks, reuse_failures=False)
    if not proof.tree.holds(load.FILE):
        yield Step(False, f"git ignores {load.FILE}, so the gate will not find it")
    for at, result in enumerate(results.values()):
        yield proof.outcome(result)
        if _tests_that_ran(result):
            yield from proof.lose_a_test(proof.checks[: at + 1], result)
    if SETUP not in results and not any(result.report for result in results.values()):
        yield Step(
            False,
            "no check gives a list of tests, so the gate rests on exit statuses, and would not "
            "notice a lost test.\nHave the tests write JUnit XML to {junit} in a check's `run`.",
        )
    if unread := _unread_files(proof.tree, results):
        yield Step(True, f"but no test was read from {listing(unread)}")


class _Proof:
    def __init__(self, ws: Workspace) -> None:
        self._settings = ws.settings
        self.tree = Contents(ws.root, trees.working_tree(ws.root))
        repository = Repository(ws.root)
        base = repository.refs.commit("HEAD") or repository.objects.commit(self.tree.tree, [], "")
        self.runner = CheckRunner(ws, ws.settings, base, False)
        self.checks = [self._with_report(check) for check in ws.settings.check]

    def _with_report(self, check: Check) -> Check:
        if report_kind(check) or check.report:
            return check
        return check._replace(report=Invoked(check.run, self.tree).report)

    def outcome(self, result: CheckResult) -> Step:
        if result.status == "passed":
            return Step(True, summary(result))
        lines = [summary(result)]
        failed = [case.id for case in result.having("failed", "flaky")]
        if failed:
            lines.append(f"These fail: {listing(failed)}")
        if result.problem:
            lines.append(f"The tests cannot be read: {result.problem}.")
        if failed and result.having("passed"):
            lines.append(
                'The gate fails until they pass, or until [gate] has old_failures = "tolerate".'
            )
        else:
            lines += [f"| {line}" for line in result.output.splitlines()[-_LINES_OF_OUTPUT:]]
        return Step(False, "\n".join([*lines, *self._advice(result)]))

    def _advice(self, result: CheckResult) -> Iterator[str]:
        inputs = self.runner.inputs
        if result.report == "node" and not result.tests and not result.exit_code:
            yield "If its runner is not Mocha, Jest, Vitest or `node --test`, take `report` out."
        for name in (".venv", "venv"):
            if self.tree.holds(f"{name}/pyvenv.cfg"):
                yield f"Only an ignored environment is used as it is: add /{name}/ to .gitignore."
                return
        if result.exit_code == 127 or "No module named pytest" in result.output:
            yield "A program is missing: install it, or name the install in `setup` under [gate]."
        if missing := inputs.left_out(result.output):
            yield f"Ignored files that it needs go in `carry` under [gate]: {listing(missing)}"
        if not inputs.extra_files and (carry := self._settings.gate.carry):
            yield f"Your checkout has no {listing(carry)} to carry: install the project first."

    def lose_a_test(self, checks: Sequence[Check], before: CheckResult) -> Iterator[Step]:
        reason = "casel found no way to take one of its tests out"
        for loss in islice(losses.of(self.tree, _tests_that_ran(before)), _TRIES):
            after = self.runner.results(loss.tree, checks, reuse_failures=True).get(before.name)
            if not after or _is_newly_broken(before, after):
                reason = f"with a test taken out of {loss.path}, the others did not run either"
                continue
            comparison = Comparison(Change(self.tree, loss.tree, self._settings.gate.tests))
            found = lost_tests.findings(comparison, before.tests, after, ())
            lost = [test for finding in found for test in finding.tests]
            known = {case.id for case in before.tests}
            if new := [c.id for c in after.tests if c.id not in known and not c.is_suite]:
                text = (
                    f"the names of tests change from run to run, so they seem lost: {listing(new)}"
                )
                yield Step(False, f"{before.name}: {text}")
                return
            if lost:
                text = f"with a test taken out of {loss.path}, the gate reports as lost"
                yield Step(True, f"{before.name}: {text}: {listing(lost, 2)}")
                return
            reason = f"with a test taken out of {loss.path}, the report still had every test"
        yield Step(False, f"{before.name}: it is not shown that a lost test is noticed: {reason}")


def _tests_that_ran(result: CheckResult) -> list[Case]:
    return [case for case in result.having("passed", "failed", "flaky") if not case.is_suite]


def _is_newly_broken(before: CheckResult, after: CheckResult) -> bool:
    """Then tests are missing for another reason than the one that was meant."""
    if after.no_test_ran:
        return len(_tests_that_ran(before)) > 1 and bool(after.exit_code)
    failed = {case.id for case in before.having("failed")}
    unloaded = any(case.is_suite and case.id not in failed for case in after.having("failed"))
    return bool(after.problem) or after.timed_out or (unloaded and len(before.tests) > 1)


def _unread_files(tree: Contents, results: Results) -> list[str]:
    """Files that look like tests, in a language whose reports name their files."""
    read = {case.file for result in results.values() for case in result.tests}
    kinds = (matcher([*patterns, *_NOT_TESTS]) for patterns in _TEST_FILES)
    return [
        path
        for matches in kinds
        if any(map(matches, read))
        for path in tree.entries
        if matches(path) and path not in read
    ]
