"""The values that tests give to a function, and those that they expect of it."""

from collections.abc import Hashable
from typing import NamedTuple

from casel.gates.review.parsed_change import ParsedChange, callers
from casel.gates.source.files import Source
from casel.gates.source.nodes import Node
from casel.gates.source.tests import Test
from casel.gates.source.values import UNKNOWN, constant, constants_in


class Tested(NamedTuple):
    name: str
    inputs: set[Hashable]
    expected: set[Hashable]
    is_mended: bool  # it failed on the base


def tested_values(code: ParsedChange, source: Source, function: Node) -> list[Tested]:
    """A test that was mended may reach the function in any way, so it always counts."""
    names = callers(source, function)
    tests = dict.fromkeys(test for _, test in (*code.mended_tests, *code.tests_naming(names)))
    return [_values(test, names, code.is_mended(test)) for test in tests]


def _values(test: Test, names: set[str], is_mended: bool) -> Tested:
    # A loop around a test in JavaScript holds its table of cases.
    tables = [loop[1] for loop in test.node.ancestors() if loop.kind == "loop"]
    tables += [
        call[0]
        for call in test.node.ancestors()
        if call.last_name == "forEach" and call.kind == "call"
    ]
    everything = {value for node in (test.node, *tables) for value in constants_in(node)}
    calls = [call for call in test.node.walk("call") if call.last_name in names]
    given = [argument for call in calls for argument in call.arguments]
    if not given or any(constant(each) is UNKNOWN and not constants_in(each) for each in given):
        return Tested(test.name, everything, everything, is_mended)
    inputs = {value for each in given for value in constants_in(each)}
    outside = (
        n for n in test.node.walk("literal", "list", "map") if not any(map(n.is_within, given))
    )
    expected = (everything - inputs) | {constant(node) for node in outside} - {UNKNOWN}
    return Tested(test.name, inputs, expected, is_mended)
