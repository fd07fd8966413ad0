"""What is sent to a model."""

from typing import NamedTuple


class Prompt(NamedTuple):
    system: str
    user: str


def estimate_tokens(text: str) -> int:
    """On the high side: code averages more than three bytes a token."""
    return len(text.encode(errors="replace")) // 3 + 1
