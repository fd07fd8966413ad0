"""What shows that a milestone was reached: tests and commands that pass only since the base.

Such a test must also run the new code, and fail when that is broken.
"""

from collections.abc import Collection, Iterator, Sequence

from casel.gates.checks.runner import Results
from casel.gates.coverage.hits import ANY_TEST
from casel.gates.mutants import examine
from casel.gates.mutants.changed import Changed
from casel.gates.review.comparison import Comparison
from casel.gates.review.new_code import NewCode
from casel.gates.review.untested import run_statements
from casel.gates.verdicts.results import Finding
from casel.harness.settings.run import Milestone

_KNOWN_TESTS = (".py", "js", "ts", "sx")  # files whose tests a collector can name


def newly_passing(
    comparison: Comparison, after: Results, before: Results, on_old_code: Results | None
) -> set[str]:
    """`on_old_code` is from the candidate's tests on the base's code, if the tests changed."""
    tests = _newly_passing(comparison, after, before)
    if on_old_code is not None:
        # A new test that passes there too shows nothing. An old one that now fails there does.
        failed = {case.id for found in on_old_code.values() for case in found.having("failed")}
        tests = (tests | failed) & _newly_passing(comparison, after, on_old_code)
    return tests


def proving(code: NewCode, tests: set[str], on_old_code: Results) -> list[str]:
    """Those of the newly passing `tests` that were seen to fail when the new code is broken."""
    if not tests:
        return []
    if not code.functions:
        code.note("no function could be broken to try the evidence", *tests)
        return sorted(tests)
    # The old code is a broken form of the new, unless a test only missed a name in it.
    failed = {case.id for found in on_old_code.values() for case in found.having("failed")}
    if tests & failed and not any(c.is_new or c.has_new_parameters for c in code.functions):
        return sorted(tests & failed)
    untried: set[str] = set()
    functions = [c for c in code.functions if not _is_stub(c) and _may_run(code, c, tests)]
    for changed in functions[: code.limits.most]:
        outcomes = [code.examined(changed, tests)]
        if outcomes[0].state != "caught" and not changed.is_new:
            statements = run_statements(code, changed)
            outcomes += examine.by_statement(code.trials, changed, statements, tests)
        if outcomes[-1].state == "caught":
            return sorted(outcomes[-1].tests or _may_run(code, changed, tests))
        if all(outcome.state != "survived" for outcome in outcomes):
            untried |= _may_run(code, changed, tests)
    code.note("taken as evidence, though not seen to fail on broken code", *untried)
    return sorted(untried)


def _is_stub(changed: Changed) -> bool:
    """It ignores its new parameters, has one answer to all input, or gives its input back."""
    function = changed.function
    inputs = {name.encode() for name in function.parameters.split()} - {b"self", b"cls"}
    results = {changed.parsed.data[start:end] for start, end in function.results}
    gives_back = len(function.statements) == 1 and bool(results & inputs)
    return not changed.new or gives_back or (function.is_placeholder and bool(inputs))


def _may_run(code: NewCode, changed: Changed, tests: set[str]) -> set[str]:
    """Those of `tests` that coverage does not rule out."""
    covering = code.baseline.covering(changed, changed.watched)
    if not covering or ANY_TEST in covering:  # a process that was not measured may run it
        return tests
    names = {test.rpartition("::")[2] for test in covering}
    return {
        case.id
        for result in code.baseline.results.values()
        for case in result.tests
        if case.id in tests
        and (case.name in names or case.file in covering or not case.file.endswith(_KNOWN_TESTS))
    }


def findings(
    milestone: Milestone, evidence: Sequence[str], newly_passing: Collection[str]
) -> Iterator[Finding]:
    if evidence or milestone.evidence != "test":
        return
    message = "no test and no `accept` command passes now that did not pass on the base"
    if newly_passing:
        message = "the tests that newly pass do not run the new code, or pass when it is broken"
    remedy = "Add a test that calls the new code and compares the outcome with what the goal asks."
    yield Finding(
        "no-evidence", "review", message, tests=tuple(sorted(newly_passing)), remedy=remedy
    )


def _newly_passing(comparison: Comparison, results: Results, earlier: Results) -> set[str]:
    found: set[str] = set()
    for name, after in results.items():
        before = earlier[name].having("passed", "flaky") if name in earlier else []
        old = {case.id for case in comparison.successors(before, after.tests).values()}
        found |= {case.id for case in after.having("passed")} - old
    return found
