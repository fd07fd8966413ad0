"""Expand the shell's words as bash would, so far as the text tells."""

import os
import pwd
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from tree_sitter import Node

from casel.harness.shell.scope import UNKNOWN, UNSET, Scope
from casel.harness.shell.syntax import MAX_DEPTH, LimitError, text_of

# Characters that are active only because they were not quoted.
_SPLIT, _OPEN, _COMMA, _CLOSE, _TILDE = map(chr, range(0xFDD4, 0xFDD9))
_ACTIVATE = str.maketrans("{,}~", _OPEN + _COMMA + _CLOSE + _TILDE)
_RESTORE = str.maketrans(_OPEN + _COMMA + _CLOSE + _TILDE + _SPLIT, "{,}~ ")
_MAX_BRACES = 64
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_EXPANSIONS = (*_SUBSTITUTIONS, "simple_expansion", "expansion", "arithmetic_expansion")
WORDS = frozenset(
    {*_EXPANSIONS, "word", "number", "string", "raw_string", "ansi_c_string", "concatenation"}
    | {"translated_string", "command_name", "brace_expression", "array", "regex"}
)


class Expander:
    """`run` reads a substitution, as a node or as text, and returns what it would print."""

    def __init__(self, run: Callable[[Node | str, Scope], str]) -> None:
        self._run = run
        self._depth = 0
        self.variables: set[str] = set()  # every name that was expanded
        self.literal = True  # nothing was expanded

    def words(self, nodes: Sequence[Node], scope: Scope, source: bytes) -> list[str]:
        pieces: list[list[str]] = []
        end = -1
        for node in nodes:
            # The grammar splits a word at an escaped line end, and in a few other places.
            if end < 0 or source[end : node.start_byte].replace(b"\\\n", b""):
                pieces.append([])
            text = self._expand(node, scope)
            is_cut = pieces[-1] and source.endswith(b"$", 0, end) and source[end - 2] != ord("\\")
            if is_cut and node.type != "string" and (name := _leading_name(text)):
                # The grammar takes the last variable of `$a/$b/c` for a `$` and a word.
                value = _SPLIT.join(self._variable(name, scope).split())
                text = pieces[-1].pop().removesuffix("$") + value + text.removeprefix(name)
            pieces[-1].append(text)
            end = node.end_byte
        words = []
        for word in map("".join, pieces):
            if word.isascii():
                words.append(word)
                continue
            self.literal = self.literal and _OPEN not in word
            for field in filter(None, word.split(_SPLIT)):
                words += (_finish(choice, scope) for choice in _braces(field))
        return words

    def value(self, node: Node, scope: Scope) -> str:
        """One word, unsplit, as on the right of an assignment."""
        return _finish(self._expand(node, scope), scope)

    def document(self, text: str, scope: Scope) -> str:
        """Text in which substitutions run and quotes mean nothing, as in an unquoted heredoc.

        The grammar misses backticks there, and a `$(` that starts an indented line.
        """
        parts = []
        at = 0
        while at < len(text):
            letter, following = text[at], text[at + 1 : at + 2]
            end = at + 1
            if letter == "\\" and following and following in "$`\\\n":
                letter, end = following.strip("\n"), at + 2
            elif letter == "`":
                end = _closing_backtick(text, at + 1) + 1
                letter = self._substitute(_unescape(text[at + 1 : end - 1], "$`\\"), scope)
            elif letter == "$" and following == "(":
                end = _closing_parenthesis(text, at + 2) + 1
                code = text[at + 2 : end - 1]
                is_sum = code.startswith("(") and code.endswith(")") and "$(" not in code
                if is_sum and "`" not in code:
                    letter = UNKNOWN
                else:
                    letter = self._substitute(code, scope)
            elif letter == "$" and (following.isidentifier() or following == "{"):
                name, end = _name_at(text, at + 1)
                letter = self._variable(name, scope)
            parts.append(letter)
            at = end
        return "".join(parts)

    def _expand(self, node: Node, scope: Scope, quoted: bool = False) -> str:
        kind = node.type
        if kind == "raw_string":
            return text_of(node)[1:-1]
        if kind == "ansi_c_string":
            self.literal = False
            return _ansi_c(text_of(node)[2:-1])
        if not node.child_count:
            return _unquoted(text_of(node))
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise LimitError(f"it is nested more than {MAX_DEPTH} deep")
        if kind == "string":
            result = self._string(node, scope)
        elif kind in _EXPANSIONS:
            result = self._expansion(node, scope, quoted)
        elif kind == "array":
            result = _SPLIT.join(self._expand(child, scope) for child in node.named_children)
        else:
            children = node.named_children if kind == "translated_string" else node.children
            result = "".join([self._expand(child, scope) for child in children])
        self._depth -= 1
        return result

    def _string(self, node: Node, scope: Scope) -> str:
        """From the source between expansions, because the grammar's pieces leave out spaces."""
        source, start = node.text or b"", node.start_byte
        parts, at = [], source.find(b'"') + 1
        for child in node.named_children:
            if child.type in _EXPANSIONS:
                inner = child.text or b""
                begin = child.start_byte - start + len(inner) - len(inner.lstrip())
                parts.append(_unescape(source[at:begin].decode(errors="replace"), '$`"\\'))
                parts.append(self._expand(child, scope, quoted=True))
                at = child.end_byte - start
        parts.append(_unescape(source[at:-1].decode(errors="replace"), '$`"\\'))
        return "".join(parts)

    def _expansion(self, node: Node, scope: Scope, quoted: bool) -> str:
        self.literal = False
        text = text_of(node).lstrip()
        if text.startswith("`"):
            # The grammar takes the gap in "`a` `b`" for an empty substitution.
            value = self.document(text, scope)
        elif node.type in _SUBSTITUTIONS:
            value = self._run(node, scope).rstrip("\n")
            if node.type == "process_substitution":
                if value.startswith(UNKNOWN):
                    return value
                return UNKNOWN
        elif text in ("$@", "${@}") and scope.arguments is not None:
            return _SPLIT.join(scope.arguments) or _SPLIT
        elif node.type == "simple_expansion":
            value = self._variable(text[1:], scope)
        else:
            value = self._parameter(node, scope)
        if quoted:
            return value
        return _SPLIT.join(value.split()) or _SPLIT

    def _parameter(self, node: Node, scope: Scope) -> str:
        """`${...}` and `$((...))`."""
        first, *others = node.named_children or [node]
        if first.type != "variable_name" or node.type != "expansion":
            inside = self.document(text_of(node).lstrip()[2:], scope)
            name, _, index = inside.partition("[")
            is_list = node.type == "expansion" and index in ("@]}", "*]}")
            if is_list:
                return self._variable(name, scope).replace(" ", _SPLIT)
            return UNKNOWN
        operator = "".join(map(text_of, node.children_by_field_name("operator")))
        operand = "".join(
            self.document(text_of(other), scope)
            if other.type in ("word", "regex") and b"`" in (other.text or b"")
            else self.value(other, scope)
            for other in others
        )
        value = self._variable(text_of(first), scope)
        is_missing = value.startswith(UNSET) or (not value and operator.startswith(":"))
        if operator in (":-", "-", ":=", "="):
            if is_missing and "=" in operator:
                scope.set(text_of(first), operand)
            if is_missing:
                return operand
            return value
        if operator in (":?", "?"):
            if is_missing:
                return UNKNOWN  # the shell stops before it is used
            return value
        if operator == "%" and operand == "/*" and "/" in value:
            return value.rpartition("/")[0]
        if operator in ("", "%", "%%"):
            return value.removesuffix(operand)
        return UNKNOWN

    def _variable(self, name: str, scope: Scope) -> str:
        self.literal = False
        self.variables.add(name)
        return scope.get(name)

    def _substitute(self, code: str, scope: Scope) -> str:
        self.literal = False
        return self._run(code, scope).rstrip("\n")


