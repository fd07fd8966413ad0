"""A test that checks a mock or a copy in the place of the code that it is for."""

from collections.abc import Iterator

from casel.gates.review.parsed_change import ParsedChange, finding
from casel.gates.source.assertions import assertions_in
from casel.gates.source.files import Source
from casel.gates.source.nodes import Node
from casel.gates.source.tests import Test, is_rust_test_code
from casel.gates.source.values import resolved
from casel.gates.verdicts.results import Finding

_PATCHES = ("patch", "object", "setattr", "stub", "replace", "replaceProperty")
_SPIES = ("spyOn", "method")  # these keep the real function, unless told otherwise
_HOOKS = ("setUp", "setup_method", "before", "beforeEach", "beforeAll")
_MOCKS = {"Mock", "MagicMock", "AsyncMock", "fn", "stub"}
_REMEDY = "call the real function, and mock only what it depends on"


def findings(code: ParsedChange) -> Iterator[Finding]:
    changed = {function.name for _, function in code.functions}
    for edit, test in code.changed_tests:
        source, checked = edit.new, list(_checked_calls(test))
        called = {call.last_name for call in checked}
        for node, name in _replaced(source, test):
            is_only = called - {"len", "str", "list"} == {name}
            if (
                name in called
                and (name in changed or is_only)
                and not _calls_more(test, name, changed)
            ):
                message = (
                    f"the test `{test.name}` replaces `{name}`, and then checks the replacement"
                )
                yield finding("mocked", source, node.line, message, _REMEDY)
                break
        else:
            for call in checked:
                if copy := _own_copy(code, source, call):
                    what = f"its own `{call.last_name}`, not the product's"
                    message = f"the test `{test.name}` checks {what}"
                    yield finding("mocked", source, copy.line, message, "import the product's")
                    break


def _checked_calls(test: Test) -> Iterator[Node]:
    """The calls whose results it asserts on."""
    for assertion in assertions_in(test.node):
        for operand in assertion.operands:
            for part in operand.walk("call", "name", functions=False):
                value = resolved(part)
                value = value[0] if value.kind == "await" else value
                if value.kind == "call" and value.last_name not in (*_MOCKS, *_PATCHES, *_SPIES):
                    yield value


def _calls_more(test: Test, name: str, changed: set[str]) -> bool:
    return any(call.last_name in changed - {name} for call in test.node.walk("call"))


def _replaced(source: Source, test: Test) -> Iterator[tuple[Node, str]]:
    for node in (n for top in (test.node, *_set_ups(test)) for n in top.walk("call", "assign")):
        if node.kind == "assign":
            is_own = node[0].first_name in source.imported or (
                source.language == "go" and node.name == "="
            )
            is_fake = node[1].kind == "function" or not _MOCKS.isdisjoint(node[1].dotted.split("."))
            if is_own and is_fake and node[0].kind == "attribute":
                yield node, node[0].last_name
        elif _patches(node) and (names := [a.text for a in node.arguments[:2] if a.text]):
            yield node, names[0].rpartition(".")[2]
    for call in source.root.children if source.is_script else ():
        if call.dotted in ("vi.mock", "jest.mock", "mock.module") and call.arguments:
            kept = {"importActual", "requireActual", "importOriginal"} & call.names()
            names = [name for name, module in source.imported.items() if module == call[1].text]
            if call[1].text.startswith("."):
                yield from ((call, name) for name in names if not kept or name in call.strings())


def _set_ups(test: Test) -> Iterator[Node]:
    """The fixtures and hooks of its file that run before it."""
    asked = test.function.params if test.function else []
    for group in test.node.ancestors():
        for node in group.children if group.kind == "block" else ():
            marks = [mark for mark in node.decorators if mark.last_name == "fixture"]
            is_used = marks and (node.name in asked or "autouse" in marks[0].strings())
            if is_used or (node.name if node.kind == "function" else node.dotted) in _HOOKS:
                yield node


def _patches(call: Node) -> bool:
    if call.last_name in _SPIES:
        chained = call.parent.name if call.parent else ""
        return len(call.arguments) > 2 or chained.startswith(("mockRe", "mockImpl"))
    is_wrapped = "wraps" in call.strings()
    is_mocking = call.first_name in ("mock", "mocker", "monkeypatch", "patch", "sinon", "unittest")
    return call.last_name in _PATCHES and is_mocking and not is_wrapped


def _own_copy(code: ParsedChange, source: Source, call: Node) -> Node | None:
    """What the test's file defines under the name of a new function, which no test then calls."""
    name = call.dotted
    if name not in code.new_functions or not _is_public(code, name):
        return None
    value = resolved(call[0])
    own = [f for f in source.functions.get(name, ()) if not f.value and not _is_method(f)]
    if source.language == "rust":
        own = list(filter(is_rust_test_code, own))
    if not _MOCKS.isdisjoint(value.dotted.split(".")):
        own.append(value)
    uses_real = any(node.name == name for node in source.root.walk("attribute"))
    is_renamed = any(n.value == name != n.name for each in source.imports for n in each.children)
    return own[0] if own and not (uses_real or is_renamed) else None


def _is_public(code: ParsedChange, name: str) -> bool:
    return any(f.name == name and not _is_method(f) and not f.value for _, f in code.functions)


def _is_method(function: Node) -> bool:
    owner = function.enclosing("class")
    return bool(owner and owner.value != "mod")
