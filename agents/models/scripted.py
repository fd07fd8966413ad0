"""Replies from a file of JSON Lines, in place of a model."""

import codecs
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from casel.agents.models import replies
from casel.agents.state import Answer, Call
from casel.agents.team.roles import FOUNDER
from casel.sandboxes.errors import UsageError

MAX_BYTES = 200_000_000


class Script(NamedTuple):
    content: bytes
    by_role: dict[str, list[str]]


def read(path: str | Path) -> Script:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
        with open(path, "rb") as file:
            return parse(file.read(MAX_BYTES), str(path))
    except OSError as error:
        raise UsageError(f"the script {path} cannot be read: {error.strerror}") from None


def parse(content: bytes, name: str) -> Script:
    """Each role follows its own lines, so a recording outlasts a change in the order of turns."""
    lines = defaultdict(list)
    for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if line.strip():
            try:
                lines[replies.parse(line, replies.Line).role].append(line.decode())
            except replies.BadReply as error:
                raise UsageError(f"{name}, line {number}, is no reply: {error}") from None
    if FOUNDER not in lines:
        raise UsageError(f"{name} holds no reply for the {FOUNDER}")
    return Script(content, dict(lines))


def as_calls(line: str, turn: int) -> Answer:
    """The line as a model would send it: its note as text, and a tool call for each action."""
    reply = json.loads(line)
    calls = [
        Call(id=f"call_{turn}_{step}", name=action.pop("type"), arguments=json.dumps(action))
        for step, action in enumerate(reply["actions"])
    ]
    return Answer(text=reply.get("note", ""), calls=calls)
