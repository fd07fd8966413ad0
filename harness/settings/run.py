"""The tables [run], [role.NAME] and [[milestone]]."""

from typing import Literal, NamedTuple


class RunSettings(NamedTuple):
    max_turns: int = 200
    on_review: Literal["wait", "continue"] = "wait"


class RoleSettings(NamedTuple):
    model: str = ""


class Milestone(NamedTuple):
    id: str
    goal: str
    criteria: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()
    evidence: Literal["test", "gate"] = "test"
