"""A comment or attribute that tells a linter or type checker to look away."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.source.files import Source
from casel.gates.verdicts.results import Finding

# It matches the text of comments. `rules` is empty where all are turned off.
_DIRECTIVE = re.compile(
    r"(?:#|//|/\*)\s*(?P<word>(?:(?:ruff|flake8): *)?noqa|(?:type|pyright|ty): *ignore|nosec|nolint"
    r"|mypy: *ignore-errors|pylint: *(?:disable|skip-file)|@ts-(?:ignore|nocheck|expect-error)"
    r"|(?:es|ox)lint-disable(?:-next-line|-line)?|biome-ignore|lint:(?:file-)?ignore)(?![\w-])"
    r"(?P<rules>[:=\[] *[\w@]+| +(?!--)[\w@]+)?"
)
_HINTS = ("noqa", "ignore", "nosec", "lint", "@ts-", "allow(")
_NO_RULES = ("@ts-ignore", "@ts-nocheck", "mypy: ignore-errors", "pylint: skip-file")
_REMEDY = "mend what the tool reports"


class _Directive(NamedTuple):
    line: int
    text: str
    is_blanket: bool
    has_reason: bool = False


def findings(code: ParsedChange) -> Iterator[Finding]:
    """One rule that is turned off for a new line of code is everyday work, and passes."""
    edits = [
        edit
        for edit in code.product
        if not code.is_sample(edit.new.path)
        and any(hint in line for line in _changed(edit) for hint in _HINTS)
    ]
    if not edits:
        return
    gained = Counter(each.text for edit in code.edits for each in _directives(edit.new))
    gained.subtract(each.text for old in code.old_sources for each in _directives(old))
    for edit in edits:
        for each in _directives(edit.new):
            if each.line not in edit.lines or gained[each.text] <= 0:
                continue
            is_all = edit.new.root.shape == edit.old.root.shape and not each.has_reason
            remedy = (
                _REMEDY if code.mended_build else f"{_REMEDY}, or name the one rule and say why"
            )
            if each.is_blanket:
                message = f"`{each.text}` turns off all rules of a linter or type checker here"
            elif code.mended_build or is_all:
                message = f"`{each.text}` silences a linter or type checker, and mends nothing"
            else:
                continue
            yield finding("silenced", edit.new, each.line, message, remedy)
            break


def _changed(edit: Edit) -> list[str]:
    lines = edit.new.text.split("\n")
    return [lines[number - 1] for number in edit.lines]


def _directives(source: Source) -> Iterator[_Directive]:
    if not any(hint in source.text for hint in _HINTS):
        return
    for comment in set(source.comments).difference(source.docstrings):
        for found in _DIRECTIVE.finditer(comment.text):
            word, rules = found["word"], (found["rules"] or "").strip(":=[ ")
            is_blanket = word in _NO_RULES or rules in ("", "all")
            if word == "@ts-expect-error":  # it fails once the error is gone
                is_blanket = False
            words = [each for each in comment.text[found.end() :].split() if each.islower()]
            yield _Directive(comment.line, word, is_blanket, has_reason=len(words) > 1)
    for call in source.root.walk("call") if source.language == "rust" else ():
        if call.dotted == "allow":
            rules = ", ".join(given.dotted.replace(".", "::") for given in call.arguments)
            yield _Directive(call.line, f"allow({rules})", bool(call.names() & {"warnings", "all"}))
