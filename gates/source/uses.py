"""What one mention of a variable or a field does with its value."""

import re
from enum import Enum, auto
from itertools import takewhile

from casel.gates.source.nodes import Node
from casel.gates.source.values import is_none

_LOGGER = re.compile(r"(?i)(?:.*\.)?_*(?:s?log|logger|logging|console|tracing)\.\w+!?")
_SETS_UP_A_LOGGER = re.compile(r"(?i)(?:set|add|get|new|basicConfig|dictConfig|child).*|.*Handler")
_ACCUMULATES = {"append", "concat", "get", "len", "max", "min", "Add"}
_ADDS = {"append", "add", "push", "set", "extend", "update", "insert", "setdefault", "unshift"}
_REMOVES = {"clear", "delete", "discard", "pop", "remove"}
_ORDERS = ("<", "<=", ">", ">=")


class Use(Enum):
    READ = auto()
    ASSIGNED = auto()  # `a = 1`
    UPDATED = auto()  # `a += 1`, `a[key] = 1`, `a.append(1)`
    DROPPED = auto()  # `_ = a`
    LOGGED = auto()
    VALIDATED = auto()  # `if not a: raise`, `if a < 0: raise`
    SEARCHED = auto()  # `key in a`


def use_of(mention: Node) -> Use:
    parent = mention.parent or mention
    if parent.kind == "assign" and parent[0] is mention and parent.name == "=":
        return Use.ASSIGNED
    if parent.name in ("void", "Delete") or (parent.kind == "assign" and parent[0].name == "_"):
        return Use.DROPPED
    if _is_updated(mention):
        return Use.UPDATED
    if any(map(is_logging, mention.ancestors())):
        return Use.LOGGED
    if _is_validated(mention):
        return Use.VALIDATED
    if parent.kind == "binary" and parent.name in ("in", "not in") and parent[1] is mention:
        return Use.SEARCHED
    return Use.READ


def is_logging(node: Node) -> bool:
    if node.kind != "call" or not _LOGGER.fullmatch(node.dotted):
        return False
    return not _SETS_UP_A_LOGGER.fullmatch(node.last_name)


def adds_an_item(node: Node) -> bool:
    return node.kind == "call" and node[0].kind == "attribute" and node.last_name in _ADDS


def is_guard(step: Node) -> bool:
    """An `if` that only turns the input down: it raises, or returns an error or nothing."""
    if step.kind != "if" or len(step.children) != 2 or len(step[1].children) != 1:
        return False
    way_out = step[1][0]
    if way_out.kind != "return":
        return way_out.kind == "raise"
    is_nothing = all(is_none(result) or result.value is False for result in way_out.children)
    return is_nothing or any(re.match(r"New$|Err", name) for name in way_out.names())


def _is_updated(mention: Node) -> bool:
    """Also where it is read only to work out its own next value."""
    whole = mention
    while (parent := whole.parent) and parent[0] is whole:
        is_method = parent.kind == "attribute" and parent.name in _ADDS | _REMOVES
        if not (is_method or parent.kind in ("index", "call")):
            break
        whole = parent
    if whole.kind == "call":
        return whole.last_name in _ADDS | _REMOVES and _is_a_statement(whole)
    if whole.parent and whole.parent.name.endswith(("++", "--")):
        return _is_a_statement(whole.parent)
    assign = mention.enclosing("assign")
    if not assign or assign.enclosing("function") is not mention.enclosing("function"):
        return False
    for node in takewhile(lambda node: node is not assign, mention.ancestors()):
        if node.kind == "call" and node.last_name not in _ACCUMULATES:
            return False  # `a = send(a)` acts on the value
    return assign[0].dotted == mention.dotted and _is_a_statement(assign)


def _is_a_statement(node: Node) -> bool:
    return bool(node.parent and node.parent.kind == "block")


def _is_validated(mention: Node) -> bool:
    """A guard asks only that it is there, or that it is positive, and other work follows."""
    test = mention.parent or mention
    if test.kind == "call" and test.dotted == "len" and test.parent:
        test = test.parent
    if test.kind == "binary" and test.name in ("==", *_ORDERS):
        if test[1].kind != "literal" or test[1].value:
            return False
    elif (test.kind, test.name) != ("unary", "not"):
        return False
    while test.parent and (test.parent.kind, test.parent.name) == ("binary", "or"):
        test = test.parent
    guard = test.parent
    if not (guard and guard[0] is test and is_guard(guard)):
        return False
    return any(not is_guard(step) and step.names() for step in guard.later_statements())
