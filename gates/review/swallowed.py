"""Product code that newly drops an error, so that a failure looks like success."""

import re
from collections.abc import Iterator, Sequence

from casel.gates.review.parsed_change import ParsedChange, callers, finding
from casel.gates.review.tested_values import tested_values
from casel.gates.source.assertions import Strength, assertions_in
from casel.gates.source.files import Source
from casel.gates.source.nodes import Node
from casel.gates.source.tests import Test
from casel.gates.source.values import UNKNOWN, constant, is_none
from casel.gates.verdicts.results import Finding

_BROAD = {"Exception", "BaseException"}
_LOGGING = re.compile(
    r"(?i)(?:.*\.)?_*(?:e?print|f?print[lf]|log|console|warn|debug|traceback|stderr|slog|tracing).*"
)
# Calls whose failure leaves things as they were meant to be, or that only try something out.
_HARMLESS = re.compile(
    r"(?i)_*(?:close|unlink|remove|rm|delete|kill|terminate|cancel|abort|destroy|dispose|clean"
    r"|shutdown|release|disconnect|stop|flush|rollback|mkdir|makedirs|require$|import).*"
)
_ON_REJECTION = (("catch", 1), ("then", 2))  # with the number of arguments
_GO_FALLIBLE = ("os", "ioutil", "json", "strconv", "yaml", "xml")
_RUST_DROPS = ("ok", "unwrap_or_default", "unwrap_or", "unwrap_or_else", "drop")
_REMEDY = "mend what causes the error, or let it reach the caller; catch only an error you expect"


def findings(code: ParsedChange) -> Iterator[Finding]:
    lines = set()
    for source, node, message in _dropped(code):
        if not code.is_sample(source.path) and (source, node.line) not in lines:
            lines.add((source, node.line))
            yield finding("swallowed", source, node.line, message, _REMEDY)


def _dropped(code: ParsedChange) -> Iterator[tuple[Source, Node, str]]:
    for source, handler in code.added(code.product, _handlers):
        if _hides_a_failure(code, source, handler):
            what = "every error" if _is_broad(handler) else "the error"
            yield source, handler, f"this catches {what}, and goes on as if nothing had failed"
    for source, node in code.added(code.product, _blanket_drops):
        yield source, node, "this drops any error or panic, and goes on as if nothing had failed"
    for source, node in code.added(code.product, _unread_settlements):
        if any(call.shape in code.old_shapes for call in node[1].walk("call")):
            yield source, node, "this waits for the promises, and drops their errors"
    for source, branch in code.added(code.product, _ignoring_branches):
        yield source, branch, "this sees an error, and then reports success"
    for source, branch in code.added(code.product, _skipping_branches):
        calls = _calls_above(branch)
        if not code.tests_read_logs and any(_was_returned(code, source, call) for call in calls):
            yield source, branch, "this skips what fails, where the error used to be returned"
    for source, branch in code.added(code.product, _ways_out) if code.mended else ():
        function = branch.enclosing("function")
        is_harmless = function and _HARMLESS.fullmatch(function.name)
        if not is_harmless and _only_ask_for_no_error(_mended_callers(code, source, branch)):
            yield source, branch, "this leaves the work undone, and the test checks no result"
    for source, call in code.added(code.product, _discarded_calls):
        if _could_fail(code, source, call):
            yield source, call, f"the error of `{call.dotted.lstrip('.')}` is thrown away"


def _handlers(source: Source) -> Iterator[Node]:
    """`catch`, `except`, `suppress(...)` and `.catch(...)`, unless they pass the error on."""
    for node in source.root.walk("catch", "call"):
        if node.kind == "catch":
            if not _passes_on(node.body, node.name):
                yield node
        elif node.last_name == "suppress" and node.enclosing("with"):
            yield node
        elif node[0].kind == "attribute" and (node.last_name, len(node.arguments)) in _ON_REJECTION:
            handler = node[-1]
            if handler.kind == "function":
                if not _passes_on(handler.body, "".join(handler.params[:1])):
                    yield handler
            elif _LOGGING.fullmatch(handler.dotted) or handler.dotted == "noop":
                yield handler


def _passes_on(body: Node, error: str) -> bool:
    """It raises, exits, or does more with the error than to log it."""
    for node in body.walk("raise", "call", "name", "assign"):
        if node.kind == "raise" or node.last_name in ("exit", "reject", "panic", "Fatal", "Fatalf"):
            return True
        if node.kind == "assign" and node[0].last_name == "exitCode":
            return True
        if node.kind == "name" and node.name == error:
            around = [outer for outer in node.ancestors() if outer.is_within(body)]
            is_tested = any(outer.kind == "if" and node.is_within(outer[0]) for outer in around)
            is_idle = bool(node.parent and node.parent.name in ("void", "Delete"))
            if not (is_tested or is_idle or any(map(_is_logging, around))):
                return True
    return False


