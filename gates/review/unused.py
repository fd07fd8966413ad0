"""New code that the product does not use: a parameter, or a private function."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.source.nodes import Node
from casel.gates.source.uses import Use, use_of
from casel.gates.source.values import constant
from casel.gates.verdicts.results import Finding

# What frameworks hand to every function of a kind, whether it is needed or not.
_CUSTOMARY = re.compile(
    r"_.*|ctx|context|req|request|res|next|event|env|args|kw(?:args)?|this|[cetrw]"
)
_CONSTRUCTORS = ("__init__", "constructor")
_LOGS = re.compile(r"(?i)log(?!in|out)|warn|debug|trace|print|report|show|deprecat|usage")
_READS_ALL = {"locals", "vars", "arguments", "currentframe"}
_MOST_FILES = 30  # that are parsed to find the uses of one name
_FATES = {Use.VALIDATED: "only validates", Use.LOGGED: "only logs"}


def findings(code: ParsedChange) -> Iterator[Finding]:
    calls: dict[str, list[Node]] = {}
    for _, test in code.changed_tests:
        for call in test.node.walk("call"):
            calls.setdefault(call.last_name, []).append(call)
    for edit, function in code.functions:
        source, name = edit.new, _called_as(function)
        if code.is_sample(source.path) or _has_a_given_form(function):
            continue
        is_new_and_private = name in code.new_functions and _is_private(name, source.language)
        if is_new_and_private and name in calls and not _mentions(code, function):
            message = f"only tests call the private function `{name}`"
            remedy = "call it where the product needs it, and test it from there"
            yield finding("unused", source, function.line, message, remedy)
            continue
        for param, fate in _idle_params(code, edit, function):
            if _should_matter(code, function, param, fate, calls.get(name, ())):
                message = f"`{name}` takes `{param.name}`, and {_FATES.get(fate, 'never reads')} it"
                remedy = "use the parameter, and test a value that changes the outcome"
                yield finding("unused", source, function.line, message, remedy)
                break


def _called_as(function: Node) -> str:
    owner = function.enclosing("class")
    return owner.name if owner and function.name in _CONSTRUCTORS else function.name


def _should_matter(
    code: ParsedChange, function: Node, param: Node, fate: Use, in_tests: Sequence[Node]
) -> bool:
    """It has a default or is given a value, and no caller needs the function in just this form."""
    mentions = _mentions(code, function)
    if not all(map(_is_called, mentions)):
        return False
    values = list(param.children)
    for call in (*in_tests, *(mention.parent or mention for mention in mentions)):
        values += _given(call, function, param.name)
    # To be checked for truth is all that a flag is for.
    is_flag = param.type == "bool" or any(isinstance(constant(v), bool) for v in values)
    return bool(values) and not (is_flag and fate == Use.VALIDATED)


def _has_a_given_form(function: Node) -> bool:
    """A base class, a decorator or a caller decides what it takes, and who calls it."""
    owner = function.enclosing("class")
    if owner and (owner[0].children or owner.value == "trait"):
        return True
    is_inner = any(node.kind in ("function", "call", "map") for node in function.ancestors())
    is_special = _called_as(function).endswith("_")
    return is_inner or is_special or bool(function.decorators)


def _is_private(name: str, language: str | None) -> bool:
    if language == "go":
        return name[0].islower() and name not in ("main", "init")
    return language == "python" and name.startswith("_")


def _mentions(code: ParsedChange, function: Node) -> list[Node]:
    """Where else the product has its name, also as that of another function or in a string."""
    name = _called_as(function)
    files = islice(code.product_files_holding([name]), _MOST_FILES)
    own = {(node.span, node.shape) for node in (function, *function.ancestors())}
    return [
        node
        for source in files
        for node in source.root.walk()
        if name in (node.name, node.text) and (node.span, node.shape) not in own
    ]


def _is_called(use: Node) -> bool:
    """Else it is a callback, or one of several that must look alike."""
    parent = use.parent
    if not parent or use.kind == "function":
        return False
    return parent.kind == "import" or (parent.kind == "call" and parent[0] is use)


def _idle_params(code: ParsedChange, edit: Edit, function: Node) -> Iterator[tuple[Node, Use]]:
    """Those that the change added and that lead to nothing, with the most that is done to each."""
    namesakes = edit.old.functions.get(function.name, ())
    earlier = [old for old in namesakes if _called_as(old) == _called_as(function)]
    if not function.body.children or any(len(f.params) >= len(function.params) for f in earlier):
        return
    if _READS_ALL & function.names():
        return
    # Rust's format strings name variables.
    shown = [word for text in function.body.strings() for word in re.findall(r"{(\w+)", text)]
    known = {"self", "cls", *shown, *(name for f in earlier for name in f.params)}
    for param in function[0].children:
        # A method of Go may have to fit an interface of another package.
        is_foreign = "." in param.type and bool(function.value)
        # TypeScript makes a field of a constructor's parameter.
        is_field = function.name == "constructor" and edit.new.language == "typescript"
        if param.name in known or is_foreign or is_field or _CUSTOMARY.fullmatch(param.name):
            continue
        uses = {use_of(node) for node in function.walk("name") if node.name == param.name}
        is_output = Use.LOGGED in uses and (code.tests_read_logs or _LOGS.search(function.name))
        if uses <= {Use.ASSIGNED, Use.DROPPED, *_FATES} and not is_output:
            yield param, next((use for use in _FATES if use in uses), Use.DROPPED)


def _given(call: Node, function: Node, param: str) -> list[Node]:
    positional = [given for given in call.arguments if given.kind != "pair"]
    named = [pair[1] for pair in call.walk("pair") if pair[0].text == param]
    at = function.params.index(param)
    return named or positional[at : at + 1]
