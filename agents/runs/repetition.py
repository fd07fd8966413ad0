"""Notice turns that do the same things with the same results, in a cycle of any short length."""

import hashlib
import re
from collections.abc import Sequence

MEMORY = 100
ROUNDS = 3

# How long a command took and where an object lay differ each time, and say nothing new.
# Whole seconds and bare numbers stay: they may be a countdown or a count.
_NOISE = re.compile(
    r"(\bin |\(|\t|(?:Time|Duration):? +|; )(\d+\.\d+ ?m?s|\d+ ?ms)\b"
    r"|duration_ms:? [\d.]+|0x[0-9a-f]{6,}"
)


def fingerprint(tree: str, proposals: str, results: str) -> str:
    turn = ascii((tree, proposals, _NOISE.sub("", results)))
    return hashlib.sha256(turn.encode()).hexdigest()[:12]


def repeats(fingerprints: Sequence[str]) -> float:
    """How many times the latest turns have gone round without anything new."""
    first = {value: index for index, value in reversed(list(enumerate(fingerprints)))}
    since = max(first.values(), default=-1) + 1
    stale = fingerprints[since:]
    return len(stale) / len(set(stale)) if stale else 0.0
