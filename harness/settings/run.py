"""The tables [run], [role.NAME] and [[milestone]]."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Price(NamedTuple):
    """For a million tokens, in the user's own currency."""

    input: float
    output: float
    cached: float | None = None  # input that the provider had cached; by default as `input`
    cache_write: float | None = None  # input that it says it has stored; by default 1.25 × `input`


class RunSettings(NamedTuple):
    max_turns: int = 200
    max_tokens: int = 10_000_000
    max_cost: float | None = None  # unset: a default that applies where prices are known
    max_minutes: float = 300.0
    max_attempts: int = 5  # of an external agent, on each milestone
    on_review: Literal["wait", "continue"] = "wait"
    on_hold: Literal["wait", "continue"] = "continue"
    mend_turns: int = 3
    command_timeout: float = 600.0
    reply_tokens: int = 32_000
    context_tokens: int = 128_000
    prompt_characters: int | None = None
    side_share: float = 0.25  # of the tokens, for the roles other than the founder
    retries: int = 5
    prices: Mapping[str, Price] = {}

    def problem(self) -> str | None:
        if self.context_tokens < 4000:
            return "context_tokens must be at least 4000"
        if self.side_share > 1:
            return "side_share must be at most 1"
        if self.prompt_characters is not None and self.prompt_characters < 8000:
            return "prompt_characters must be at least 8000"
        for key in ("command_timeout", "reply_tokens"):
            if not getattr(self, key):
                return f"{key} must be more than 0"
        return None


class Joins(NamedTuple):
    """A role joins when the run reaches any one of these."""

    files: int | None = None  # written so far
    milestones: int | None = None  # closed so far
    share: float | None = None  # of the milestones closed
    questions: int | None = None  # design questions that are open
    remaining: int | None = None  # milestones left, the present one included


class RoleSettings(NamedTuple):
    """A key that is left out keeps the value of the built-in role."""

    model: str | None = None
    enabled: bool | None = None
    brief: str | None = None
    duty: Literal["build", "decide", "assist", "review"] | None = None
    writes: tuple[str, ...] | None = None
    owns: tuple[str, ...] | None = None
    closes: Literal["all", "last", "none"] | None = None
    joins: Joins | None = None


class Milestone(NamedTuple):
    id: str
    goal: str
    criteria: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()
    evidence: Literal["test", "gate"] = "test"

    def problem(self) -> str | None:
        if not self.id or not all(letter.isalnum() or letter in "-_." for letter in self.id):
            return f"the id {self.id!r:.60} must be letters, digits, `-`, `_` and `.`"
        if not self.goal.strip():
            return "the goal is empty"
        if not all(command.strip() for command in self.accept):
            return "an accept command is empty"
        return None
