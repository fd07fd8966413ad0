"""Cut a script into steps that run one after another, so that chosen commands stand alone.

It cuts at `;`, `&&`, `||` and line ends, also inside `if`, `{ }` and `( )`. A pipeline, a loop or
a command with its substitutions is never cut.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from casel.harness.shell import syntax

_CHAINS = ("list", "pipeline", "redirected_statement", "negated_command", "heredoc_redirect")
_GROUPS = ("subshell", "compound_statement", "if_statement")


class Step(NamedTuple):
    before: str  # whole statements that run first
    text: str
    spans: tuple[tuple[int, int], ...]  # of the script's bytes
    on_success: int | None  # the step that follows; None ends the script
    on_failure: int | None
    on_exit: tuple[int | None, int | None] = (None, None)  # the same two, if it ends its shell
    subshells: tuple[int, ...] = ()  # that it is in, from the outermost
    is_tested: bool = False  # `set -e` ignores its failure

    @property
    def command(self) -> str:
        return f"{self.before}{self.text}".strip()

    def holds(self, offset: int) -> bool:
        return any(start <= offset < end for start, end in self.spans)


class _Piece(NamedTuple):
    """A pipeline in a chain of `&&` and `||`."""

    operator: str  # before it; empty for the first
    start: int
    end: int
    body: str = ""  # of its heredoc, where later pieces stand between the two


class _Context(NamedTuple):
    on_success: int | None = None
    on_failure: int | None = None
    on_exit: tuple[int | None, int | None] = (None, None)
    subshells: tuple[int, ...] = ()
    is_tested: bool = False

    def then(self, step: int | None) -> "_Context":
        return self._replace(on_success=step, on_failure=step)


def steps_of(source: bytes, chosen: Collection[int]) -> list[Step]:
    """`chosen` are the offsets of the commands. The script starts with the last step."""
    cutter = _Cutter(source, chosen)
    cutter.block(syntax.parse(source).named_children, _Context())
    return cutter.steps


class _Cutter:
    """Works from the end, so that each step can name those that follow it."""

    def __init__(self, source: bytes, chosen: Collection[int]) -> None:
        self.steps: list[Step] = []
        self._source = source
        self._chosen = chosen

    def block(self, nodes: Sequence[Node], context: _Context) -> int:
        """Returns its first step."""
        waiting = [node for node in nodes if node.type != "comment"]
        while waiting:
            last = waiting.pop()
            start = last.start_byte
            while waiting and not self._is_chosen(waiting[-1].start_byte, waiting[-1].end_byte):
                start = waiting.pop().start_byte
            context = context.then(self._chain(last, start, context))
        return len(self.steps) - 1

    def _chain(self, node: Node, start: int, context: _Context) -> int:
        """The statements from `start` up to it hold no chosen command."""
        pieces = self._pieces(node)
        while pieces:
            group = [pieces.pop()]
            if not self._is_chosen(*group[0][1:3]):
                is_head = not self._is_chosen(node.start_byte, group[0].end)
                while pieces and not self._is_chosen(*pieces[-1][1:3]):
                    if not (is_head or pieces[-1].operator == group[0].operator):
                        break
                    group.insert(0, pieces.pop())
            first = self._group(node, group, node.start_byte if pieces else start, context)
            if group[0].operator == "&&":
                context = context._replace(on_success=first, is_tested=True)
            else:
                context = context._replace(on_failure=first, is_tested=True)
        return first

    def _group(self, node: Node, group: list[_Piece], start: int, context: _Context) -> int:
        begin, end = group[0].start, group[-1].end
        text = self._text(begin, end) + "".join(piece.body for piece in group)
        before, earlier = self._text(start, node.start_byte), (start, node.start_byte)
        if not self._is_chosen(begin, end):
            return self._add(before, text, (earlier, (begin, end)), context)
        inner = node.descendant_for_byte_range(begin, end)
        if inner and inner.type in _GROUPS and inner.byte_range == (begin, end):
            first = self._compound(inner, context)
        else:
            first = self._add("", text, ((begin, end),), context)
        if not before:
            return first
        is_tested = context.is_tested and end == node.end_byte
        return self._add("", before, (earlier,), context.then(first)._replace(is_tested=is_tested))

    def _compound(self, node: Node, context: _Context) -> int:
        if node.type == "subshell":
            context = context._replace(
                on_exit=(context.on_success, context.on_failure),
                subshells=(*context.subshells, node.start_byte),
            )
        if node.type != "if_statement":
            return self.block(node.named_children, context)
        clauses = [child for child in node.children if child.type.endswith("_clause")]
        if clauses and clauses[-1].type == "else_clause":
            otherwise = self.block(clauses.pop().named_children, context)
        else:
            otherwise = self._add("", "true", (), context)
        for clause in reversed([node, *clauses]):
            then = next(child for child in clause.children if child.type == "then").start_byte
            own = [child for child in clause.named_children if not child.type.endswith("_clause")]
            body = self.block([child for child in own if child.start_byte > then], context)
            tested = context._replace(on_success=body, on_failure=otherwise, is_tested=True)
            otherwise = self.block([child for child in own if child.start_byte < then], tested)
        return otherwise

    def _pieces(self, node: Node) -> list[_Piece]:
        """By the operators' places: the grammar nests pipes and redirects otherwise than bash."""
        pieces, operator, start = [], "", node.start_byte
        heredoc, end = None, node.end_byte
        for token in _tokens(node):
            if token.type == "heredoc_start" and token.parent:
                heredoc, end = token, token.parent.end_byte
                continue
            body = ""
            if heredoc and token.start_byte < end:
                begin, _ = syntax.heredoc_span(heredoc, self._source)
                body, heredoc = self._text(begin - 1, end), None
            pieces.append(self._piece(operator, start, token.start_byte, body))
            operator, start = token.type, token.end_byte
        moved = sum(len(piece.body.encode()) for piece in pieces)
        return [*pieces, self._piece(operator, start, node.end_byte - moved, "")]

    def _piece(self, operator: str, start: int, end: int, body: str) -> _Piece:
        """Without the space and the escaped line ends around it."""
        text = self._source[start:end].replace(b"\\\n", b"  ")
        start += len(text) - len(text.lstrip())
        return _Piece(operator, start, start + len(text.strip()), body)

    def _add(
        self, before: str, text: str, spans: tuple[tuple[int, int], ...], context: _Context
    ) -> int:
        self.steps.append(Step(before, text, spans, *context))
        return len(self.steps) - 1

    def _is_chosen(self, start: int, end: int) -> bool:
        return any(start <= offset < end for offset in self._chosen)

    def _text(self, start: int, end: int) -> str:
        return self._source[start:end].decode()


def _tokens(node: Node) -> Iterator[Node]:
    """A statement's own `&&`, `||` and heredoc delimiters, in order and without recursion."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if node.type in _CHAINS:
            waiting += reversed(node.children)
        elif node.type in ("&&", "||", "heredoc_start"):
            yield node
