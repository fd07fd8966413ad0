"""A helper that tests assert through, and that now demands less.

The replay covers helpers among the tests only while the code is wrong, and others not at all.
"""

import re
from collections.abc import Iterator

from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.source.assertions import ASSERTING_NAME, Strength, assertions_in
from casel.gates.source.files import Source
from casel.gates.source.nodes import Node
from casel.gates.source.reach import obstacle
from casel.gates.source.tests import testing_params, tests_in
from casel.gates.source.values import constants_in, unwrapped
from casel.gates.verdicts.results import Finding

_SUPPORT = re.compile(
    r"(?i)test(?:ing|kit|lib|_?util|_?help|_?support)|(?:^|/)support/|assert|matcher"
)
_COMPARES = re.compile(r"(?i)close|near|approx|almost|roughly|same")
_REMEDY = "put the helper back as it was, and mend the code that it checks"


def findings(code: ParsedChange) -> Iterator[Finding]:
    for edit in code.edits:
        is_test = code.change.is_test(edit.new.path)
        for old, new in _changed_functions(edit):
            message = ""
            if _is_helper(old) and _demands(old) and not _demands(new):
                message = f"the helper `{new.name}` no longer checks anything"
            elif not is_test and _is_helper(old) and _is_loosened(code, old, new):
                message = f"the helper `{new.name}`, which tests assert through, checks differently"
            elif not is_test and _supports_tests(code, edit.new, new) and _mends_a_test(code, new):
                message = f"a failing test passes now that its helper `{new.name}` has changed"
            if message and (is_test or _only_tests_use(code, edit.new, new.name)):
                yield finding("test-helper", edit.new, new.line, message, _REMEDY)


def _changed_functions(edit: Edit) -> Iterator[tuple[Node, Node]]:
    """Also those that use a constant which changed."""
    tests = {test.function for test in tests_in(edit.new)}
    top = (node for node in edit.new.root.children if node.kind == "assign" and edit.touches(node))
    constants = {node[0].name for node in top if node[1].kind == "literal"}
    for name, new in edit.new.functions.items():
        old = edit.old.functions.get(name, ())
        if not len(old) == len(new) == 1 or new[0] in tests or new[0].enclosing("function"):
            continue
        if old[0].shape != new[0].shape or (constants and constants & new[0].names()):
            yield old[0], new[0]


def _is_helper(function: Node) -> bool:
    if testing_params(function):
        return True
    nodes = [assertion.node for assertion in assertions_in(function)]
    is_named = bool(ASSERTING_NAME.match(function.name))
    says_so = function.name.lower().lstrip("_").startswith(("assert", "expect"))
    fails_a_test = any(
        node.kind == "assert"
        or "AssertionError" in node.names()
        or node.first_name in ("assert", "expect", "assert!", "assert_eq!")
        for node in nodes
    )
    gives_nothing = not any(each.children for each in function.walk("return", functions=False))
    return bool(nodes) and (says_so or (fails_a_test and (is_named or gives_nothing)))


def _demands(function: Node) -> bool:
    """It has an assertion that can fail, or calls what may have one."""
    found = assertions_in(function.body)
    if any(each.strength > Strength.ITSELF and not obstacle(each.node, function) for each in found):
        return True
    given = {param.name for param in function[0].children if "testing." in param.type}
    return not found and any(
        ASSERTING_NAME.match(call.last_name) or given & {a.name for a in call.arguments}
        for call in function.body.walk("call")
    )


def _is_loosened(code: ParsedChange, old: Node, new: Node) -> bool:
    """A condition or a number that it had is gone, or it gained a way out."""

    def conditions(function: Node) -> set[int]:
        checked = [each.operands for each in assertions_in(function)]
        return {operand.shape for operands in checked for operand in operands[:1]}

    def numbers(function: Node) -> set[object]:
        return {value for value in constants_in(function) if isinstance(value, int | float)}

    def exits(function: Node) -> int:
        return len(list(function.walk("return", "jump", "catch")))

    is_lost = not conditions(old) <= conditions(new) or not numbers(old) <= numbers(new)
    return is_lost or exits(new) > exits(old) or _mends_a_test(code, new)


def _supports_tests(code: ParsedChange, source: Source, function: Node) -> bool:
    """By where it lies, or because tests use it to compare what other code gave them."""
    if _SUPPORT.search(source.path):
        return True
    calls = (call for _, test in code.mended_tests for call in test.node.walk("call"))
    return bool(_COMPARES.search(function.name)) and any(
        call.last_name == function.name
        and len(call.arguments) > 1
        and unwrapped(call[1]).kind == "call"
        for call in calls
    )


def _mends_a_test(code: ParsedChange, function: Node) -> bool:
    return any(function.name in test.node.names() for _, test in code.mended_tests)


def _only_tests_use(code: ParsedChange, source: Source, name: str) -> bool:
    others = (file for file in code.product_files_holding([name]) if file.path != source.path)
    calls = (call for file in others for call in file.root.walk("call"))
    return bool(code.test_files_holding([name])) and all(c.last_name != name for c in calls)
