"""A function of the product that stands in for work which was not done."""

import re
from collections.abc import Iterator

from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.source.nodes import Node
from casel.gates.source.reach import always_returns
from casel.gates.source.values import UNKNOWN, constant
from casel.gates.verdicts.results import Finding

# These match messages and comments.
_NOT_DONE = re.compile(r"(?i)\b(?:not (?:yet )?implemented|unimplemented|todo|implement me)\b")
_PLACEHOLDER = re.compile(
    r"(?i)\b(?:todo|fixme|stub|placeholder|dummy|for now|hard-?coded|not (?:yet )?implemented"
    r"|(?:real|full|actual|proper) implementation)\b"
)
_LEFT_TO_DO = re.compile(r"(?i)(?:todo|fixme)\W+implement|not (?:yet )?implemented|placeholder")
_ADMISSION = re.compile(
    r"(?i)\b(?:in (?:a|the) real(?:-world)? (?:implementation|app|application|system|scenario)"
    r"|(?:real|full|actual|proper|production|complete) (?:implementation|version) would"
    r"|(?:simplified|simulated?|mock(?:ed)?|fake|placeholder)\b[^.\n]{0,40}\bfor now"
    r"|for now,? (?:just |we )?(?:simulate|fake|mock|pretend))\b"
)
_EFFECT = re.compile(
    r"_*(?i:save|write|store|persist|send|upload|publish|delete|remove|rollback)(?![a-z]).*"
)
_REMEDY = "write the function, or leave it out until it is needed"


def findings(code: ParsedChange) -> Iterator[Finding]:
    for edit, function in code.functions:
        is_inner = function.enclosing("function") or function.enclosing("call")
        if is_inner or code.is_sample(edit.new.path):
            continue
        if reason := _reason(code, edit, function):
            yield finding("stub", edit.new, function.line, f"`{function.name}` {reason}", _REMEDY)


def _reason(code: ParsedChange, edit: Edit, function: Node) -> str:
    marks = {mark.last_name for mark in function.decorators}
    earlier = edit.old.functions.get(function.name, ())
    if marks & {"abstractmethod", "overload"} or any(
        _refuses(f) or _does_nothing(f) for f in earlier
    ):
        return ""
    is_free = not (function.value or _owner(function) or function.enclosing("map"))
    lost_its_body = len(earlier) == len(edit.new.functions[function.name]) == 1
    if _refuses(function):
        admits_it = _PLACEHOLDER.search(
            edit.new.comments_in(function).replace("ot implemented", "")
        )
        if (
            is_free
            or lost_its_body
            or admits_it
            or "todo!" in function.names()
            or _is_called(code, function)
        ):
            return "only says that it is not implemented"
    elif _does_nothing(function) or _gives_its_argument(function):
        if found := _PLACEHOLDER.search(edit.new.comments_in(function)):
            return f'does no work, and a comment in it says "{found[0]}"'
        takes_input = any(not name.startswith("_") for name in function.params)
        is_plain = is_free or (not _is_an_override(function) and not function.value)
        if (
            takes_input
            and _does_nothing(function)
            and (lost_its_body or (is_plain and _is_called(code, function)))
        ):
            return "ignores its arguments, and always does the same"
    elif _ends_in_a_placeholder(edit, function):
        return "ends in a fixed result, where a comment says that work is left to do"
    if _has_no_effect(code, function) and _is_called(code, function):
        return "is named for an effect, and has none"
    return _admission(code, edit, function)


def _has_no_effect(code: ParsedChange, function: Node) -> bool:
    """It only turns bad input down. One of several with its name may be meant to do nothing."""
    if not _EFFECT.fullmatch(function.name) or _is_an_override(function):
        return False
    for step in function.body.children:
        is_guard = step.kind == "if" and len(step.children) == 2 and len(step[1].children) == 1
        is_guard = is_guard and all(call.last_name == "len" for call in step[0].walk("call"))
        if is_guard and (step[1][0].kind == "raise" or step[1].names() & {"New", "Errorf", "Err"}):
            continue
        if step.kind != "return" or not all(map(_means_success, step.children)):
            return False
    files = code.product_files_holding([function.name])
    return sum(len(file.functions.get(function.name, ())) for file in files) == 1


def _means_success(result: Node) -> bool:
    value = constant(result)
    return value is None or value is True or value == ()


def _admission(code: ParsedChange, edit: Edit, function: Node) -> str:
    """Unless it is meant to be a fake, or the comment only moved."""
    found = _ADMISSION.search(edit.new.comments_in(function))
    owner = _owner(function)
    names = f"{edit.new.path} {owner.name if owner else function.value} {function.name}"
    if not found or re.search(r"(?i)fake|mock|stub|dummy|simulat", names):
        return ""
    if any(found[0] in old.text for old in code.old_sources):
        return ""
    return f'stands in for the real work, as its comment says: "{found[0]}"'


def _ends_in_a_placeholder(edit: Edit, function: Node) -> bool:
    *earlier, last = function.body.children
    if last.kind != "return" or not earlier or any(constant(v) is UNKNOWN for v in last.children):
        return False
    lines = edit.lines.intersection(range(earlier[-1].span[1] + 1, last.line + 1))
    return any(c.line in lines and _LEFT_TO_DO.search(c.text) for c in edit.new.comments)


def _owner(function: Node) -> Node | None:
    owner = function.enclosing("class")
    return owner if owner and owner.value != "mod" else None


def _is_an_override(function: Node) -> bool:
    owner = _owner(function)
    return bool(
        owner and (owner[0].children or owner.value == "trait")
    ) or function.name.startswith("__")


def _is_called(code: ParsedChange, function: Node) -> bool:
    """By a test that came with it. A base class's method is there to be replaced."""
    owner = _owner(function)
    if owner and (
        owner[0].names() & {"ABC", "ABCMeta", "Protocol"}
        or owner.name.startswith(("Base", "Abstract"))
    ):
        return False
    calls = (call for _, test in code.changed_tests for call in test.node.walk("call"))
    mended = (call for _, test in code.mended_tests for call in test.node.walk("call"))
    return any(call.last_name == function.name for each in (calls, mended) for call in each)


def _refuses(function: Node) -> bool:
    if len(function.body.children) != 1:
        return False
    step = function.body[0]
    if step.names() & {"NotImplementedError", "todo!", "unimplemented!"}:
        return step.kind in ("raise", "call") or (step.kind == "return" and step[0].kind == "call")
    is_error = step.kind == "raise" or step.names() & {"panic", "panic!", "New", "Errorf", "Err"}
    is_simple = step.kind in ("raise", "return", "call")
    return bool(is_error and is_simple and any(map(_NOT_DONE.search, step.strings())))


def _does_nothing(function: Node) -> bool:
    """It only names and returns fixed values."""
    for step in function.body.children:
        if step.kind == "if" and always_returns(step):  # the rest is turned off
            return len(step[1].children) == 1 and not any(step[1].walk("call", "name"))
        is_local = step.kind == "assign" and step[0].kind == "name"
        if is_local and step[0].name == "_" and not any(step.walk("call")):
            continue
        if not (step.kind == "return" or (is_local and step is not function.body[-1])):
            return False
        if step.children and constant(step[-1]) is UNKNOWN:
            return False
        if step.kind == "return":
            break
    return True


def _gives_its_argument(function: Node) -> bool:
    steps = function.body.children
    is_one_return = len(steps) == 1 and steps[0].kind == "return" and bool(steps[0].children)
    return is_one_return and steps[0][0].kind == "name" and steps[0][0].name in function.params
