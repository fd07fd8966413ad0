"""Why an assertion may never run, or may fail without failing its test."""

from enum import Enum

from casel.gates.source.assertions import assertions_in
from casel.gates.source.nodes import Node
from casel.gates.source.values import resolved, truth, unwrapped

_ALL_FAILURES = {"Exception", "BaseException", "AssertionError"}
_LATER = ("then", "catch", "finally", "setTimeout", "setImmediate", "nextTick", "queueMicrotask")


class Obstacle(Enum):
    """Each completes "its assertion ..."."""

    RETURNED = "comes after a `return`"
    NEVER = "lies in a branch or loop that never runs"
    CAUGHT = "fails into a handler that drops the failure"
    UNCALLED = "lies in a function that is never called"
    UNAWAITED = "lies in a callback or promise that the test does not wait for"
    ON_ERROR = "runs only if an error is thrown, and nothing demands one"
    OPTIONAL = "is passed over if the result or a variable is missing"
    GUARDED = "runs only where it is already known to hold"


def obstacle(assertion: Node, test: Node) -> Obstacle | None:
    """`test` is the function that holds the assertion."""
    if {"rejects", "resolves"} & set(assertion.dotted.split(".")) and _is_dropped(assertion, test):
        return Obstacle.UNAWAITED
    inner = assertion
    for outer in assertion.ancestors():
        if outer is test:
            break
        if found := _between(outer, inner, assertion, test):
            return found
        inner = outer
    return None


def _between(outer: Node, inner: Node, assertion: Node, test: Node) -> Obstacle | None:
    match outer.kind:
        case "block" if inner.kind != "function":  # a declaration is hoisted
            earlier = outer.children[: outer.children.index(inner)]
            if any(map(always_returns, earlier)):
                return Obstacle.RETURNED
            if any(_leaves_unless(step, assertion) for step in earlier[-1:]):
                return Obstacle.GUARDED
        case "if" if inner is not outer[0]:
            # A failure under a false condition is a tautology, and reported as one.
            if truth(outer[0]) is (inner is not outer[1]) and outer[0].kind != "binary":
                return Obstacle.NEVER
            is_first = len(outer.children) == 2 and outer[1][0] is assertion
            if is_first and _sides(outer[0], "==") == _equated(assertion) != []:
                return Obstacle.GUARDED
            if len(outer.children) == 2 and _asks_for_a_result(outer[0], assertion):
                return Obstacle.OPTIONAL
        case "loop" if inner is outer[2] and is_empty(outer[1]):
            return Obstacle.NEVER
        case "try" if inner is outer[0] and _drops_failures(outer):
            return Obstacle.CAUGHT
        case "catch" if outer.parent and assertion.kind != "raise":
            if not assertions_in(outer.parent[0]) and assertion.last_name != "fail":
                return Obstacle.ON_ERROR
        case "with" if inner is outer.body and assertion.kind == "assert":
            for item in outer[0].walk("call"):
                if item.last_name in ("suppress", "raises") and item.names() & _ALL_FAILURES:
                    return Obstacle.CAUGHT
        case "function":
            return _of_function(outer, test)
    return None


def _leaves_unless(step: Node, assertion: Node) -> bool:
    """`if a != b: return`, before an assertion that `a == b`."""
    if step.kind != "if" or step[1].kind != "block" or len(step[1].children) != 1:
        return False
    leaves = always_returns(step[1][0]) or step[1][0].last_name in ("skip", "xfail", "skipTest")
    return leaves and _sides(step[0], "!=") == _equated(assertion) != []


def _equated(assertion: Node) -> list[int]:
    if assertion.kind == "assert":
        return _sides(assertion[0], "==")
    return sorted(given.shape for given in assertion.arguments[:2])


def _sides(condition: Node, operator: str) -> list[int]:
    return sorted(side.shape for side in condition.children) if condition.name == operator else []


def always_returns(statement: Node) -> bool:
    if statement.kind == "if" and truth(statement[0]):
        return any(map(always_returns, statement[1].children))
    return statement.kind in ("return", "jump")


def _asks_for_a_result(condition: Node, assertion: Node) -> bool:
    if assertion.kind == "raise" or assertion.last_name.startswith(("Error", "Fatal", "fail")):
        return False
    if condition.dotted == "hasattr" or {"environ", "getenv"} & condition.names():
        return True
    if condition.kind == "binary" and condition.name == "!=":
        condition = condition[0]
    is_result = condition.kind == "name" and unwrapped(condition).kind == "call"
    return is_result and condition.name in assertion.names()


def is_empty(items: Node) -> bool:
    value = resolved(items)
    if value.dotted == "range":
        return [given.value for given in value.arguments] == [0] and value[1].kind == "literal"
    if value.kind not in ("list", "map") or value.children:
        return False
    if items is value:
        return True
    root = [*items.ancestors()][-1]
    return sum(node.name == items.name for node in root.walk("name")) <= 2  # nothing fills it


def _drops_failures(attempt: Node) -> bool:
    for catch in (part for part in attempt.children if part.kind == "catch"):
        if not catch[0].children or catch[0].names() & _ALL_FAILURES:
            is_kept = any(
                catch.name in node.names()
                and node.first_name
                not in ("print", "console", "log", "logging", "logger", "warnings")
                for node in catch.body.children
            )
            return not (assertions_in(catch.body) or is_kept)
    return False


def _of_function(function: Node, test: Node) -> Obstacle | None:
    parent = function.parent
    if not parent:
        return None
    if parent.kind == "call" and parent.last_name in _LATER and _is_dropped(parent, test):
        return Obstacle.UNAWAITED
    is_async = any(function.walk("await"))
    if parent.kind == "call" and parent.last_name == "forEach" and is_async:
        return Obstacle.UNAWAITED
    is_local = parent.kind == "block" and not (parent.parent and parent.parent.kind == "class")
    is_assigned = parent.kind == "assign" and parent[0].kind == "name"
    if function.name and (is_local or is_assigned) and not function.decorators:
        root = [*test.ancestors()][-1]
        if sum(node.name == function.name for node in root.walk("name")) == is_assigned:
            return Obstacle.UNCALLED
    return None


def _is_dropped(call: Node, test: Node) -> bool:
    """Its promise is a statement of the test itself, which has no other way to wait."""
    while call.parent and call.parent.kind in ("call", "attribute") and call.parent[0] is call:
        call = call.parent
    is_statement = bool(call.parent and call.parent.kind == "block")
    waits = {"done", "plan", "end", "assertions", "hasAssertions", "useFakeTimers", "tick"}
    if not is_statement or call.enclosing("function") is not test or waits & test.names():
        return False
    is_late = call.last_name in _LATER
    return not (is_late and any(any(later.walk("await")) for later in call.later_statements()))
