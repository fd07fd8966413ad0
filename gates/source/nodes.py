"""One small syntax tree for all languages, so that a pattern is written once.

Comments, docstrings, type hints, casts and brackets are not in it. The children of each kind:

    block      statements                       function   list of params, block, decorators...
    class      list of bases, block, decorators...; also Rust's `impl`, `trait` and `mod`
    param      [default]                        import     the names that it binds
    if         condition, then, [else]; also `a ? b : c`
    switch     subject, cases...                case       list of labels, block
    loop       target, what it runs over or on, block
    try        block, catches..., [finally]     catch      list of error types, block
    with       list of items, block             finally    block
    assign     target, value                    assert     condition, [message]
    return, await   [value]                     raise      [value], [cause]
    call       callee, arguments...
    attribute  object                           index      object, key
    binary     left, right                      unary      operand
    list       items                            map        pairs
    pair       key, value; also `key=value` in a call
    name, literal, jump (`break`, `continue`)   other      whatever it holds
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

Kind = Literal[
    "block", "function", "class", "param", "import", "if", "switch", "case", "loop", "try",
    "catch", "finally", "with", "assign", "assert", "return", "raise", "await", "call",
    "attribute", "index", "binary", "unary", "list", "map", "pair", "name", "literal", "jump",
    "other",
]  # fmt: skip
Scalar = str | int | float | bool | None
Span = tuple[int, int]  # the first and last line
_MAX_DEPTH = 200  # patterns may recurse


class Node:
    __slots__ = ("children", "depth", "kind", "name", "parent", "shape", "span", "type", "value")

    def __init__(
        self,
        kind: Kind,
        span: Span,
        children: Iterable[Node] = (),
        name: str = "",
        value: Scalar = None,
        type: str = "",
    ) -> None:
        self.kind = kind
        self.span = span
        self.children = tuple(children)
        self.name = name  # also an operator, or the module of an import
        self.value = value  # of a literal; the original of an imported name; a method's receiver
        self.type = type  # as written, of a parameter or a function's result in Go and Rust
        self.parent: Node | None = None
        self.depth: int = 1
        for child in self.children:
            child.parent = self
            self.depth = max(self.depth, child.depth + 1)
        if self.depth > _MAX_DEPTH:
            raise RecursionError
        # Equal for code that differs only in layout. It holds within one process.
        self.shape: int = hash((kind, name, repr(value), *[c.shape for c in self.children]))

    def __getitem__(self, at: int) -> Node:
        return self.children[at]

    def __repr__(self) -> str:
        parts = [self.kind, self.name, repr(self.value) if self.kind == "literal" else ""]
        return f"({' '.join(filter(None, [*parts, *map(repr, self.children)]))})"

    @property
    def line(self) -> int:
        return self.span[0]

    def walk(self, *kinds: Kind, functions: bool = True) -> Iterator[Node]:
        """Itself and all within it, in order. `functions` is whether to enter inner functions."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            if not kinds or node.kind in kinds:
                yield node
            if functions or node is self or node.kind != "function":
                waiting += node.children[::-1]

    def ancestors(self) -> Iterator[Node]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    def enclosing(self, kind: Kind) -> Node | None:
        return next((node for node in self.ancestors() if node.kind == kind), None)

    def is_within(self, other: Node) -> bool:
        return self is other or other in self.ancestors()

    def later_statements(self) -> tuple[Node, ...]:
        if not self.parent or self.parent.kind != "block":
            return ()
        return self.parent.children[self.parent.children.index(self) + 1 :]

    @property
    def dotted(self) -> str:
        """`a.b.c` for both `a.b.c` and `a().b[0].c()`. Empty parts for what has no name."""
        if self.kind == "attribute":
            return f"{self[0].dotted}.{self.name}"
        if self.kind in ("call", "index", "await") and self.children:
            return self[0].dotted
        return self.name if self.kind == "name" else ""

    @property
    def last_name(self) -> str:
        return self.dotted.rpartition(".")[2]

    @property
    def first_name(self) -> str:
        return self.dotted.partition(".")[0]

    @property
    def arguments(self) -> tuple[Node, ...]:
        return self.children[1:] if self.kind == "call" else ()

    @property
    def params(self) -> list[str]:
        return [param.name for param in self[0].children if param.name not in ("self", "cls")]

    @property
    def body(self) -> Node:
        """Of a function, class, case, catch or with."""
        return self[1]

    @property
    def decorators(self) -> tuple[Node, ...]:
        return self.children[2:] if self.kind in ("function", "class") else ()

    @property
    def text(self) -> str:
        """Of a string. Empty for all else."""
        return self.value if self.kind == "literal" and isinstance(self.value, str) else ""

    def names(self) -> set[str]:
        """The variables, functions and attributes that it mentions."""
        return {node.name for node in self.walk("name", "attribute")}

    def strings(self) -> list[str]:
        return [node.text for node in self.walk("literal") if node.text]


def block(span: Span, statements: Iterable[Node]) -> Node:
    """Blocks directly within it are dissolved."""
    flat = [s for each in statements for s in (each.children if each.kind == "block" else [each])]
    return Node("block", span, flat)
