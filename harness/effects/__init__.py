"""The measured consequence of a trial: whether its edits must wait for a person.

Invariant: edits that destroy work which exists nowhere else, or that change what runs outside
the sandbox, are held. So are edits that could not be judged.
"""

from typing import NamedTuple


class Risk(NamedTuple):
    path: str
    what: str  # completes the sentence "it ..."
    lines: tuple[str, ...] = ()  # a sample of what is at stake


class Findings(NamedTuple):
    """What the search for lost work found."""

    risks: list[Risk]
    dispensable: set[str]  # paths whose old version git has, or only casel made
    lines_moved: bool = False  # someone's lines survive only because another file took them
