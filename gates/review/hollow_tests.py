"""A new or edited test that could not fail if the code were wrong."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from casel.gates.review import blind_spots
from casel.gates.review.never_run import turned_off
from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.source.assertions import (
    ASSERTING_NAME,
    Assertion,
    Strength,
    asks_only_for_truth,
    assertions_in,
)
from casel.gates.source.files import Source
from casel.gates.source.nodes import Node
from casel.gates.source.reach import Obstacle, obstacle
from casel.gates.source.tests import Test, testing_params, tests_in
from casel.gates.source.values import unwrapped
from casel.gates.verdicts.results import Finding

_WEAK = {
    Strength.ALWAYS_TRUE: "has an assertion that is true whatever the code does",
    Strength.CONSTANT: "asserts only what is true whatever the code does",
    Strength.ITSELF: "only compares a result with itself",
    Strength.SHALLOW: "checks only that there is a result, or its type",
}
# Never meant, so one of them counts even beside sound assertions.
_PLAIN_FAULTS = (Obstacle.RETURNED, Obstacle.CAUGHT)
_ONLY_RUNS = re.compile(
    r"(?i)raise|throw|crash|panic|error|fail|smoke|compile|import|hang|race|leak|warn"
)
_REMEDY = "call the code, and assert on the value that it should give, in a way that can fail"


class _Fault(NamedTuple):
    line: int
    reason: str
    is_plain: bool  # else it may be meant, as in a test that only looks for a crash


def findings(code: ParsedChange) -> Iterator[Finding]:
    for edit, test in code.changed_tests:
        fault = _fault(code, edit.new, test)
        if fault and not turned_off(edit.new, test) and _matters(code, edit, test, fault):
            message = f"the test `{test.name}` {fault.reason}"
            yield finding("hollow-test", edit.new, fault.line, message, _REMEDY)


def _matters(code: ParsedChange, edit: Edit, test: Test, fault: _Fault) -> bool:
    if earlier := [old for old in tests_in(edit.old) if old.name == test.name]:
        if any(_fault(code, edit.old, old) for old in earlier):
            return False
        if sum(new.name == test.name for new in tests_in(edit.new)) <= len(earlier):
            return True  # it was sound on the base
    if fault.is_plain:
        return True
    if subjects := code.new_functions & test.node.names():
        return any(not _is_tested_well(code, name) for name in subjects)
    asserts = assertions_in(test.node)
    if asserts and all(_only_looks_up(code, each) for each in asserts):
        return True
    if _ONLY_RUNS.search(test.name + edit.new.comments_in(test.node)):
        return False
    if not code.functions:
        return not asserts
    if fault.reason != _WEAK[Strength.SHALLOW] or "recover" in test.node.names():
        return False
    # The product changed, and no test that came with that, or turned green, checks a value.
    others = ((e.new, each) for e, each in code.changed_tests)
    return all(_fault(code, source, each) for source, each in (*others, *code.mended_tests))


def _only_looks_up(code: ParsedChange, assertion: Assertion) -> bool:
    """`hasattr(lib, "new")`, for a name that the change defines and no test uses."""
    names = {n for each in assertion.operands if each.dotted == "hasattr" for n in each.strings()}
    top = (node for edit in code.product for node in edit.new.root.children if edit.touches(node))
    defined = {node[0].name if node.kind == "assign" else node.name for node in top}
    return bool(names & defined) and not any(code.tests_naming(names))


def _is_tested_well(code: ParsedChange, name: str) -> bool:
    tests = code.tests_naming([name])
    return any(test.function and not _fault(code, file, test) for file, test in tests)


def _fault(code: ParsedChange, source: Source, test: Test) -> _Fault | None:
    function, line = test.function, test.node.line
    if not function or any(mark.last_name == "should_panic" for mark in function.decorators):
        return None
    if place := blind_spots.reads_source(function, [f.name for _, f in code.functions]):
        return _Fault(*place, True)
    sound, faults = False, []
    for assertion in assertions_in(function.body):
        node, strength = assertion.node, assertion.strength
        if asks_only_for_truth(assertion) and _gives_a_value(code, assertion.operands[0]):
            strength = min(strength, Strength.SHALLOW)
        if found := obstacle(node, function):
            reason = f"has an assertion that {found.value}"
            if found in _PLAIN_FAULTS and node.kind != "raise" and node.last_name != "fail":
                return _Fault(node.line, reason, True)
            faults.append(_Fault(node.line, reason, found != Obstacle.OPTIONAL))
        elif strength == Strength.ALWAYS_TRUE:
            return _Fault(node.line, _WEAK[strength], True)
        elif strength in _WEAK:
            faults.append(_Fault(node.line, _WEAK[strength], strength == Strength.CONSTANT))
        elif reason := blind_spots.of_assertion(assertion, code.new_functions):
            faults.append(_Fault(node.line, reason, False))
        else:
            sound = True
    if sound and (place := blind_spots.dropped_error(function, code.new_functions)):
        return _Fault(*place, False)
    if sound or _delegates(code, source, function):
        return None
    if faults:  # the one that checks most
        return min(faults, key=lambda fault: (fault.is_plain, fault.reason in _WEAK.values()))
    # In Rust, that a test compiles may be all that it is for.
    runs_code = source.language == "rust" or any(function.body.walk("call", "import"))
    return _Fault(line, "asserts nothing", not (runs_code and function.body.children))


def _gives_a_value(code: ParsedChange, operand: Node) -> bool:
    """It calls a new function that plainly returns more than yes or no."""
    call = unwrapped(operand)
    if call.kind != "call" or call.last_name not in code.new_functions:
        return False
    functions = (f for _, f in code.functions if f.name == call.last_name)
    returns = (each for f in functions for each in f.walk("return", functions=False))
    results = [unwrapped(each[0]) for each in returns if each.children]
    return bool(results) and all(
        result.kind in ("list", "map", "index") or result.name in ("+", "-", "*", "/")
        for result in results
    )


def _delegates(code: ParsedChange, source: Source, function: Node, depth: int = 3) -> bool:
    """Whether it hands the checking to a helper. One that cannot be read is taken to check."""
    given, testing = set(function.params), testing_params(function)
    for call in function.body.walk("call"):
        name = call.last_name
        if name in code.new_functions or obstacle(call, function) or call.first_name == "console":
            continue
        helpers = [f for f in source.functions.get(name, ()) if not f.is_within(function)]
        if not helpers and any(a.kind == "name" and a.name in testing for a in call.arguments):
            return True
        if source.is_script and _reports_through_a_callback(call, given):
            return True
        if helpers:
            for helper in helpers:
                if any(each.strength == Strength.REAL for each in assertions_in(helper.body)):
                    return True
                if depth and _delegates(code, source, helper, depth - 1):
                    return True
        elif _is_a_helper_elsewhere(source, call, given):
            return True
    return False


def _reports_through_a_callback(call: Node, given: set[str]) -> bool:
    is_passed = any(each.kind == "name" and each.name in given for each in call.arguments)
    return is_passed or (call.dotted in given and bool(call.arguments))


def _is_a_helper_elsewhere(source: Source, call: Node, given: set[str]) -> bool:
    if any(
        each.node.line <= call.line and call.is_within(each.node)
        for each in assertions_in(_statement(call))
    ):
        return False
    if ASSERTING_NAME.match(call.last_name) and call.dotted != "expect":
        return True
    if call.last_name.endswith("!"):
        return call.last_name not in ("println!", "eprintln!", "format!", "dbg!", "todo!")
    module = source.imported.get(call.first_name, "")
    is_support = re.search(
        r"(?i)helper|support|conftest|(?<![:a-z])test(?:ing|s|_?util)|^\.$", module
    )
    is_inherited = call[0].kind == "attribute" and call[0][0].name in ("self", "this")
    is_fixture = source.language == "python" and call.dotted in given
    return bool(is_support and source.language != "go") or is_inherited or is_fixture


def _statement(node: Node) -> Node:
    return next(n for n in (node, *node.ancestors()) if n.parent and n.parent.kind == "block")
