"""Parse one file: Python with `ast`, and the other languages with tree-sitter."""

import ast
import importlib
import os
import warnings
from functools import cache, lru_cache
from typing import Literal, NamedTuple

import tree_sitter

Language = Literal["python", "javascript", "typescript", "go", "rust", "java"]
MAX_BYTES = 1_000_000
COMMENTS = ("comment", "line_comment", "block_comment")  # their types in the grammars

# For each ending: the language, its grammar's package, and the function that gives the grammar.
_JAVASCRIPT: tuple[Language, str, str] = ("javascript", "tree_sitter_javascript", "language")
_GRAMMARS: dict[str, tuple[Language, str, str]] = {
    ".py": ("python", "", ""),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), _JAVASCRIPT),
    **dict.fromkeys(
        (".ts", ".mts", ".cts"), ("typescript", "tree_sitter_typescript", "language_typescript")
    ),
    ".tsx": ("typescript", "tree_sitter_typescript", "language_tsx"),
    ".go": ("go", "tree_sitter_go", "language"),
    ".rs": ("rust", "tree_sitter_rust", "language"),
    ".java": ("java", "tree_sitter_java", "language"),  # only to compare the base's tests
}


class Parsed(NamedTuple):
    """`tree` is None only where `problem` says why. tree-sitter gives one despite an error."""

    language: Language
    data: bytes  # the text as UTF-8; the columns and offsets of both parsers count its bytes
    tree: ast.Module | tree_sitter.Node | None
    problem: str = ""  # completes "the file ..."


def language_of(path: str) -> Language | None:
    grammar = _GRAMMARS.get(os.path.splitext(path)[1])
    return grammar[0] if grammar else None


def parse(path: str, text: str, *, remember: bool = True) -> Parsed | None:
    """None for a file in none of the languages. `text` is as `Contents.text` gives it."""
    ending = os.path.splitext(path)[1]
    if ending not in _GRAMMARS:
        return None
    return _remembered(ending, text) if remember else _parse(ending, text)


@lru_cache(maxsize=64)
def _remembered(ending: str, text: str) -> Parsed:
    return _parse(ending, text)


def _parse(ending: str, text: str) -> Parsed:
    language, package, function = _GRAMMARS[ending]
    data = text.encode(errors="surrogateescape")
    if len(data) > MAX_BYTES:
        return Parsed(language, data, None, f"is larger than {MAX_BYTES:,} bytes")
    if language == "python":
        return _parse_python(data)
    root = tree_sitter.Parser(_grammar(package, function)).parse(data).root_node
    return Parsed(language, data, root, "does not parse in full" if root.has_error else "")


def _parse_python(data: bytes) -> Parsed:
    try:
        with warnings.catch_warnings(action="ignore"):
            return Parsed("python", data, ast.parse(data))
    except (SyntaxError, ValueError):
        return Parsed("python", data, None, "does not parse")
    except (RecursionError, MemoryError):
        return Parsed("python", data, None, "is nested too deeply")


@cache
def _grammar(package: str, function: str) -> tree_sitter.Language:
    return tree_sitter.Language(getattr(importlib.import_module(package), function)())
