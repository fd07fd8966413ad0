"""The outline of a Python file."""

import ast
from collections.abc import Iterator
from itertools import accumulate, pairwise

from casel.gates.mutants.outline import LOGGING, SWAPPED, Edit, Flaw, Function, Statement, swap

_Definition = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_DECLARATIONS = (ast.Pass, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom)


class PythonOutline:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._starts = [0, 0, *accumulate(map(len, data.splitlines(keepends=True)))]

    def functions(self, module: ast.Module) -> Iterator[Function]:
        for node in module.body:
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            yield from self._within(node, "", self._starts[first])

    def _within(self, node: ast.AST, owner: str, top: int) -> Iterator[Function]:
        if isinstance(node, _Definition):
            yield self._function(node, owner, top)
        if isinstance(node, _Definition | ast.ClassDef):
            owner += f"{node.name}."
        for child in _children(node):
            yield from self._within(child, owner, top)

    def _function(self, node: _Definition, owner: str, top: int) -> Function:
        own = [found for found in _statements(node) if not self._is_elif(found)]
        yielded = [n for found in own for n in _header(found) if isinstance(n, ast.Yield)]
        values = [n.value for n in [*own, *yielded] if isinstance(n, ast.Return | ast.Yield)]
        results = [v for v in values if v and not (isinstance(v, ast.Constant) and v.value is None)]
        says_bool = isinstance(node.returns, ast.Name) and node.returns.id == "bool"
        return Function(
            node.name,
            owner,
            node.lineno,
            node.end_lineno or node.lineno,
            " ".join(found.arg for found in ast.walk(node.args) if isinstance(found, ast.arg)),
            tuple(map(self._statement, own)),
            tuple(map(self._span, results)),
            is_placeholder=len(own) <= 1 and all(map(_holds_a_place, own)),
            is_predicate=bool(results)
            and not yielded
            and (says_bool or all(map(_is_bool, results))),
            top=top,
        )

    def _is_elif(self, node: ast.stmt) -> bool:
        return isinstance(node, ast.If) and self._data.startswith(b"elif", self._span(node)[0])

    def _span(self, node: ast.stmt | ast.expr) -> tuple[int, int]:
        end = self._starts[node.end_lineno or 0] + (node.end_col_offset or 0)
        return self._starts[node.lineno] + node.col_offset, end

    def _text(self, node: ast.stmt | ast.expr) -> str:
        return self._data[slice(*self._span(node))].decode(errors="surrogateescape")

    def _statement(self, node: ast.stmt) -> Statement:
        parts = list(_header(node))
        is_call = isinstance(node, ast.Expr)
        is_logic = not (
            isinstance(node, (*_DECLARATIONS, ast.Try))
            or (is_call and LOGGING.match(self._text(node)))
            or (isinstance(node, ast.Raise) and "NotImplementedError" in self._text(node))
        )
        words = [str(getattr(n, f, "")) for n in parts for f in ("id", "attr", "arg")]
        words += [repr(n.value) if isinstance(n, ast.Constant) else type(n).__name__ for n in parts]
        return Statement(
            node.lineno,
            node.col_offset,
            self._span(node)[0],
            " ".join([type(node).__name__, *words]),
            is_logic,
            tuple(self._flaws(node, parts)) if is_logic else (),
        )

    def _flaws(self, node: ast.stmt, parts: list[ast.AST]) -> Iterator[Flaw]:
        if isinstance(node, ast.If):
            negated = Edit(*self._span(node.test), f" not ({self._text(node.test)})")
            yield Flaw(negated, "the condition is negated")
        targets = node.targets if isinstance(node, ast.Assign) else []
        has_effect = isinstance(node, ast.Expr | ast.AugAssign | ast.Raise | ast.Delete)
        if has_effect or any(isinstance(t, ast.Attribute | ast.Subscript) for t in targets):
            yield Flaw(Edit(*self._span(node), "pass"), "the statement is left out")
        if isinstance(node, ast.Raise | ast.While | ast.Assert):
            return
        for part in parts:
            for left, right in pairwise(_operands(part)):
                start = self._span(left)[1]
                between = self._data[start : self._span(right)[0]]
                operator = between.strip(b"() \t\n\\")
                if (text := operator.decode(errors="replace")) in SWAPPED:
                    yield swap(text, start + between.index(operator))


def _children(node: ast.AST) -> Iterator[ast.AST]:
    for field in _BLOCKS:
        yield from getattr(node, field, ())


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in _children(node):
        is_text = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        if is_text or isinstance(child, _Definition | ast.ClassDef):
            continue
        if isinstance(child, ast.stmt):
            yield child
        yield from _statements(child)


def _header(node: ast.stmt) -> Iterator[ast.AST]:
    """All of a statement but its blocks and its annotation."""
    for field, value in ast.iter_fields(node):
        if field not in (*_BLOCKS, "annotation"):
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, ast.AST):
                    yield from ast.walk(part)


def _operands(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    return node.values if isinstance(node, ast.BoolOp) else []


def _holds_a_place(node: ast.stmt) -> bool:
    if isinstance(node, ast.Return):
        return not any(isinstance(part, ast.Name) for part in ast.walk(node))
    return isinstance(node, ast.Pass | ast.Raise)


def _is_bool(node: ast.expr) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(map(_is_bool, node.values))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id in ("bool", "all", "any", "isinstance")
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    is_literal = isinstance(node, ast.Constant) and isinstance(node.value, bool)
    return is_literal or isinstance(node, ast.Compare)
