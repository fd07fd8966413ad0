"""The places at which a function can fail a test, and how much each of them checks."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from casel.gates.source.nodes import Node
from casel.gates.source.values import UNKNOWN, constant, is_none, resolved, truth


class Strength(IntEnum):
    ALWAYS_TRUE = 0  # whatever the code gives, as in `x == 1 or True`
    CONSTANT = 1  # it involves no code, as in `assert True`
    ITSELF = 2  # both sides are the same expression
    SHALLOW = 3  # only that there is a result, or what its type is
    REAL = 4


class Assertion(NamedTuple):
    node: Node
    operands: tuple[Node, ...]  # the expressions that it checks
    strength: Strength


# These match names, not source.
ASSERTING_NAME = re.compile(
    r"_*(?:debug_|prop_)?(?:[aA]ssert|[eE]xpect(?!ed)|[vV]erify|[cC]heck(?!out|sum)|should|[mM]ust)"
)
_LIBRARY_CALL = re.compile(
    r"_*(?:debug_|prop_)?(?:[aA]ssert|expect(?!ed)|should).*|raises|warns|deprecated_call|verify"
    r"|(?:not)?(?:[dD]eep)?(?:[sS]trict)?(?:Equal|equal)|(?:doesNot)?(?:throws|Throw|rejects)"
)
_FAILS = ("fail", "panic", "panic!", "unreachable!", "Fail", "FailNow")
_GO_FAILS = ("Error", "Errorf", "Fatal", "Fatalf")
_TAP = ("is", "not", "true", "false", "truthy", "falsy", "ok", "notOk", "same", "like", "match")
_EQUALITY = re.compile(r"(?i).*(?:equals?|_eq!|eql)|toBe|assertIs|is|same|toBeCloseTo")
_COMPARES = ("DeepEqual", "Equal", "isDeepStrictEqual", "isclose", "allclose")
_TRUTH = ("assert", "ok", "assert!", "assertTrue", "True", "true", "toBeTruthy", "truthy")
_SHALLOW = {
    *("assertIsNotNone", "assertIsInstance", "toBeDefined", "toBeInstanceOf", "toBeTypeOf"),
    *("NotNil", "NoError", "IsType", "NotEmpty", "NotPanics", "doesNotThrow", "doesNotReject"),
    *("ifError", "exist", "a", "an", "instanceOf", "instanceof", "isFunction", "unwrap", "expect"),
}
_TYPE_TESTS = ("isinstance", "callable", "hasattr", "isArray", "type", "is_ok", "is_some", "TypeOf")
_NEGATED = {
    "==": "!=",
    "!=": "==",
    "<": ">=",
    ">=": "<",
    ">": "<=",
    "<=": ">",
    "and": "or",
    "or": "and",
}


def assertions_in(function: Node) -> list[Assertion]:
    """Those that it makes itself, or in the functions within it."""
    return list(_assertions(function))


def _assertions(top: Node) -> Iterator[Assertion]:
    for node in top.walk("assert", "raise", "call", "attribute"):
        if node.kind == "assert":
            yield Assertion(node, node.children[:1], strength(node[0]))
        elif node.kind == "raise" or _fails(node):
            yield _conditional_failure(node, top)
        elif _ends_a_chain(node) and _is_assertion(node):
            operands = tuple(_operands(node))
            yield Assertion(node, operands, _strength_of_call(node, operands))


def asks_only_for_truth(assertion: Assertion) -> bool:
    node = assertion.node
    is_bare = node.kind == "assert" or (node.last_name in _TRUTH and "not" not in node.names())
    return is_bare and bool(assertion.operands)


def _fails(node: Node) -> bool:
    if node.kind != "call":
        return False
    is_go = node.last_name in _GO_FAILS and node.first_name not in ("fmt", "errors", "http", "log")
    return node.last_name in _FAILS or (is_go and "." in node.dotted and bool(node.arguments))


def _conditional_failure(node: Node, top: Node) -> Assertion:
    guard = node.enclosing("if")
    if guard and guard.is_within(top) and node.is_within(guard[1]):
        return Assertion(node, (guard[0],), strength(guard[0], holds=False))
    return Assertion(node, (), Strength.REAL)


def _ends_a_chain(node: Node) -> bool:
    parent = node.parent
    return not (parent and parent.kind in ("call", "attribute") and parent[0] is node)


def _is_assertion(node: Node) -> bool:
    parts = node.dotted.split(".")
    if node.kind == "attribute":  # chai's `.to.be.true`. Any other was meant to be called.
        return ("to" in parts and "expect" in parts) or "should" in parts[:-1]
    if parts == ["expect"] or parts[0] == "console":
        return False
    if len(parts) == 2 and (parts[0] == "require" or (parts[0] == "t" and parts[1] in _TAP)):
        return True
    return parts[-1] in ("unwrap", "unwrap_err") or any(map(_LIBRARY_CALL.fullmatch, parts))


def _operands(chain: Node) -> Iterator[Node]:
    if chain.kind in ("call", "attribute"):
        if chain.kind == "attribute" and chain.name in ("should", "unwrap", "unwrap_err"):
            yield chain[0]
        else:
            yield from _operands(chain[0])
        yield from (given for given in chain.arguments if given.dotted != "t")


def _strength_of_call(node: Node, operands: tuple[Node, ...]) -> Strength:
    verb, parts = node.last_name, node.dotted.split(".")
    is_negated = "not" in parts or "not" in verb.lower()
    if verb in _SHALLOW and not (verb == "expect" and not all(o.text for o in operands)):
        # supertest's `.expect("text")` is no `Option::expect`.
        return Strength.REAL if verb == "expect" and "request" in parts else Strength.SHALLOW
    if "not" in parts and verb in ("toBeNull", "toBeUndefined", "toThrow", "undefined", "null"):
        return Strength.SHALLOW
    if verb == "assertTrue" and len(operands) == 2 and type(operands[1].value) in (int, float):
        return Strength.SHALLOW  # the expected value is taken for a message
    if operands and verb in _TRUTH and not is_negated:
        return strength(operands[0])
    if len(operands) > 1 and _EQUALITY.fullmatch(verb):
        return _comparison("!=" if is_negated else "==", operands[0], operands[1])
    if len(operands) > 1 and verb in ("toBeGreaterThanOrEqual", "assertGreaterEqual"):
        return _comparison(">=", operands[0], operands[1])
    return Strength.REAL


def strength(condition: Node, holds: bool = True) -> Strength:
    """Of the demand that `condition` holds, or that it does not."""
    if condition.kind == "unary" and condition.name == "not":
        return strength(condition[0], not holds)
    if truth(condition) == holds:
        return Strength.ALWAYS_TRUE if condition.kind == "binary" else Strength.CONSTANT
    is_lazy = condition.kind == "function" or condition.name == "GeneratorExp"
    if holds and (is_lazy or (condition.kind == "list" and condition.children)):
        return Strength.ALWAYS_TRUE
    if condition.kind == "binary":
        operator = condition.name if holds else _NEGATED.get(condition.name, "")
        if operator in ("and", "or"):
            sides = [strength(side, holds) for side in condition.children]
            return max(sides) if operator == "and" else _either(condition, sides)
        return _comparison(operator, condition[0], condition[1])
    if condition.last_name in _COMPARES and len(condition.arguments) == 2 and holds:
        return _comparison("==", condition[1], condition[2])
    if _is_a_type_test(condition) and holds:
        return Strength.SHALLOW
    if condition.kind == "name" and holds and resolved(condition).kind == "name":
        return Strength.SHALLOW if _is_imported(condition) else Strength.REAL
    return Strength.REAL


def _is_a_type_test(node: Node) -> bool:
    """`type(token)` is one. `token.type` is a value like any other."""
    return node.kind == "call" and node.last_name in _TYPE_TESTS


def _is_imported(name: Node) -> bool:
    root = [name, *name.ancestors()][-1]
    return any(name.name in each.names() for each in root.children if each.kind == "import")


def _either(condition: Node, sides: list[Strength]) -> Strength:
    one, other = condition.children
    if other.name == "not" and other.kind == "unary" and other[0].shape == one.shape:
        return Strength.ALWAYS_TRUE
    same = [child.shape for child in one.children] == [child.shape for child in other.children]
    if same and one.kind == other.kind == "binary" and _NEGATED.get(one.name) == other.name:
        return Strength.ALWAYS_TRUE
    return min(sides)


def _comparison(operator: str, left: Node, right: Node) -> Strength:
    one, other = resolved(left), resolved(right)
    if one.kind == other.kind == "literal":
        return Strength.CONSTANT
    if operator == "==" and one.shape == other.shape:
        if constant(one) is UNKNOWN:
            return Strength.ITSELF if _nothing_between(one, other) else Strength.REAL
        # A list that has a name may have been filled since.
        return Strength.CONSTANT if one is left and other is right else Strength.REAL
    if operator == "==" and other.value is True:
        return strength(left)
    is_size = one.last_name in ("len", "length", "size") and other.kind == "literal"
    if is_size and (operator, other.value) in ((">=", 0), (">", -1)):
        return Strength.CONSTANT
    asks_for_type = any(side.name == "typeof" or _is_a_type_test(side) for side in (one, other))
    if (
        (asks_for_type and operator in ("==", "in"))
        or operator == "instanceof"
        or (operator == "!=" and is_none(other) and not _is_error(left))
        or (operator == "==" and is_none(other) and _is_error(left))
        or (is_size and (operator, other.value) in ((">", 0), ("!=", 0), (">=", 1)))
        or (operator == "in" and constant(other) in ((True, False), (False, True)))
    ):
        return Strength.SHALLOW
    return Strength.REAL


def _is_error(node: Node) -> bool:
    return node.kind == "name" and node.name.lower().endswith("err")


def _nothing_between(one: Node, other: Node) -> bool:
    """`before = f(); act(); assert f() == before` checks that `act` changes nothing."""
    first, last = sorted((one.line, other.line))
    function = one.enclosing("function")
    calls = function.walk("call", "assign") if function else ()
    return not any(first < node.line < last for node in calls)