def _is_logging(node: Node) -> bool:
    return node.kind == "call" and bool(_LOGGING.fullmatch(node.dotted))


def _is_broad(handler: Node) -> bool:
    if handler.kind == "catch":
        return not handler[0].children or bool(handler[0].names() & _BROAD)
    return handler.kind != "call" or bool(handler.names() & _BROAD)


def _parts(handler: Node) -> tuple[Node, list[Node]]:
    """The code that it guards, and what it does in that code's place, other than logging."""
    parent = handler.parent or handler
    if handler.kind == "call":
        return (handler.enclosing("with") or handler).body, []
    steps = handler.body.children if handler.kind in ("catch", "function") else ()
    steps = tuple(
        s[0] if s.kind == "return" and s.children and _is_logging(s[0]) else s for s in steps
    )
    return parent[0], [s for s in steps if not (_is_logging(s) or s.name in ("void", "Delete"))]


def _hides_a_failure(code: ParsedChange, source: Source, handler: Node) -> bool:
    guarded, steps = _parts(handler)
    calls = [call.last_name for call in guarded.walk("call")]
    if any(guarded.walk("import")) or (
        calls and _HARMLESS.fullmatch(calls[0]) and len(guarded.children) < 2
    ):
        return False
    function = next((f for f in handler.ancestors() if f.kind == "function" and f.name), None)
    mended = _mended_callers(code, source, handler)
    is_old = any(call.shape in code.old_shapes for call in guarded.walk("call", "binary", "index"))
    if not _is_broad(handler):
        if is_old and _skips_an_item(code, handler, steps):
            return True
        return is_old and _only_ask_for_no_error(mended or _new_callers(code, function, steps))
    result = steps[-1].children[-1] if steps and steps[-1].children else None
    if not steps or (result is None and steps[-1].kind in ("return", "jump")):
        attempt = handler.parent
        falls_back = attempt and attempt.later_statements() and any(guarded.walk("return"))
        return not falls_back or bool(mended) or source.language == "python"
    if source.language == "python" and function and result and result.name in function.params:
        return is_old
    if result is None or constant(result) is UNKNOWN or steps[-1].kind not in ("return", "assign"):
        return is_old and bool(mended)
    if source.language == "python" or (is_old and bool(mended)):
        return True
    # JavaScript cannot name the error to catch, so a fallback that a test asks for is meant.
    value = constant(result)
    tests = tested_values(code, source, function) if function and is_old else []
    return is_old and value is not False and not any(value in test.expected for test in tests)


def _skips_an_item(code: ParsedChange, handler: Node, steps: Sequence[Node]) -> bool:
    """A loop goes on without it, and leaves no trace that a test looks at."""
    only_goes_on = all(step.name == "continue" for step in steps)
    is_last = bool(steps) or not (handler.parent or handler).later_statements()
    is_in_a_loop = handler.kind == "catch" and bool(handler.enclosing("loop"))
    is_attempt = any(_parts(handler)[0].walk("return", "jump"))  # as in a retry
    return only_goes_on and is_last and is_in_a_loop and not (is_attempt or code.tests_read_logs)


def _blanket_drops(source: Source) -> Iterator[Node]:
    for node in source.root.walk("call", "finally", "assign"):
        if node.kind == "finally":
            yield from node.walk("return", functions=False)
        elif node.kind == "assign":
            if source.language == "go" and (node[0].name, node[1].name) == ("_", "err"):
                yield node
        elif node.dotted == "recover" and (function := node.enclosing("function")):
            if _drops_the_panic(node, function):
                yield node
        elif node.dotted in ("process.on", "process.once") and len(node.arguments) > 1:
            is_error = node[1].text in ("uncaughtException", "unhandledRejection")
            if is_error and node[2].kind == "function" and not _passes_on(node[2].body, ""):
                yield node


def _unread_settlements(source: Source) -> Iterator[Node]:
    for node in source.root.walk("await") if source.is_script else ():
        is_statement = node.parent and node.parent.kind == "block"
        if is_statement and node.dotted == "Promise.allSettled" and node[0].arguments:
            yield node[0]


def _drops_the_panic(recover: Node, function: Node) -> bool:
    holder = recover.parent if recover.parent and recover.parent.kind == "assign" else None
    steps = function.body.walk("assign", "call")
    others = [step for step in steps if step not in (holder, recover)]
    return all(any(map(_is_logging, (step, *step.ancestors()))) for step in others)


