"""Add and remove values in JSON text, and leave every other character as the user wrote it.

A place is the keys and positions that lead to a value. Comments are passed over.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Place = Sequence[str | int]

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_SPACE = " \t\r\n"
_GAP = re.compile(f"[{_SPACE},:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str | int
    start: int  # of its key, if it has one
    value: int
    end: int


def without_comments(text: str) -> str:
    """Each character stays at its position."""
    if "//" not in text and "/*" not in text:
        return text
    return _STRING_OR_COMMENT.sub(lambda m: m[0] if m[0][0] == '"' else " " * len(m[0]), text)


def added(text: str, place: Place, key: str | None, value: Any) -> str:
    """At the end of the object at `place`, or with no `key` of the array."""
    opening, members = _container(text, place)
    label = "" if key is None else f"{json.dumps(key)}: "
    if not members:  # with no space before it, by which `was_empty` knows
        new = label + _written(text, value, opening)
        return text[: opening + 1] + new + text[opening + 1 :]
    last = members[-1]
    before = text[: last.start]
    gap = before[len(before.rstrip(_SPACE)) :]
    if "\n" in gap:
        gap = _line_end(text) + gap.rpartition("\n")[2]
    new = f",{gap}{label}{_written(text, value, last.start)}"
    return text[: last.end] + new + text[last.end :]


def was_empty(text: str, place: Place) -> bool:
    """Whether the object or array may have been the user's own, and empty until `added`."""
    opening, members = _container(text, place)
    return not members or members[0].start == opening + 1


def replaced(text: str, place: Place, value: Any) -> str:
    members = _container(text, place[:-1])[1]
    member = members[_position(members, place[-1])]
    return text[: member.value] + _written(text, value, member.start) + text[member.end :]


def removed(text: str, place: Place) -> str:
    """The reverse of `added`. Comments stay."""
    members, bare = _container(text, place[:-1])[1], without_comments(text)
    _, start, _, end = members[position := _position(members, place[-1])]
    if position:
        comma = bare.index(",", members[position - 1].end)
        return text[:comma] + _up_to_space(text[comma + 1 : start]) + text[end:]
    if members[1:]:
        comma = bare.index(",", end)
        return text[:start] + text[end:comma] + text[comma + 1 :].lstrip(_SPACE)
    return text[:start] + text[end:]


def _up_to_space(gap: str) -> str:
    """After a comment, the line's end is needed."""
    return gap if gap.strip(_SPACE) else ""


def _container(text: str, place: Place) -> tuple[int, list[_Member]]:
    """Where it opens, and what it holds."""
    bare = without_comments(text)
    opening = _next(bare, 0)
    for key in place:
        members = _members(bare, opening)
        opening = members[_position(members, key)].value
    return opening, _members(bare, opening)


def _position(members: Sequence[_Member], key: str | int) -> int:
    """Of two with the same key, the last counts."""
    return max(position for position, member in enumerate(members) if member.key == key)


def _members(bare: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    start = _next(bare, opening + 1)
    while bare[start] not in "]}":
        key: str | int = len(members)
        value = start
        if bare[opening] == "{":
            key, end = _DECODER.raw_decode(bare, start)
            value = _next(bare, end)
        members.append(_Member(key, start, value, end := _DECODER.raw_decode(bare, value)[1]))
        start = _next(bare, end)
    return members


def _next(bare: str, position: int) -> int:
    gap = _GAP.match(bare, position)
    assert gap
    return gap.end()


def _written(text: str, value: Any, position: int) -> str:
    """In the text's own style, and indented as the line that holds `position`."""
    step = re.search(r'^[ \t]+(?=")', text, re.MULTILINE)
    line = text[text.rfind("\n", 0, position) + 1 :]
    indent = line[: len(line) - len(line.lstrip(" \t"))]
    lines = json.dumps(value, indent=step[0] if step else 2, ensure_ascii=False).split("\n")
    return (_line_end(text) + indent).join(lines)


def _line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
