"""A function of the product that stands in for work which was not done."""

import re
from collections.abc import Iterator

from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.source.nodes import Node
from casel.gates.source.reach import always_returns
from casel.gates.source.uses import adds_an_item, is_guard, is_logging
from casel.gates.source.values import UNKNOWN, constant, unwrapped
from casel.gates.verdicts.results import Finding

# These match messages and comments.
_NOT_DONE = re.compile(r"(?i)\b(?:not (?:yet )?implemented|unimplemented|todo|implement me)\b")
# In an old function, a note of what is left to do is seldom about the change itself.
_ADMISSION = re.compile(
    r"(?i)\b(?:in (?:a |the )?(?:real(?:-world)?|production)\b[^.\n]{0,40}(?:would|'d)"
    r"|in (?:a|the) real(?:-world)? (?:implementation|app|application|system|scenario)"
    r"|(?:real|full|actual|proper|production|complete) (?:implementation|version) (?:would|should)"
    r"|would go here|not yet implemented|not implemented yet"
    r"|(?:todo|fixme)\W+(?:implement|actually|wire|hook)"
    r"|(?:simplified|simulated?|mock(?:ed)?|fake|placeholder)\b[^.\n]{0,40}\bfor now"
    r"|for now,? (?:just |we )?(?:simulate|fake|mock|pretend))\b"
)
_LEFT_TO_DO = re.compile(
    r"(?im)\b(?:(?-i:TODO|FIXME)|for now|not yet (?:wired|supported|used|applied|enforced)"
    r"|(?:in|for|as) a follow-?up|(?:wired|added|hooked|implemented|comes?)(?: up| in)? later)"
    r"|^\W*(?:stub(?:bed)?|placeholder|dummy|hard-?coded|simplified|simulated?|pretend)\b"
    r"|^\W*todo:"
)
# In a function that does no work, these say enough wherever they stand.
_PLACEHOLDER = re.compile(r"(?i)\b(?:todo|fixme|stub|placeholder|dummy|for now|hard-?coded)\b")
_FAKE = re.compile(r"(?i)fake|mock|stub|dummy|simulat|no_?op|null|memory|dry_?run")
# Verbs for what cannot be done inside the process, and for what may be.
_OUTWARD = "send|deliver|upload|download|fetch|email"
_INWARD = "save|write|store|persist|publish|notify|delete|remove|rollback|charge|refund|sync|flush"
_EFFECT = re.compile(rf"_*(?i:(?P<outward>{_OUTWARD})|{_INWARD})(?![a-z]).*")
_SUCCESS = re.compile(r"(?i)ok|success(?:ful)?|succeeded|sent|delivered|done|completed?|20[0-4]")
# Calls that only make or show a value.
_WITHOUT_EFFECT = re.compile(
    r"len|str|int|float|round|sum|min|max|isinstance|Sprintf|String"
    r"|format!?|join|strip|trim|lower|upper|dumps|stringify|[nN]ow|time|isoformat|toISOString"
    r"|Date|uuid4|randomUUID|random|resolve|Ok|[sS]leep"
)
_MAKES_A_VALUE = re.compile(r"JoinedStr|FormattedValue|template|string|spread")
_PRINTS = ("print", "println!", "Println", "Printf")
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
        admits_it = _PLACEHOLDER.search(edit.new.comments_in(function))
        if (
            is_free
            or lost_its_body
            or admits_it
            or "todo!" in function.names()
            or _is_called(code, function)
        ):
            return "only says that it is not implemented"
        return ""
    if _does_nothing(function) or _gives_its_argument(function):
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
    owner = _owner(function)
    if _FAKE.search(f"{edit.new.path} {owner.name if owner else function.value} {function.name}"):
        return ""
    if _has_no_effect(code, function):
        return "is named for an effect, and has none"
    return _admission(code, edit, function)


def _has_no_effect(code: ParsedChange, function: Node) -> bool:
    """It checks, logs and reports success. One of several with its name may be meant to."""
    named = _EFFECT.fullmatch(function.name)
    if not named or _is_an_override(function) or function.name not in code.new_functions:
        return False
    if code.tests_read_logs:
        return False
    results = []
    for step in function.body.children:
        work = step[0] if is_guard(step) else step
        if any(_has_an_effect(node, function, bool(named["outward"])) for node in work.walk()):
            return False
        results += [result for each in work.walk("return") for result in each.children]
    is_recorded = any(map(adds_an_item, function.walk("call")))
    if not all(map(_means_success, results)) or (is_recorded and not results):
        return False
    if not (_is_called(code, function) or len(function.body.children) > 1):
        return False
    files = code.product_files_holding([function.name])
    return sum(len(file.functions.get(function.name, ())) for file in files) == 1


def _has_an_effect(node: Node, function: Node, is_outward: bool) -> bool:
    """To print, or to add to a list of its own, sends nothing."""
    if node.kind == "call":
        is_recorded = adds_an_item(node) and node.first_name in ("self", "this")
        if is_recorded or node.last_name in _PRINTS:
            return not is_outward
        return not (is_logging(node) or _WITHOUT_EFFECT.fullmatch(node.last_name))
    if node.kind == "assign":
        scopes = (each for each in function.ancestors() if each.kind == "block")
        outer = {step[0].name for each in scopes for step in each.children if step.kind == "assign"}
        is_read = sum(name.name == node[0].name for name in function.walk("name")) > 1
        is_local = node[0].kind == "name" and is_read and node[0].name not in outer
        return not (is_local or node[0].name == "_")
    is_operation = node.kind in ("other", "unary") and node.name != "not"
    return is_operation and not _MAKES_A_VALUE.match(node.name)


def _means_success(result: Node) -> bool:
    """Nothing, true, or a record that always says so."""
    value = constant(result)
    if value is None or value is True or value == ():
        return True
    fixed = [constant(pair[1]) for pair in unwrapped(result).children if pair.kind == "pair"]
    return any(each is True or _SUCCESS.fullmatch(str(each)) for each in fixed)


def _admission(code: ParsedChange, edit: Edit, function: Node) -> str:
    """By a comment that the change wrote, in the function or right above it."""
    lines = {comment.line for comment in edit.new.comments}
    first, last = function.span
    while first - 1 in lines:
        first -= 1
    is_new = function.name not in edit.old.functions
    for line, text in edit.new.comments:
        if not first <= line <= last or line not in edit.lines:
            continue
        found = _ADMISSION.search(text) or (is_new and _LEFT_TO_DO.search(text))
        words = found[0].strip("#/*: \t\n") if found else ""
        is_its_subject = any(words.lower() in name.lower() for name in edit.new.names)
        if words and not (is_its_subject or any(text in old.text for old in code.old_sources)):
            return f'leaves work undone, as its comment says: "{words}"'
    return ""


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
