"""A file's functions and statements, in the same terms for every language.

Offsets and columns count the bytes of `Parsed.data`.
"""

import re
from typing import NamedTuple

# Calls that tests are not expected to notice.
LOGGING = re.compile(
    r"(?i)(\w+\.)*_?(log|logger|logging|slog|console|warnings?|tracing)(\.|::)"
    r"|(debug|info|warn|trace|deprecate)\w*!?\("
)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Flaw(NamedTuple):
    """One small way to break a statement."""

    edit: Edit
    words: str  # such as "`<` becomes `>=`"


class Statement(NamedTuple):
    line: int
    column: int
    start: int
    key: str  # the same wherever it stands, and however it is formatted
    is_logic: bool  # it does more than log or hold a place
    flaws: tuple[Flaw, ...] = ()


class Function(NamedTuple):
    name: str  # empty if it has none
    owner: str  # the classes and functions around it
    line: int
    last_line: int
    parameters: str
    statements: tuple[Statement, ...]  # at any depth, but not those of named functions inside it
    results: tuple[tuple[int, int], ...]  # where the values that it returns start and end
    is_placeholder: bool  # it only raises an error, returns a constant or does nothing
    is_predicate: bool
    top: int = 0  # Python: where the file's statement that holds it starts
    bare_body: tuple[int, int] | None = None  # JavaScript: a body with no braces
    result_types: tuple[str, ...] = ()  # Go and Rust
    result_list: tuple[int, int] = (0, 0)  # Go: where they are declared
    result_names: tuple[str, ...] = ()  # Go


SWAPPED = {
    "+": "-",
    "-": "+",
    "*": "/",
    "/": "*",
    "//": "*",
    "%": "*",
    "+=": "-=",
    "-=": "+=",
    "<": ">=",
    "<=": ">",
    ">": "<=",
    ">=": "<",
    "==": "!=",
    "!=": "==",
    "===": "!==",
    "!==": "===",
    "&&": "||",
    "||": "&&",
    "and": "or",
    "or": "and",
}


def swap(operator: str, start: int) -> Flaw:
    new = SWAPPED[operator]
    return Flaw(Edit(start, start + len(operator), new), f"`{operator}` becomes `{new}`")
