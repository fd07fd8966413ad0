"""What all model APIs have in common: the messages, and the Protocol that each one satisfies."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import BaseModel, NonNegativeInt

from casel.agents.state import Answer, Call

Json = dict[str, Any]


class TokenDetails(BaseModel):
    """The parts of a count of tokens, in both of OpenAI's APIs."""

    cached_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None
    reasoning_tokens: NonNegativeInt | None = None


class Message(BaseModel):
    """casel's words, a model's reply, or the result of one of its calls."""

    kind: Literal["user", "reply", "result"]
    text: str = ""
    calls: list[Call] = []  # of a reply
    native: list[Json] = []  # a reply as its server wants it back, with the reasoning
    call: str = ""  # the id that a result answers

    @property
    def size(self) -> int:
        """In bytes, without reasoning, which only the server can count."""
        texts = (self.text, *(call.arguments for call in self.calls))
        return sum(len(text.encode(errors="replace")) + 30 for text in texts)


class Request(NamedTuple):
    model: str
    system: str
    messages: Sequence[Message]
    reply_tokens: int
    conversation: str = ""  # the same for requests that share their start


class Endpoint(NamedTuple):
    api: str
    url: str
    query: dict[str, str]
    key: str
    key_name: str
    is_vendor: bool  # the API's own maker, not a compatible server


class Body(Protocol):
    @property
    def headers(self) -> Mapping[str, str]: ...

    def iter_bytes(self) -> Iterator[bytes]: ...


class Api(Protocol):
    """One API's wire format, for one model. Retries, limits and errors are the client's."""

    @property
    def errors(self) -> tuple[type[Any], type[Exception]]:
        """What its SDK raises for an HTTP error status, and for a failed connection."""

    def send(self, request: Request, seconds: float) -> AbstractContextManager[Body]:
        """The raw body, because the bill must be read even where the rest is nonsense."""

    def bill(self, usage: object) -> Answer:
        """The tokens of a body's `usage`. Raises ValueError if it is something else."""

    def read(self, body: Json, answer: Answer) -> None:
        """Add the reply to its bill. Raises ValueError if the body holds none."""

    def give_way(self, complaint: str) -> str | None:
        """Stop sending what the server complains of, and say so. None if nothing can change."""


CUT_OFF = "it was cut off"
NOT_STRICT = "the server takes no strict schemas, so only casel checks the calls"
CONNECT_SECONDS = 10.0


def estimate_tokens(size: int) -> int:
    """On the high side: code averages more than three bytes a token."""
    return size // 3 + 1


def refuses_strict(complaint: str) -> bool:
    return bool(re.search(r"\bstrict|grammar|too complex", complaint))
