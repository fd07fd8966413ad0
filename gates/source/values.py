"""What can be known of an expression without running it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import lru_cache
from operator import add, mul, sub, truediv

from casel.gates.source.nodes import Node

UNKNOWN = object()
# Calls that give their one argument, or what they are called on, in another type.
_CONVERSIONS = {
    *("Ok", "Some", "from", "into", "to_string", "to_owned", "to_vec", "resolve", "freeze", "Map"),
    *("Set", "frozenset", "set", "list", "tuple", "dict", "iter", "Decimal", "float", "string"),
    *("approx", "MappingProxyType", "float64", "int64", ""),
}
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": add,
    "-": sub,
    "*": mul,
    "/": truediv,
}
_HOPS = 6


def resolved(node: Node) -> Node:
    """The expression that a name stands for, if it is assigned only once. Else the node itself."""
    for _ in range(_HOPS):
        if node.kind != "name" or not (value := _definition(node)):
            break
        node = value
    return node


def _definition(name: Node) -> Node | None:
    for scope in name.ancestors():
        if scope.kind != "function" and scope.parent:
            continue
        if scope.kind == "function" and name.name in scope.params:
            return None
        if values := _assignments(scope).get(name.name):
            return values[0] if len(values) == 1 else None
    return None


@lru_cache(maxsize=512)
def _assignments(scope: Node) -> dict[str, list[Node | None]]:
    """For each name that is bound in it, its values there and in inner functions."""
    found: dict[str, list[Node | None]] = defaultdict(list)
    own = set(scope.walk("assign", "loop", functions=False))
    for node in scope.walk("assign", "loop", "other"):
        if node.kind == "other":
            if node.name.endswith(("++", "--")) and node.children:
                found[node[0].name].append(None)
        elif node.kind == "assign" and node.name == "=" and node[0].kind == "name":
            found[node[0].name].append(node[1])
        elif node[0].kind in ("name", "list", "other"):
            for target in node[0].walk("name"):
                found[target.name].append(None)
    bound = {name for node in own for name in node[0].names()}
    return {name: values for name, values in found.items() if name in bound}


def unwrapped(node: Node) -> Node:
    """Without names and conversions around it, nor the `nil` error of a result in Go."""
    for _ in range(_HOPS):
        node = resolved(node)
        is_pair = node.kind == "list" and node.name == "tuple" and len(node.children) == 2
        if node.kind == "await" or (is_pair and is_none(node[1])):
            node = node[0]
        elif node.kind != "call" or node.last_name not in _CONVERSIONS or len(node.arguments) > 1:
            break
        elif node.arguments:
            node = node[1]
        elif node[0].kind == "attribute":
            node = node[0][0]
    return node


def constant(node: Node, depth: int = _HOPS) -> Hashable:
    """Its value, or UNKNOWN. A list is a tuple, and a map is a tuple of its pairs."""
    node = unwrapped(node)
    if node.kind == "literal":
        return node.value
    if node.kind in ("binary", "call") and depth:
        return _folded(node, depth - 1)
    if node.kind not in ("list", "map", "pair") or not depth:
        return UNKNOWN
    parts: list[Hashable] = []
    for part in node.children:
        if node.kind == "pair" and part is node[0] and resolved(part).kind == "name":
            parts.append(part.name)  # a struct's field
        elif (value := constant(part, depth - 1)) is UNKNOWN:
            return UNKNOWN
        else:
            parts.append(value)
    return tuple(parts)


def _folded(node: Node, depth: int) -> Hashable:
    """A value that is only spelt in pieces, as `105 / 2` and `"-".join(["a", "b"])` are."""
    if node.kind == "binary" and node.name in _ARITHMETIC:
        one, other = constant(node[0], depth), constant(node[1], depth)
        if isinstance(one, str) and isinstance(other, str) and node.name == "+":
            return one + other
        if isinstance(one, int | float) and isinstance(other, int | float):
            with suppress(ArithmeticError):
                return _ARITHMETIC[node.name](float(one), float(other))
    elif node.last_name == "join" and node[0].kind == "attribute" and len(node.arguments) == 1:
        one, other = constant(node[0][0], depth), constant(node[1], depth)
        separator, parts = (one, other) if isinstance(one, str) else (other, one)
        if isinstance(separator, str) and isinstance(parts, tuple):
            return separator.join(map(str, parts))
    return UNKNOWN


def constants_in(node: Node) -> set[Hashable]:
    """Every value that is written in it or named by it, and all parts of those."""
    found: set[Hashable] = set()
    waiting, seen = [node], {node}
    for top in waiting:
        for inner in top.walk("literal", "list", "map", "name"):
            if inner.kind != "name":
                found.add(constant(inner))
            elif (value := unwrapped(inner)) not in seen and value.kind in (
                "literal",
                "list",
                "map",
            ):
                seen.add(value)
                waiting.append(value)
    return found - {UNKNOWN}


def scalars(value: Hashable) -> Iterator[Hashable]:
    if isinstance(value, tuple):
        for part in value:
            yield from scalars(part)
    else:
        yield value


def is_none(node: Node) -> bool:
    return node.value is None if node.kind == "literal" else node.dotted == "None"


def truth(node: Node) -> bool | None:
    """Whether a condition always or never holds. None if that depends."""
    if node.kind == "unary" and node.name == "not":
        inner = truth(node[0])
        return None if inner is None else not inner
    if node.kind == "binary" and node.name in ("and", "or"):
        sides, decides = [truth(side) for side in node.children], node.name == "or"
        if decides in sides:
            return decides
        return None if None in sides else not decides
    value = resolved(node)
    return bool(value.value) if value.kind == "literal" else None
