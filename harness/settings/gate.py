"""The tables [gate] and [[check]]."""

from typing import Literal, NamedTuple

Moment = Literal["turn", "milestone", "merge"]


class GateSettings(NamedTuple):
    setup: str = ""
    carry: tuple[str, ...] = ()


class Check(NamedTuple):
    name: str
    run: str
    when: tuple[Moment, ...] = ("turn", "milestone", "merge")
