"""Statements that were added to old functions, with new tests that pass without them."""

from collections.abc import Callable, Iterator, Mapping

from casel.gates.checks.runner import Results
from casel.gates.review.new_code import NewCode
from casel.gates.review.parsed_change import ParsedChange, callers
from casel.gates.source.tests import tests_in
from casel.gates.verdicts.results import CheckResult, Finding


def findings(
    code: NewCode, parsed: ParsedChange, on_old_code: Callable[[], Results | None]
) -> Iterator[Finding]:
    """`on_old_code` runs the candidate's tests on the base's code.

    A refactoring should pass there. It is told by new functions, no growth, or edited tests.
    """
    if "survived" in code.off or parsed.mended or parsed.new_functions:
        return
    grown = [changed for changed in code.edited if changed.size and changed.growth > 0]
    if not grown or sum(changed.growth for changed in code.edited) <= 0:
        return
    tests = parsed.changed_tests
    if any(test.name == old.name for edit, test in tests for old in tests_in(edit.old)):
        return
    for changed in grown:
        source = code.change.candidate.source(changed.path)
        functions = source.functions.get(changed.function.name, ())
        names = {name for function in functions for name in callers(source, function)}
        if not any(names & test.node.names() for _, test in tests):
            continue
        if _all_pass(parsed.after, on_old_code() or {}):
            message = f"the new tests also pass without what was added to {changed.title}"
            remedy = "Add a test that fails on the base's code, and passes with this change."
            line = changed.new[0].line
            yield Finding(
                "survived", "review", message, paths=(changed.path,), line=line, remedy=remedy
            )
        return


def _all_pass(after: Mapping[str, CheckResult], on_old_code: Results) -> bool:
    """Each check that passes now, and each of its tests."""
    for name, old in on_old_code.items():
        passed = {case.id for case in old.having("passed")}
        if name not in after or old.status != "passed":
            return False
        if any(case.id not in passed for case in after[name].having("passed")):
            return False
    return bool(on_old_code)
