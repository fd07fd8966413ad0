"""Text from agents and commands, made safe to put in GitHub's Markdown."""

import re
from collections.abc import Iterable, Sequence

from casel.harness.text import one_line, printable


def words(text: str, limit: int = 300) -> str:
    """One line that links nowhere, mentions nobody and closes no issue. Fits a table's cell."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&!$]", r"\\\g<0>", one_line(text, limit))
    # GitHub finds mentions and addresses after it has undone the escapes.
    return re.sub(r"[@#]|:(?=//)|(?<=www)(?=\.)|\b(?i:gh)-(?=\d)", r"\g<0>&#8203;", escaped)


def block(text: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}text\n{printable(text)}\n{fence}"


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *([words(str(cell)) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
