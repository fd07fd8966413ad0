"""Text from users, agents and commands, made safe to show."""

import re
from collections.abc import Sequence


def printable(text: str) -> str:
    """Escape what would steer a terminal or hide other text. Line ends and tabs stay."""
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return "".join(
        letter if letter.isprintable() or letter in "\n\t" else ascii(letter)[1:-1]
        for letter in text
    )


def without_colours(text: str) -> str:
    """And without the codes that move the cursor."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)


def one_line(text: str, limit: int = 120) -> str:
    line = printable(" ".join(text[: 4 * limit].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def cut_middle(text: str, limit: int) -> str:
    """Keep the start and the end, where commands say what they did and how they ended."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[-half:]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fair_length(lengths: Sequence[int], total: int) -> int | None:
    """The length to cut texts to so that they fit in `total`, or None if they fit already.

    What the short ones leave goes to the long ones.
    """
    for number, length in enumerate(sorted(lengths)):
        if length > (share := total // (len(lengths) - number)):
            return share
        total -= length
    return None


def first_few(names: Sequence[str], most: int, noun: str = "") -> str:
    """Such as "a, b and 7 more", or with a noun "a, b and 7 more files"."""
    listed, left = ", ".join(names[:most]), len(names) - most
    if left <= 0:
        return listed
    return f"{listed} and {count(left, f'more {noun}')}" if noun else f"{listed} and {left:,} more"


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())
