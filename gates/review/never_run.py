"""A new test that is skipped, expected to fail or never collected, or that turns the others off."""

import re
from collections.abc import Iterator

from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.source.assertions import assertions_in
from casel.gates.source.files import Source
from casel.gates.source.nodes import Node
from casel.gates.source.reach import is_empty
from casel.gates.source.tests import Test, is_rust_test_code, testing_params, tests_in
from casel.gates.source.values import truth
from casel.gates.verdicts.results import Finding, function_of

_SKIPS = {
    *("skip", "todo", "fixme", "ignore", "xit", "xtest", "xdescribe", "Skip", "Skipf", "SkipNow"),
    *("skipTest", "SkipTest"),
}
_EXPECTED_FAILURES = {"xfail", "expectedFailure", "failing", "fails"}
_GROUPS = ("describe", "suite", "context", "xdescribe", "fdescribe", "test", "it", "fit")
# It matches a comment that is an assertion, or a row of a table of cases.
_CODE = re.compile(
    r"(?:#|//) *(?:assert .+ == .+|(?:self\.)?(?:assert|expect)[\w.!]*\(.+\);?|[({\[].+,.+[)}\]],)"
)
_REMEDY = "make the test run and pass, or leave it out until the code is ready"


def findings(code: ParsedChange) -> Iterator[Finding]:
    skipped = _reported(code, "skipped") - _reported(code, "passed", "failed", "flaky")
    for edit, test in code.changed_tests:
        if not (code.new_functions or (test.function and test.function.body.children)):
            continue  # only a reminder, such as `it.todo("...")`
        if test.name and any(old.name == test.name for old in tests_in(edit.old)):
            reason = (
                _hidden(edit.new, test)
                if not any(_hidden(edit.old, t) for t in tests_in(edit.old))
                else ""
            )
        else:
            reason = turned_off(edit.new, test) or _hidden(edit.new, test)
            if not reason and test.name in skipped and _alone_tests_new_code(code, test, skipped):
                reason = "was skipped, and no other test calls the new code that it is for"
        if reason:
            message = f"the new test `{test.name}` {reason}"
            yield finding("never-run", edit.new, test.node.line, message, _REMEDY)
        elif line := _commented_out(code, edit, test):
            message = f"a case of the test `{test.name}` is commented out"
            yield finding("never-run", edit.new, line, message, _REMEDY)
    for source, call in code.added(code.tests, _focused, lambda call: call.dotted):
        message = f"`{call.dotted}` turns the other tests off"
        yield finding("never-run", source, call.line, message, "take it out")
    for source, function in code.added(code.tests, _uncollected, lambda function: function.name):
        message = (
            f"`{function.name}` asserts, but no runner takes it for a test and nothing calls it"
        )
        remedy = "name and place it as the runner expects of a test"
        if _is_unused(code, source, function):
            yield finding("never-run", source, function.line, message, remedy)


def _commented_out(code: ParsedChange, edit: Edit, test: Test) -> int:
    """The first such line of a test of changed code, or 0."""
    if test.node.names().isdisjoint(function.name for _, function in code.functions):
        return 0
    # In Python, comments after the last statement lie outside the function.
    first, last = min(node.line for node in test.node.walk()), test.node.span[1] + 1
    for line, text in edit.new.comments:
        is_new = first <= line <= last and line in edit.lines and text not in edit.old.text
        if is_new and _CODE.fullmatch(text[:300].rstrip()):
            return line
    return 0


def _reported(code: ParsedChange, *statuses: str) -> set[str]:
    return {function_of(c.name) for each in code.after.values() for c in each.having(*statuses)}


def _alone_tests_new_code(code: ParsedChange, test: Test, skipped: set[str]) -> bool:
    return any(
        all(other.name in skipped for _, other in code.tests_naming([name]))
        for name in code.new_functions & test.node.names()
    )


