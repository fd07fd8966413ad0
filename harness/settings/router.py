"""The tables [[rule]] and [[tool]], and the router's own."""

from typing import Literal, NamedTuple


class RouterSettings(NamedTuple):
    approvals: bool = True


class Rule(NamedTuple):
    match: str
    then: Literal["allow", "ask", "deny"]


class Tool(NamedTuple):
    name: str
