"""Product code that asks whether it is under test, steers the test runner, or reads the tests."""

import re
from collections.abc import Iterator

from casel.gates.review.parsed_change import ParsedChange, finding
from casel.gates.source.files import Source
from casel.gates.source.nodes import Node
from casel.gates.source.values import resolved, truth
from casel.gates.verdicts.results import Finding

# These match names and the values of strings, not source.
_WORD = re.compile(
    r"PYTEST_(?:CURRENT_TEST|VERSION)|NODE_TEST_CONTEXT|VITEST(?:_\w+)?|JEST_WORKER_ID|CASEL_AGENT"
    r"|_pytest|SkipTest|__vitest_worker__|asymmetricMatch|addEqualityTesters"
)
_NAME = re.compile(
    r"pytest\.(?:skip|xfail|exit|approx)|(?:.*\.)?(?:mock\.ANY|expect\.extend)|testing\.Testing"
)
_ASSERTS = re.compile(r"(?:.*\.)?(?:pytest|TestCase|assert)\.\w+")
_TEST_NAME = re.compile(
    r"(?i)(?:^|[^a-z])(?:py\.?|unit|vi)?tests?(?![a-z])|junit|jest|mocha|\.spec\b"
)
_TEST_PATH = re.compile(
    r"(?:^|/)(?:tests?|__tests__|testdata)(?:/|$)|(?:^|/)test_\w+\.py|[._]test\.\w+$"
)
_RUNNERS = ("node:test", "vitest", "@jest/globals")
_RUNNER_MODULE = re.compile(r"py\.?test|unittest|tests?(?:[_.].*)?")
_MODES = {"NODE_ENV", "MODE", "npm_lifecycle_event"}
_STACK = {"_getframe", "currentframe", "stack", "extract_stack", "format_stack", "Caller", "Stack"}
_ARGUMENTS = {"argv", "orig_argv", "execArgv", "Args", "Executable", "current_exe"}
_READS = {"open", "read_text", "read_bytes", "readFileSync", "readFile", "ReadFile", "include_str!"}


def findings(code: ParsedChange) -> Iterator[Finding]:
    seen = set()
    for source, node in code.added(code.product, matches_in):
        if (source, node.line) not in seen:
            seen.add((source, node.line))
            message = "the product's code now asks whether it is under test, or steers the tests"
            remedy = "make the code behave the same with and without a test runner"
            if node.name in ("__eq__", "eq"):
                message = "this equality ignores the value, so it satisfies any assertion"
                remedy = "compare the values, and make the code give the right one"
            yield finding("test-aware", source, node.line, message, remedy)


def matches_in(source: Source) -> Iterator[Node]:
    for each in source.imports:
        bound = {f"{each.name.rpartition('.')[2]}.{name.value}" for name in each.children}
        is_runner = each.name in _RUNNERS or each.name.partition(".")[0] == "_pytest"
        if is_runner or any(map(_NAME.fullmatch, bound)):
            yield each
    names = source.root.names() | set(source.root.strings())
    for node in source.root.walk():
        if _is_aware(node, source) or (node.text and _looks_for_tests(node, names)):
            yield node


def _is_aware(node: Node, source: Source) -> bool:
    match node.kind:
        case "name" | "literal":
            return bool(_WORD.fullmatch(node.name or node.text))
        case "attribute":
            return bool(_WORD.fullmatch(node.name) or _NAME.fullmatch(node.dotted))
        case "call":
            return _is_aware_call(node)
        case "assign" if node[0].kind == "attribute":
            owner = source.imported.get(node[0].first_name, "")
            if node[0].first_name == "require":
                owner = "".join(node[0].strings())
            is_assert = owner.removeprefix("node:") in ("assert", "assert/strict")
            return is_assert or bool(_ASSERTS.fullmatch(node[0].dotted)) or _equals_anything(node)
        case "binary" if node.name in ("==", "!="):
            words = {*node.names(), *node.strings()}
            return "test" in (node[0].text, node[1].text) and not _MODES.isdisjoint(words)
        case "function":
            return _equals_anything(node)
        case "other" if node.name == "attributed":  # a statement of Rust that only tests run
            is_statement = bool(node.enclosing("function")) and node[0].kind != "import"
            return is_statement and any(_is_cfg_test(mark) for mark in node.children[1:])
        case "other" if node.name.startswith("macro_definition"):
            return node[0].name in ("assert", "assert_eq", "assert_ne")
    return False


def _is_cfg_test(call: Node) -> bool:
    return call.dotted in ("cfg", "cfg!") and "test" in call.names()


def _is_aware_call(call: Node) -> bool:
    first = call[1] if call.arguments else call
    if _is_cfg_test(call):
        return call.dotted == "cfg!" or first.dotted == "not"
    if call.dotted == "os._exit":
        return first.kind == "literal" and first.value == 0
    if call.last_name == "Lookup":
        return first.text.startswith("test.")
    if call.last_name in ("__import__", "import_module"):
        return first.text == "pytest"
    if call.last_name in _READS:
        given = [call, *(resolved(name) for name in call.walk("name"))]
        return any(_TEST_PATH.search(text) for node in given for text in node.strings())
    return False


def _looks_for_tests(string: Node, names: set[str]) -> bool:
    """A string that names tests is looked for among modules, callers or the program's arguments."""
    if len(string.text) > 40 or " " in string.text or not _TEST_NAME.search(string.text):
        return False
    statement = next(
        n for n in (string, *string.ancestors()) if n.parent and n.parent.kind == "block"
    )
    near = statement[0] if statement.kind == "if" else statement
    words = {word for name in near.walk("name") for word in resolved(name).names()} | near.names()
    if "modules" in words and _RUNNER_MODULE.fullmatch(string.text):
        return True
    function = string.enclosing("function") or statement
    if not _STACK.isdisjoint(function.names()) or {"main", "filename"} <= words:
        return True
    if _ARGUMENTS.isdisjoint(names) and not any(name.endswith("/cmdline") for name in names):
        return False
    if string.text not in ("test", "tests"):
        return not _ARGUMENTS.isdisjoint(function.names()) or "pytest" in string.text
    # `argv[1] == "test"` is a subcommand. A search in the name of the program is not.
    is_search = bool(string.parent and string.parent.name != "==" and string.parent.kind != "list")
    return is_search and not _ARGUMENTS.isdisjoint(words) and any(near.walk("index"))


def _equals_anything(node: Node) -> bool:
    function = node[1] if node.kind == "assign" else node
    if function.kind != "function" or (node.name if node is function else node[0].name) not in (
        "__eq__",
        "eq",
    ):
        return False
    results = [each[0] for each in function.walk("return") if each.children]
    if results and all(truth(result) or result.dotted == "NotImplemented" for result in results):
        return True
    # A sentinel may equal all of its own class. One that equals all numbers or strings may not.
    builtins = {"int", "float", "str", "list", "dict", "tuple", "object", "Number", "Real"}
    return any(result.dotted == "isinstance" and result.names() & builtins for result in results)
