"""The tests that a source file declares."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from casel.gates.source.files import Source
from casel.gates.source.nodes import Node

_SCRIPT_TESTS = ("test", "it", "specify", "xit", "xtest", "fit")
_MODIFIERS = {
    *("skip", "only", "todo", "each", "for", "concurrent", "serial", "sequential", "failing"),
    *("fails", "fixme", "skipIf", "runIf"),
}
_TEST_MARKS = ("test", "rstest", "test_case", "Test", "ParameterizedTest")


class Test(NamedTuple):
    name: str  # its function's, or its title
    node: Node  # all of it, with decorators and tables of cases
    function: Node | None  # None where only a title was given


@lru_cache(maxsize=256)
def tests_in(source: Source) -> tuple[Test, ...]:
    if source.is_script:
        return tuple(_script_tests(source.root))
    functions = source.root.walk("function")
    return tuple(Test(f.name, f, f) for f in functions if _is_test(f, source.language or ""))


def _script_tests(root: Node) -> Iterator[Test]:
    for call in root.walk("call"):
        first, *rest = call.dotted.removeprefix("Deno.").removeprefix("t.").split(".")
        if first not in _SCRIPT_TESTS or not _MODIFIERS.issuperset(rest) or not call.arguments:
            continue
        function = next((part for part in call.arguments if part.kind == "function"), None)
        is_bare_title = call[1].text and len(call.arguments) == 1 and "each" not in rest
        if function or is_bare_title:
            yield Test(call[1].text, call, function)


def _is_test(function: Node, language: str) -> bool:
    marks = [mark.last_name for mark in function.decorators]
    if language == "python":
        is_nested = bool(function.enclosing("function"))
        return function.name.startswith("test") and not is_nested and "fixture" not in marks
    if language == "go":
        is_named = function.name.startswith("Test") and not function.name[4:5].islower()
        return is_named and bool(testing_params(function)) and not function.value
    return any(mark in _TEST_MARKS for mark in marks)


def testing_params(function: Node) -> set[str]:
    """Those by which a function of Go can fail a test."""
    return {p.name for p in function[0].children if p.type.endswith(("testing.T", "testing.TB"))}


def bodies(source: Source) -> dict[str, list[Node]]:
    """Each function, by its name or by its test's title."""
    found = defaultdict(list, {name: [*each] for name, each in source.functions.items()})
    for test in tests_in(source) if source.is_script else ():
        if test.function:
            found[test.name].append(test.function)
    return dict(found)


def is_rust_test_code(node: Node) -> bool:
    """It is, or lies in, an item with `#[test]` or `#[cfg(test)]`."""
    for item in (node, *node.ancestors()):
        marks = item.children[1:] if item.name == "attributed" else item.decorators
        for mark in marks:
            is_cfg = mark.dotted == "cfg" and "not" not in mark.names()
            if mark.dotted in _TEST_MARKS or (is_cfg and "test" in mark.names()):
                return True
    return False
