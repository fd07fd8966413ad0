"""A conversation as a short text, with which the next one begins.

No model writes it, so it costs nothing and invents nothing. It is text, not messages, because
servers bind reasoning to all that came before it, and refuse calls that come without theirs.
"""

from collections.abc import Sequence

from casel.agents.models import replies
from casel.agents.models.api import Message
from casel.agents.runs.prompt import newest
from casel.agents.state import Call
from casel.harness.text import count, cut_middle, one_line

TITLE = "Your earlier turns"


def turns_of(messages: Sequence[Message]) -> list[list[Message]]:
    """Each reply, with all that casel said after it."""
    turns: list[list[Message]] = []
    for message in messages:
        if message.kind == "reply":
            turns.append([])
        if turns:
            turns[-1].append(message)
    return turns


def summary(
    earlier: Sequence[str], messages: Sequence[Message], size: int
) -> tuple[str, list[str]]:
    """The latest turns in full, after an outline of the others; and the outline of all.

    `earlier` is the outline that the last compaction returned.
    """
    turns = turns_of(messages)
    outlines = [*earlier, *map(_outline, turns)]
    whole = newest([cut_middle(_in_full(turn), size * 2 // 3) for turn in turns], size * 2 // 3)
    older = outlines[: len(outlines) - len(whole)]
    kept = newest(older, size // 3)
    if left_out := len(older) - len(kept):
        kept.insert(0, f"[{count(left_out, 'turn')} left out]")
    return "\n\n".join([*kept, *whole]), newest(outlines, size // 3)


def _in_full(turn: Sequence[Message]) -> str:
    calls = {call.id: call for call in turn[0].calls}
    lines = []
    for message in turn:
        if message.call in calls:
            lines.append(f"You called {calls[message.call].name} {calls[message.call].arguments}")
        lines.append(message.text)
    return "\n".join(filter(None, lines))


def _outline(turn: Sequence[Message]) -> str:
    """The model's own words, and how each call ended. A person's answer cannot be had again."""
    calls = {call.id: call for call in turn[0].calls}
    lines = [one_line(turn[0].text, 400)]
    for message in turn[1:]:
        call = calls.get(message.call)
        if call and call.name != "ask":
            lines.append(f"{_title(call)} {one_line(message.text.partition(chr(10))[0], 160)}")
        else:
            lines.append(f"{_title(call) if call else ''} {one_line(message.text, 600)}".strip())
    return "\n".join(filter(None, lines))


def _title(call: Call) -> str:
    first = next(iter((replies.arguments_of(call) or {}).values()), "")
    return one_line(f"{call.name} {first}", 160)