def _unquoted(text: str) -> str:
    if "\\" not in text:
        return text.translate(_ACTIVATE)
    letters = iter(text)
    return "".join(
        next(letters, "").strip("\n") if letter == "\\" else letter.translate(_ACTIVATE)
        for letter in letters
    )


def _unescape(text: str, special: str) -> str:
    pieces = text.split("\\\\")
    for letter in special.strip("\\"):
        pieces = [piece.replace("\\" + letter, letter) for piece in pieces]
    return "\\".join(piece.replace("\\\n", "") for piece in pieces)


def _ansi_c(text: str) -> str:
    import warnings

    try:
        with warnings.catch_warnings(action="ignore"):
            return text.encode("latin-1", "backslashreplace").decode("unicode_escape")
    except UnicodeError:
        return UNKNOWN


def _finish(word: str, scope: Scope) -> str:
    if word.startswith(_TILDE):
        user, slash, rest = word[1:].partition("/")
        home = _home_of(user) if user else scope.get("HOME")
        word = {"+": scope.cwd, "-": scope.get("OLDPWD")}.get(user, home) + slash + rest
    return word.translate(_RESTORE)


def _home_of(user: str) -> str:
    with suppress(KeyError, ValueError):
        return pwd.getpwnam(user).pw_dir
    return os.path.join("/home", user)


def _braces(word: str) -> Iterator[str]:
    """`a{b,c}` gives `ab` and `ac`. Past a few dozen choices, the rest stays as it is."""
    waiting = [word]
    for _ in range(_MAX_BRACES):
        if not waiting:
            return
        word = waiting.pop()
        head, close, tail = word.partition(_CLOSE)
        before, opened, inside = head.rpartition(_OPEN)
        if not close:
            yield word
        elif opened and _COMMA in inside:
            choices = inside.split(_COMMA, _MAX_BRACES)
            waiting += (before + choice + tail for choice in reversed(choices))
        else:
            waiting.append(before + opened.translate(_RESTORE) + inside + "}" + tail)
    yield from reversed(waiting)


def _leading_name(text: str) -> str:
    if not text or text[0].isdecimal():
        return text[:1]
    return "" if text[0] == "{" else _name_at(text, 0)[0]


def _name_at(text: str, at: int) -> tuple[str, int]:
    start = end = at + (text[at] == "{")
    while end < len(text) and (text[end].isalnum() or text[end] == "_"):
        end += 1
    if text[at] != "{":
        return text[start:end], end
    if text[end : end + 1] == "}":
        return (text[start:end], end + 1)
    return ("?", end)


def _closing_backtick(text: str, at: int) -> int:
    while at < len(text) and text[at] != "`":
        at += 2 if text[at] == "\\" else 1
    return at


def _closing_parenthesis(text: str, at: int) -> int:
    depth, quote = 1, ""
    while at < len(text):
        letter = text[at]
        if letter == "\\" and quote != "'":
            at += 1
        elif quote:
            quote = "" if letter == quote else quote
        elif letter in "'\"":
            quote = letter
        elif letter in "()":
            depth += 1 if letter == "(" else -1
            if not depth:
                break
        at += 1
    return at
