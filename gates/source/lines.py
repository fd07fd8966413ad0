"""Which lines of a text are new."""

from collections import Counter
from difflib import SequenceMatcher

_MOST_PAIRS = 25_000_000  # of old and new lines; difflib's time can grow with their number


def changed_lines(old: str, new: str) -> frozenset[int]:
    """The lines of `new`, from 1, that were added or edited. Blank lines and indents aside."""
    before, after = ([line.strip() for line in text.split("\n")] for text in (old, new))
    start = _common_length(before, after)
    before, after = before[start:], after[start:]
    end = _common_length(before[::-1], after[::-1])
    before, after = before[: len(before) - end], after[: len(after) - end]
    kept = _kept(before, after)
    return frozenset(start + at + 1 for at, line in enumerate(after) if line and at not in kept)


def _common_length(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _kept(before: list[str], after: list[str]) -> set[int]:
    if len(before) * len(after) <= _MOST_PAIRS:
        blocks = SequenceMatcher(None, before, after).get_matching_blocks()
        return {at for _, first, size in blocks for at in range(first, first + size)}
    left, kept = Counter(before), set()
    for at, line in enumerate(after):
        if left[line]:
            left[line] -= 1
            kept.add(at)
    return kept
