"""Assertions that can fail, but that would hold of a new function which does not do its work."""

from collections.abc import Collection

from casel.gates.source.assertions import Assertion, Strength, assertions_in
from casel.gates.source.nodes import Node
from casel.gates.source.values import unwrapped


def of_assertion(assertion: Assertion, new: Collection[str]) -> str:
    """Completes "the test ...". `new` has the names of the new functions."""
    for loop in (node for node in assertion.node.ancestors() if node.kind == "loop"):
        if name := _result_of(loop[1], new):
            return f"asserts only in a loop over the result of `{name}`, which may be empty"
    sides = _equated(assertion)
    for one, other in (sides, sides[::-1]) if len(sides) == 2 else ():
        if name := _result_of(one, new):
            given = [unwrapped(argument).shape for argument in unwrapped(one).arguments]
            if given == [unwrapped(other).shape] and not _keeps_the_value(unwrapped(one)):
                return f"only expects `{name}` to give its input back"
    return ""


def dropped_error(function: Node, new: Collection[str]) -> tuple[int, str] | None:
    """The line at which a test does so, and the reason."""
    for attempt in function.walk("try"):
        called = [call.last_name for call in attempt[0].walk("call") if call.last_name in new]
        catches = [part for part in attempt.children if part.kind == "catch"]
        demands_an_error = any(map(_only_fails, assertions_in(function)))
        is_dropped = any(not catch.body.children for catch in catches)
        if called and is_dropped and not (demands_an_error or assertions_in(attempt[0])):
            return attempt.line, f"passes whether or not `{called[0]}` raises an error"
    return None


def reads_source(function: Node, changed: Collection[str]) -> tuple[int, str] | None:
    for call in function.walk("call"):
        if call.last_name == "getsource" and call.arguments and call[1].last_name in changed:
            return call.line, f"checks the text of `{call[1].last_name}`, not what it does"
    return None


def _only_fails(assertion: Assertion) -> bool:
    node = assertion.node
    return node.kind == "raise" or node.last_name == "fail" or assertion.strength < Strength.ITSELF


def _result_of(node: Node, new: Collection[str]) -> str:
    value = unwrapped(node)
    return value.last_name if value.kind == "call" and value.last_name in new else ""


def _keeps_the_value(call: Node) -> bool:
    name = call.last_name.lower()
    return any(word in name for word in ("clone", "copy", "identity", "echo", "valid", "round"))


def _equated(assertion: Assertion) -> tuple[Node, ...]:
    if len(assertion.operands) == 1 and assertion.operands[0].name == "==":
        return assertion.operands[0].children if assertion.node.kind == "assert" else ()
    verb = assertion.node.dotted.lower()
    return assertion.operands[:2] if "equal" in verb and "not" not in verb else ()