def turned_off(source: Source, test: Test) -> str:
    if not test.function:
        return "has no body"
    for mark in _marks(source, test):
        words = set(mark.dotted.split("."))
        conditions = [
            a for a in mark.arguments if a.kind not in ("pair", "function") and not a.text
        ]
        if words & {"skipif", "skipIf", "skipUnless", "runIf"} and conditions:
            if truth(conditions[0]) is bool(words & {"skipif", "skipIf"}):
                return "is always skipped"
        elif "parametrize" in words and len(mark.arguments) > 1 and is_empty(mark[2]):
            return "has no cases to run with"
        elif words & _SKIPS:
            return "is skipped from the start"
        elif words & _EXPECTED_FAILURES and all(map(truth, conditions)):
            return "is expected to fail"
        for option in (p for a in mark.arguments if a.kind == "map" for p in a.children):
            if option.kind == "pair" and option[0].text in ("skip", "todo") and truth(option[1]):
                return "is skipped from the start"
    is_left_out = source.language == "go" and any(
        comment.text.split() == ["//go:build", "ignore"] for comment in source.comments
    )
    return "is in a file that is never built" if is_left_out else ""


def _marks(source: Source, test: Test) -> Iterator[Node]:
    """What is said of the test, of its groups and of its file, and its own first steps."""
    for node in (test.node, *test.node.ancestors()):
        yield from node.decorators
        if node.kind == "call":
            yield node
            yield from node[0].walk("call")
    for statement in (
        *source.root.children,
        *(test.function.body.children if test.function else ()),
    ):
        if statement.kind == "assign" and statement[0].name == "pytestmark":
            yield from statement[1].children if statement[1].kind == "list" else [statement[1]]
        step = statement[0] if statement.kind == "raise" and statement.children else statement
        is_runner = step.first_name in (
            "t",
            "this",
            "self",
            "pytest",
            "unittest",
            "SkipTest",
            "ctx",
        )
        if is_runner and step.kind == "call" and step.dotted.count(".") <= 1:
            yield step


def _hidden(source: Source, test: Test) -> str:
    node = test.node
    if source.language != "python":
        return ""
    if any(
        later.kind == "function" and later.name == test.name for later in node.later_statements()
    ):
        return "is replaced by a later one of the same name"
    group = node.enclosing("class")
    if not group or group[0].children or group.decorators:
        return ""
    if "Test" in group.name and all(each.name != "__init__" for each in group.body.children):
        return ""
    if group.name in source.root.names() or group.name.endswith(("Mixin", "Base")):
        return ""
    return f"is in the class `{group.name}`, which no runner collects"


def _focused(source: Source) -> Iterator[Node]:
    for call in source.root.walk("call") if source.is_script else ():
        is_only = call.last_name == "only" or call.dotted in ("fit", "fdescribe")
        if (
            is_only
            and call.first_name in _GROUPS
            and any(a.kind == "function" for a in call.arguments)
        ):
            yield call


def _uncollected(source: Source) -> Iterator[Node]:
    tests = {test.node for test in tests_in(source)}
    for function in source.root.walk("function"):
        is_top = function.parent is source.root or bool(
            function.parent and function.parent.parent and function.parent.parent.value == "mod"
        )
        if function in tests or function.decorators or function.value or not function.name:
            continue
        if source.language == "go":
            looks_like_one = len(function.params) == len(testing_params(function)) == 1
        elif source.language == "rust":
            looks_like_one = is_rust_test_code(function) and not function.params and is_top
        else:
            is_named = function.name.startswith("test") and source.language == "python"
            looks_like_one = is_named or (is_top and not function.params)
        is_hook = function.name.lower().startswith(("setup", "teardown", "pytest_"))
        if looks_like_one and not is_hook and assertions_in(function):
            yield function


def _is_unused(code: ParsedChange, source: Source, function: Node) -> bool:
    files = {source, *code.test_files_holding([function.name])}
    named = (node for file in files for node in file.root.walk("name", "attribute"))
    return function.name not in _reported(code, "passed", "failed", "flaky", "skipped") and not any(
        node.name == function.name and node.line != function.line for node in named
    )
