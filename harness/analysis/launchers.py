"""The few programs whose way of starting others is no pattern: shells, find, fd and xargs."""

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

from casel.harness.analysis.result import Analysis
from casel.harness.catalogue.usage import arguments_of
from casel.harness.settings.router import Tool
from casel.harness.shell.scope import UNKNOWN, is_known, locate
from casel.harness.shell.walk import Call

_MAX_ITEMS = 8
_NAME_TESTS = frozenset(("-name", "-iname", "-path", "-regex"))
_FD_EXEC = ("-x", "-X", "--exec", "--exec-batch")


def _shell(analysis: Analysis, call: Call, tool: Tool) -> str:
    words = [f"-{word[1:]}" if word.startswith("+") else word for word in call.words[1:]]
    operands = [found for found in arguments_of(tool, words).operands if found.word != "-"]
    start = operands[0].at if operands else len(words)
    own, rest = arguments_of(tool, words[:start]), call.words[1 + start :]
    analysis.add("run" if own.has("--rcfile", "--init-file", "-i") else "read", call, tool=tool)
    scope = call.scope.child()
    if own.has("-n", "--version", "--help"):
        return UNKNOWN
    if own.has("-c") and rest:
        scope.arguments = rest[2:]
        return analysis.script(rest[0], call, scope)
    if rest and not own.has("-s"):
        return _file(analysis, call, rest)
    return analysis.script(call.input or UNKNOWN, call, scope)


def _source(analysis: Analysis, call: Call, tool: Tool) -> str:
    call.scope.sourced = True
    return _file(analysis, call, call.words[1:])


def _file(analysis: Analysis, call: Call, words: Sequence[str]) -> str:
    analysis.add("run", call)
    if words and words[0] == "/dev/stdin":
        return analysis.script(call.input or UNKNOWN, call, call.scope.child())
    return analysis.start(words, call)


def _find(analysis: Analysis, call: Call, tool: Tool) -> str:
    words = [word for word in call.words[1:] if word not in ("-H", "-L", "-P")]
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words))
    found = [_selected(analysis, call, root) for root in roots[:_MAX_ITEMS] or ["."]]
    analysis.add("read", call, tool=tool)
    rest = iter(call.words[1:])
    for word in rest:
        if word == "-delete":
            for root in roots or ["."]:
                analysis.touch(_selected(analysis, call, root), call, removes=True)
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            analysis.touch(next(rest, ""), call)
        elif word in ("-exec", "-execdir", "-ok", "-okdir"):
            inner = list(takewhile(lambda part: part not in (";", "+"), rest))
            for path in found:
                analysis.start([part.replace("{}", path) for part in inner], call)
        elif word in tool.options.split():
            next(rest, "")
    return found[0]


def _selected(analysis: Analysis, call: Call, root: str) -> str:
    """What `find` selects. In a temporary folder, unless it goes by name, that is anyone's data."""
    by_name = not _NAME_TESTS.isdisjoint(call.words)
    if analysis.locations.is_temporary_folder(locate(root, call.scope.cwd)) and not by_name:
        return os.path.join(root, "*")
    return os.path.join(root, UNKNOWN)


def _fd(analysis: Analysis, call: Call, tool: Tool) -> str:
    own = list(takewhile(lambda word: word not in _FD_EXEC, call.words[1:]))
    arguments = arguments_of(tool, own)
    roots = [operand.word for operand in arguments.operands[1 : 1 + _MAX_ITEMS]] or ["."]
    found = [os.path.join(root, UNKNOWN) for root in roots]
    analysis.add("run" if arguments.has(*_FD_EXEC) else "read", call, tool=tool)  # as in `-Hx`
    if inner := call.words[len(own) + 2 :]:
        words = inner if any("{}" in word for word in inner) else [*inner, "{}"]
        for path in found:
            analysis.start([word.replace("{}", path) for word in words], call)
    return found[0]


def _xargs(analysis: Analysis, call: Call, tool: Tool) -> str:
    """And GNU parallel, whose items may follow `:::`."""
    words = list(takewhile(lambda word: word != ":::", call.words[1:]))
    operands = arguments_of(tool, words).operands
    start = operands[0].at if operands else len(words)
    own, inner = arguments_of(tool, words[:start]), words[start:]
    given = call.input or UNKNOWN
    items = list(call.words[len(words) + 2 :]) or given.split() or [UNKNOWN]
    if len(items) > _MAX_ITEMS or not is_known(given):
        items = [*items[:_MAX_ITEMS], UNKNOWN]
    analysis.add("read", call, tool=tool)
    if inner and " " in inner[0]:
        return analysis.script(" ".join(inner).replace("{}", items[0]), call, call.scope.child())
    slot = next(filter(None, own.values("-I", "-J", "--replace")), "{}")
    call = call._replace(input=None)
    if any(slot in word for word in inner):
        for item in items:
            analysis.start([word.replace(slot, item) for word in inner], call)
    elif inner:
        analysis.start([*inner, *items], call)
    return UNKNOWN


# By the first name of the tool's entry.
LAUNCHERS: Mapping[str, Callable[[Analysis, Call, Tool], str]] = {
    "bash": _shell,
    "source": _source,
    "find": _find,
    "fd": _fd,
    "xargs": _xargs,
}
