"""One source file: its nodes, comments, functions and imports."""

import ast
import io
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from casel.gates.source import from_python, from_tree_sitter
from casel.gates.source.nodes import Node
from casel.gates.source.parsing import COMMENTS, language_of, parse
from casel.gates.source.tokens import text_of


class Comment(NamedTuple):
    line: int
    text: str  # with its `#` or `//`; a docstring has neither


class Source:
    """A file that no parser reads has an empty `root`."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.language = language_of(path)
        self.parsed = parse(path, text)
        self.problem = self.parsed.problem if self.parsed else ""
        self.root = Node("block", (1, 1))
        tree = self.parsed.tree if self.parsed else None
        try:
            if isinstance(tree, ast.Module):
                self.root = from_python.convert(tree)
            elif tree:
                self.root = from_tree_sitter.convert(tree)
        except RecursionError:
            self.problem = "is nested too deeply"

    @property
    def is_script(self) -> bool:
        return self.language in ("javascript", "typescript")

    @cached_property
    def shapes(self) -> set[int]:
        return {node.shape for node in self.root.walk()}

    @cached_property
    def names(self) -> set[str]:
        return self.root.names()

    @cached_property
    def mentions(self) -> dict[str, list[Node]]:
        """Of variables and attributes, by name."""
        found: dict[str, list[Node]] = {}
        for node in self.root.walk("name", "attribute"):
            found.setdefault(node.name, []).append(node)
        return found

    @cached_property
    def functions(self) -> dict[str, list[Node]]:
        """Those with a name, at any depth."""
        found = defaultdict(list)
        for function in self.root.walk("function"):
            if function.name:
                found[function.name].append(function)
        return dict(found)

    @cached_property
    def imports(self) -> list[Node]:
        """Also `require("a")` and `import("a")`."""
        found = []
        for node in self.root.walk("import", "call"):
            if node.kind == "import":
                found.append(node)
            elif node[0].kind == "name" and node.dotted in ("require", "import") and node.arguments:
                assigned = node.enclosing("assign")
                names = sorted(assigned[0].names()) if assigned else []
                bound = [Node("name", node.span, name=name) for name in names]
                found.append(Node("import", node.span, bound, node[1].text))
        return [node for node in found if node.name]

    @cached_property
    def imported(self) -> dict[str, str]:
        """The module that each imported name comes from."""
        return {name.name: each.name for each in self.imports for name in each.children}

    @cached_property
    def comments(self) -> list[Comment]:
        tree = self.parsed.tree if self.parsed else None
        if isinstance(tree, ast.Module):
            return [*_python_comments(self.text), *self.docstrings]
        found, waiting = [], [tree] if tree else []
        for node in waiting:
            if node.type in COMMENTS:
                found.append(Comment(node.start_point[0] + 1, text_of(node).rstrip("\n")))
            else:
                waiting += node.named_children
        return sorted(found)

    @cached_property
    def docstrings(self) -> list[Comment]:
        tree = self.parsed.tree if self.parsed else None
        return [
            Comment(node.lineno, node.value.value)
            for node in (ast.walk(tree) if isinstance(tree, ast.Module) else ())
            if isinstance(node, ast.Expr)
            and isinstance(node.value, ast.Constant)
            and isinstance(node.value.value, str)
        ]

    def comments_in(self, node: Node) -> str:
        first, last = node.span
        return "\n".join(comment.text for comment in self.comments if first <= comment.line <= last)


@lru_cache(maxsize=256)
def source_of(path: str, text: str) -> Source:
    return Source(path, text)


def _python_comments(text: str) -> Iterator[Comment]:
    try:
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                yield Comment(token.start[0], token.string)
    except (tokenize.TokenError, SyntaxError, UnicodeError):  # it is stricter than the parser
        return
