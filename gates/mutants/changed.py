"""Find the functions that a change added or edited, and their new statements."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from casel.gates.mutants import brace_outline
from casel.gates.mutants.outline import Function, Statement
from casel.gates.mutants.python_outline import PythonOutline
from casel.gates.source.parsing import Parsed, parse


class Changed(NamedTuple):
    """A function with new statements or other parameters."""

    path: str
    parsed: Parsed
    function: Function
    new: tuple[Statement, ...]
    growth: int  # how many more statements it has than before
    is_new: bool  # or it was a placeholder
    has_new_parameters: bool

    @property
    def size(self) -> int:
        return sum(statement.is_logic for statement in self.new)

    @property
    def watched(self) -> tuple[Statement, ...]:
        statements = self.function.statements
        return tuple(dict.fromkeys([*statements[:1], *self.new, *statements[-1:]]))

    @property
    def title(self) -> str:
        function = self.function
        return f"`{function.owner}{function.name}`" if function.name else "this function"


@lru_cache(maxsize=64)
def functions_in(path: str, text: str) -> tuple[Function, ...]:
    """None where the file cannot be read in full."""
    parsed = parse(path, text)
    if parsed is None or parsed.tree is None or parsed.problem:
        return ()
    try:
        if isinstance(parsed.tree, ast.Module):
            return tuple(PythonOutline(parsed.data).functions(parsed.tree))
        return tuple(brace_outline.functions(parsed.tree, parsed.language))
    except RecursionError:
        return ()


def changed_functions(
    old: Mapping[str, str], new: Mapping[str, str], origins: Mapping[str, str]
) -> list[Changed]:
    """From the texts of the changed files. Statements that only moved, in or between them, are old.

    `origins` has the earlier path of each file in `new`.
    """
    before = {path: _by_name(functions_in(path, text)) for path, text in old.items()}
    edited = [
        (path, function, earlier)
        for path, text in new.items()
        for function, earlier in _paired(functions_in(path, text), before.get(origins[path], {}))
    ]
    # What is left in `before` is gone, and so is what an edited function has lost.
    gone = Counter(
        s.key
        for names in before.values()
        for same in names.values()
        for f in same
        for s in f.statements
    )
    for _, function, earlier in edited:
        gone += _keys(earlier) - _keys(function)
    found = []
    for path, function, earlier in edited:
        own = _without(function.statements, _keys(earlier))
        fresh = tuple(_without(own, gone))
        has_new_parameters = earlier is not None and earlier.parameters != function.parameters
        is_new = earlier is None or earlier.is_placeholder
        is_empty = earlier is None and not function.statements
        if (fresh or has_new_parameters or is_empty) and (parsed := parse(path, new[path])):
            growth = len(function.statements) - _keys(earlier).total()
            is_new = is_new and 2 * len(fresh) >= len(function.statements)
            found.append(Changed(path, parsed, function, fresh, growth, is_new, has_new_parameters))
    return found


def _keys(function: Function | None) -> Counter[str]:
    return Counter(statement.key for statement in function.statements) if function else Counter()


def _by_name(functions: tuple[Function, ...]) -> dict[str, list[Function]]:
    found: dict[str, list[Function]] = {}
    for function in functions:
        found.setdefault(function.owner + function.name, []).append(function)
    return found


def _paired(
    functions: tuple[Function, ...], before: dict[str, list[Function]]
) -> Iterator[tuple[Function, Function | None]]:
    """Each function that differs, with what it was. That is taken out of `before`."""
    edited = []
    for function in functions:
        namesakes = before.get(function.owner + function.name, [])
        same = (f for f in namesakes if f.parameters == function.parameters)
        if unchanged := next((f for f in same if _keys(f) == _keys(function)), None):
            namesakes.remove(unchanged)
        else:
            edited.append(function)
    for function in edited:
        namesakes, keys = before.get(function.owner + function.name, []), _keys(function)
        earlier = max(namesakes, key=lambda f: (_keys(f) & keys).total(), default=None)
        if earlier:
            namesakes.remove(earlier)
        yield function, earlier


def _without(statements: tuple[Statement, ...], keys: Counter[str]) -> tuple[Statement, ...]:
    """Those that `keys` does not have. Each key serves once, and is taken out."""
    left = []
    for statement in statements:
        if keys[statement.key] > 0:
            keys[statement.key] -= 1
        else:
            left.append(statement)
    return tuple(left)
