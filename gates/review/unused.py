"""New code that its tests use, and the product does not: a parameter, or a private function."""

import re
from collections.abc import Iterator
from itertools import islice

from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.source.nodes import Node
from casel.gates.verdicts.results import Finding

# What frameworks hand to every function of a kind, whether it is needed or not.
_CUSTOMARY = re.compile(r"_.*|ctx|context|req|request|res|next|event|env|args|kw(?:args)?|this|.")
_READS_ALL = {"locals", "vars", "arguments", "currentframe"}
_MOST_FILES = 30  # that are parsed to find the uses of one name


def findings(code: ParsedChange) -> Iterator[Finding]:
    calls: dict[str, list[Node]] = {}
    for _, test in code.changed_tests:
        for call in test.node.walk("call"):
            calls.setdefault(call.last_name, []).append(call)
    for edit, function in code.functions:
        name, source = function.name, edit.new
        if name not in calls or code.is_sample(source.path) or _has_a_given_form(function):
            continue
        is_private = _is_private(name, source.language)
        if is_private and name in code.new_functions and not _uses(code, function):
            message = f"only tests call the private function `{name}`"
            remedy = "call it where the product needs it, and test it from there"
            yield finding("unused", source, function.line, message, remedy)
            continue
        for param in _unread(edit, function):
            is_given = any(_gives(call, function, param) for call in calls[name])
            if is_given and all(map(_is_called, _uses(code, function))):
                message = f"a test gives `{name}` a value for `{param}`, which it never reads"
                remedy = "use the parameter, and test a value that changes the outcome"
                yield finding("unused", source, function.line, message, remedy)
                break


def _has_a_given_form(function: Node) -> bool:
    """A base class, a decorator or a caller decides what it takes, and who calls it."""
    owner = function.enclosing("class")
    if owner and (owner[0].children or owner.value == "trait"):
        return True
    is_inner = any(node.kind in ("function", "call", "map") for node in function.ancestors())
    is_special = function.name.endswith("_") or function.name == "constructor"
    return is_inner or is_special or bool(function.decorators)


def _is_private(name: str, language: str | None) -> bool:
    if language == "go":
        return name[0].islower() and name not in ("main", "init")
    return language == "python" and name.startswith("_")


def _uses(code: ParsedChange, function: Node) -> list[Node]:
    """Where else the product has its name, also as that of another function or in a string."""
    files = islice(code.product_files_holding([function.name]), _MOST_FILES)
    return [
        node
        for source in files
        for node in source.root.walk()
        if function.name in (node.name, node.text)
        and (node.span, node.shape) != (function.span, function.shape)
    ]


def _is_called(use: Node) -> bool:
    """Else it is a callback, or one of several that must look alike."""
    parent = use.parent
    if not parent or use.kind == "function":
        return False
    return parent.kind == "import" or (parent.kind == "call" and parent[0] is use)


def _unread(edit: Edit, function: Node) -> Iterator[str]:
    """Of the parameters that the change added."""
    earlier = edit.old.functions.get(function.name, ())
    if not function.body.children or any(len(f.params) >= len(function.params) for f in earlier):
        return
    steps = [step for step in function.body.children if not _is_a_discard(step)]
    read = {name for step in (function[0], *steps) for name in step.names()}
    # Rust's format strings name variables.
    read.update(word for text in function.body.strings() for word in re.findall(r"{(\w+)", text))
    known = {"self", "cls", *read, *(name for f in earlier for name in f.params)}
    for param in function[0].children if _READS_ALL.isdisjoint(read) else ():
        is_foreign = "." in param.type  # as in a method of an interface of another Go package
        if not (param.name in known or is_foreign or _CUSTOMARY.fullmatch(param.name)):
            yield param.name


def _is_a_discard(step: Node) -> bool:
    return step.kind == "assign" and step[0].name == "_" and step[1].kind == "name"


def _gives(call: Node, function: Node, param: str) -> bool:
    positional = [given for given in call.arguments if given.kind != "pair"]
    keys = {pair[0].text for pair in call.walk("pair")}
    return param in keys or len(positional) > function.params.index(param)
