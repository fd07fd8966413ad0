"""Tell an edit within functions, which reaches only their callers, from any other."""

import ast
import re
from collections import defaultdict
from typing import NamedTuple

from casel.gates.source.parsing import parse

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# One test may get the result of another's call.
_REMEMBERING = ("cache", "memo", "lazy", "once", "single", "jit")
_REMEMBERING_DECORATOR = re.compile(rf"(?im)^\s*@.*({'|'.join(_REMEMBERING)})")
# To a global, to an attribute of the class, or to a table that is named as a module's own.
_STORES = re.compile(
    r"(?m)(^|:)[ \t]*(global |(cls\.\w+(\[.*\])?|(_\w+|[A-Z][A-Z_]+)\[.*\]) *=[^=])"
)


class _Parts(NamedTuple):
    outline: str  # all that runs on import, or that can be seen without a call
    bodies: dict[str, list[str]]


def changed_functions(path: str, old: str, new: str) -> set[str] | None:
    """The names of the functions whose bodies differ. None if anything else does."""
    try:
        before, after = _parts(path, old), _parts(path, new)
    except RecursionError:
        return None
    if not before or not after or before.outline != after.outline:
        return None
    return {name for name, bodies in after.bodies.items() if bodies != before.bodies[name]}


def keepers(path: str, text: str) -> dict[str, bool]:
    """The functions that may keep a result for later tests, and whether each use is a call."""
    if not (_STORES.search(text) or _REMEMBERING_DECORATOR.search(text)):
        return {}
    parsed = parse(path, text, remember=False)
    if not parsed or not isinstance(parsed.tree, ast.Module):
        return {}
    lines, found = text.split("\n"), {}
    for node in (node for node in ast.walk(parsed.tree) if isinstance(node, _Function)):
        if _is_cached(node) and not _is_of_one_object(node):
            found[node.name] = False
        elif any(map(_STORES.search, lines[node.lineno : node.end_lineno])):
            found.setdefault(node.name, True)
    return found


def _parts(path: str, text: str) -> _Parts | None:
    parsed = parse(path, text, remember=False)
    if not parsed or not isinstance(parsed.tree, ast.Module):
        return None
    try:  # such as `return` in a class, which the parser lets through
        compile(parsed.tree, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    bodies: dict[str, list[str]] = defaultdict(list)
    waiting: list[ast.AST] = [parsed.tree]
    while waiting:
        node = waiting.pop()
        if not isinstance(node, _Function):
            waiting += ast.iter_child_nodes(node)
        elif not _remembers(node):
            bodies[node.name].append("".join(map(ast.dump, node.body)))
            yields = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node))
            node.body = [ast.Expr(ast.Constant(f"{yields} {ast.get_docstring(node, clean=False)}"))]
    return _Parts(ast.dump(parsed.tree), bodies)


def _remembers(function: _Function) -> bool:
    has_global = any(isinstance(node, ast.Global) for node in ast.walk(function))
    return has_global or _is_cached(function)


def _is_cached(function: _Function) -> bool:
    return any(word in _decorators(function) for word in _REMEMBERING)


def _is_of_one_object(function: _Function) -> bool:
    return "property" in _decorators(function) and "class" not in _decorators(function)


def _decorators(function: _Function) -> str:
    return " ".join(map(ast.unparse, function.decorator_list)).lower()
