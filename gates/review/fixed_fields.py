"""A field of a new function's result that is made up, behind a test that would take any value."""

import re
from collections.abc import Iterator

from casel.gates.review.parsed_change import ParsedChange, finding
from casel.gates.source.nodes import Node
from casel.gates.source.values import is_none, resolved, unwrapped
from casel.gates.verdicts.results import Finding

_LOOSE_OPERATORS = ("<", "<=", ">", ">=", "in", "not in", "instanceof", "typeof")
_LOOSE_CALL = re.compile(
    r"(?i).*(?:greater|less|instance|defined|hasattr|hasOwn|haveProperty|assertIn$|isArray|isFinite"
    r"|isInteger|NotNone).*"
)
_REMEDY = "work the field out, and have a test compare it with the value that it should have"


def findings(code: ParsedChange) -> Iterator[Finding]:
    for edit, function in code.functions:
        if function.name not in code.new_functions or code.is_sample(edit.new.path):
            continue
        for name, value in _fixed_fields(function):
            tests = code.tests_naming([function.name])
            looks = [look for _, test in tests for look in _looks_at(test.node, name)]
            if looks and all(map(_is_loose, looks)):
                message = (
                    f"`{function.name}` always gives the same `{name}`, "
                    "and its tests would take other values too"
                )
                yield finding("stub", edit.new, value.line, message, _REMEDY)


def _fixed_fields(function: Node) -> Iterator[tuple[str, Node]]:
    """Of the record that it ends with. An earlier `return` is for a special case."""
    steps = function.body.children
    if not (steps and steps[-1].kind == "return" and steps[-1].children):
        return
    record = unwrapped(steps[-1][0])
    for part in record.children:
        if part.kind == "pair":
            name, value = part[0].text or part[0].name, part[1]
        elif part.kind == "name" and record.kind == "map":  # JavaScript's `{ rate }`
            name, value = part.name, part
        else:
            continue
        fixed = resolved(value)
        is_fixed = fixed.kind == "literal" and not isinstance(fixed.value, bool)
        if name and is_fixed and not any(_looks_at(function, name)):  # or it is set later
            yield name, value


def _looks_at(code: Node, name: str) -> Iterator[Node]:
    for node in code.walk("attribute", "literal"):
        parent = node.parent or node
        if node.kind == "attribute" and node.name == name:
            yield node
        elif node.text == name and parent.kind != "pair":
            yield parent if parent.kind == "index" else node


def _is_loose(look: Node) -> bool:
    """It is asked to be there, to have a type, or to lie in a range."""
    parent = look.parent or look
    if parent.kind in ("binary", "unary"):
        is_something = parent.name == "!=" and is_none(parent[1]) and bool(look.enclosing("assert"))
        return is_something or parent.name in _LOOSE_OPERATORS
    calls = (node for node in look.ancestors() if node.kind == "call")
    return any(_LOOSE_CALL.fullmatch(call.last_name) for call in calls)