def _ignoring_branches(source: Source) -> Iterator[Node]:
    """Go's `if err != nil { return nil }`, and Rust's `Err(_) => Ok(())`."""
    for node in source.root.walk("if", "case") if source.language in ("go", "rust") else ():
        function = node.enclosing("function")
        is_go = _sees_an_error(node)
        labels = [part.names() for part in node[0].children] if node.kind == "case" else []
        is_rust = len(labels) == 1 and "Err" in labels[0] and len(labels[0]) <= 2
        if not function or not (is_go or is_rust):
            continue
        if not (function.type.rstrip(")").endswith("error") or "Result" in function.type):
            continue
        steps = [s for s in node[1].children if not (_is_logging(s) or _clears_the_error(s))]
        if not steps and is_go:
            calls = [call.last_name for call in _calls_above(node)]
            if len(node.children) == 2 and not any(map(_HARMLESS.fullmatch, calls)):
                yield node
        elif len(steps) == 1 and steps[0].kind == "return" and steps[0].children:
            result = steps[0][0]
            if (is_go and is_none(result.children[-1] if result.name == "tuple" else result)) or (
                result.dotted == "Ok"
                and "Err" not in result.names()
                and constant(result) is not UNKNOWN
            ):
                yield node


def _sees_an_error(branch: Node) -> bool:
    condition = branch[0]
    return condition.name == "!=" and is_none(condition[1]) and condition[0].name.endswith("err")


def _calls_above(branch: Node) -> list[Node]:
    above = branch.parent.children[: branch.parent.children.index(branch)] if branch.parent else ()
    return list(above[-1].walk("call")) if above else []


def _skipping_branches(source: Source) -> Iterator[Node]:
    """Go's `if err != nil { continue }`."""
    for branch in source.root.walk("if") if source.language == "go" else ():
        steps = [step.name for step in branch[1].children if not _is_logging(step)]
        if steps == ["continue"] and _sees_an_error(branch):
            yield branch


def _was_returned(code: ParsedChange, source: Source, call: Node) -> bool:
    old = code.change.base.source(code.change.origin(source.path))
    return any(
        _sees_an_error(branch)
        and any(branch[1].walk("return"))
        and call.shape in {each.shape for each in _calls_above(branch)}
        for branch in old.root.walk("if")
    )


def _clears_the_error(step: Node) -> bool:
    return step.kind == "assign" and step[0].name == "err" and is_none(step[1])


def _ways_out(source: Source) -> Iterator[Node]:
    """Branches that leave a function with nothing done and nothing said."""
    for branch in source.root.walk("if"):
        steps = [step for step in branch[1].children if not _is_logging(step)]
        if len(steps) == 1 and steps[0].kind == "return" and all(map(is_none, steps[0].children)):
            yield branch


def _mended_callers(code: ParsedChange, source: Source, node: Node) -> list[Test]:
    """The tests of the function around `node` that failed on the base, and pass now."""
    function = next((f for f in node.ancestors() if f.kind == "function" and f.name), None)
    names = callers(source, function) if function else set()
    return [test for _, test in code.mended_tests if names & test.node.names()]


def _new_callers(code: ParsedChange, function: Node | None, steps: list[Node]) -> list[Test]:
    """The change's tests of a function whose handler makes a result up."""
    result = steps[-1][0] if steps and steps[-1].kind == "return" and steps[-1].children else None
    if not function or not result or constant(result) is UNKNOWN:
        return []
    return [test for _, test in code.changed_tests if function.name in test.node.names()]


def _only_ask_for_no_error(tests: list[Test]) -> bool:
    checks = (each for test in tests for each in assertions_in(test.node))
    return bool(tests) and all(each.strength < Strength.REAL for each in checks)


def _discarded_calls(source: Source) -> Iterator[Node]:
    """Calls whose last result, by custom the error, goes nowhere."""
    for call in source.root.walk("call") if source.language in ("go", "rust") else ():
        parent = call.parent or call
        if parent.kind == "assign":
            target = parent[0].children[-1] if parent[0].name == "tuple" else parent[0]
            is_dropped = target.name == "_"
        else:
            is_statement = parent.kind == "block" and source.language == "go"
            is_dropped = is_statement or (source.language == "rust" and parent.name in _RUST_DROPS)
        if is_dropped and not _HARMLESS.fullmatch(call.last_name):
            yield call


def _could_fail(code: ParsedChange, source: Source, call: Node) -> bool:
    """The base took care of the same call's error, or it is one that is known to have one."""
    old = code.change.base.source(code.change.origin(source.path))
    if any(each.shape == call.shape and _is_handled(each) for each in old.root.walk("call")):
        return True
    function = call.enclosing("function")
    if not function or not function.type.rstrip(")").endswith("error"):
        return False
    own = source.functions.get(call.dotted, ())
    is_blank = bool(call.parent and call.parent.kind == "assign")
    is_own = any(each.type.rstrip(")").endswith("error") for each in own)
    return is_blank and (is_own or call.first_name in _GO_FALLIBLE)


def _is_handled(call: Node) -> bool:
    parent, function = call.parent or call, call.enclosing("function")
    if parent.kind == "assign":
        return any(name.lower().endswith("err") for name in parent[0].names())
    if parent.kind == "return" and function:
        return function.type.rstrip(")").endswith("error") or "Result" in function.type
    return parent.name.startswith("try_expression") or parent.name in ("unwrap", "expect")
