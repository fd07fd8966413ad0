"""The shell parser, and the limits on what is read."""

import os
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from itertools import pairwise

import tree_sitter

MAX_BYTES = 500_000
MAX_EXPANDED = 4 * MAX_BYTES
MAX_DEPTH = 50
MAX_COMMANDS = 20_000
_MAX_REPAIRS = 8
_BLANK = b"." * 10 + b"\n" + b"." * 245


class LimitError(Exception):
    """The command is past a limit. The message says which."""


def parse(source: bytes) -> tree_sitter.Node:
    """The tree's offsets are those of `source`, but the body of a heredoc may be blanked.

    The grammar ends a heredoc at any line that begins like its delimiter, and trips over some
    bodies. Such a body is found by bash's rule, hidden from the grammar, and the text read again.
    """
    parser = tree_sitter.Parser(_grammar())
    root = parser.parse(source).root_node
    at = repairs = 0
    while repairs < _MAX_REPAIRS and (at := source.find(b"<<", at) + 1):
        operator = root.descendant_for_byte_range(at - 1, at + 1)
        if operator and operator.type in ("<<", "<<-"):
            start = operator.next_sibling
        else:
            start = None
        if not (start and start.type == "heredoc_start" and start.parent):
            continue
        begin, end = heredoc_span(start, source)
        if not (ends_at(start.parent, source, end) or _is_in_backticks(start)):
            source = source[:begin] + source[begin:end].translate(_BLANK) + source[end:]
            root, repairs = parser.parse(source).root_node, repairs + 1
    return root


def _is_in_backticks(node: tree_sitter.Node) -> bool:
    """That text is read again from the tree, so nothing in it may be blanked."""
    outer = node.parent
    while outer and not (outer.type == "command_substitution" and outer.children[0].type == "`"):
        outer = outer.parent
    return outer is not None


def with_lines_apart(source: bytes) -> bytes:
    """The grammar joins a line that starts with a backslash to the one before; a space stops it."""
    for _ in range(_MAX_REPAIRS):
        if b"\n\\" not in source:
            return source
        root, cuts, at = parse(source + b"\n"), [0], 0
        while at := source.find(b"\n\\", at) + 1:
            node = root.descendant_for_byte_range(at, at + 1) or root
            is_gap = node.child_count and node.type not in ("string", "heredoc_body")
            if is_gap or (node.type == "word" and node.start_byte < at):
                cuts.append(at)
        if len(cuts) == 1:
            return source
        source = b" ".join(source[start:end] for start, end in pairwise([*cuts, len(source)]))
    raise LimitError("it has too many lines that start with a backslash")


def heredoc_span(start: tree_sitter.Node, source: bytes) -> tuple[int, int]:
    """Where bash takes the body to begin and end; `start` is the delimiter after `<<`."""
    delimiter = (start.text or b"").translate(None, b"'\"\\")
    if source[max(start.start_byte - 8, 0) : start.start_byte].rstrip().endswith(b"<<-"):
        tabs = b"\t"
    else:
        tabs = b""
    line_end = start.end_byte
    for sibling in start.parent.children if start.parent and not start.parent.is_error else ():
        if sibling.type not in ("heredoc_body", "heredoc_end"):
            line_end = max(line_end, sibling.end_byte)
    begin = end = source.find(b"\n", line_end) + 1 or len(source)
    while (stop := source.find(b"\n", end)) >= 0 and source[end:stop].lstrip(tabs) != delimiter:
        end = stop + 1
    return begin, end


def ends_at(heredoc: tree_sitter.Node, source: bytes, end: int) -> bool:
    """Whether the grammar closed the heredoc on the line that starts at `end`."""
    return not heredoc.has_error and heredoc.end_byte == source.find(b"\n", end)


def text_of(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode(errors="replace")


@cache
def _grammar() -> tree_sitter.Language:
    """Load only the compiled grammar: its package imports importlib.resources, which is slow."""
    package = _find("tree_sitter_bash", None)
    binding = _find("tree_sitter_bash._binding", [os.path.dirname(package.origin or "")])
    assert binding.loader
    module = binding.loader.create_module(binding)
    assert module
    binding.loader.exec_module(module)
    return tree_sitter.Language(module.language())


def _find(name: str, folders: list[str] | None) -> ModuleSpec:
    spec = PathFinder.find_spec(name, folders)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}")
    return spec
