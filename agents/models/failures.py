"""What a server's error means. Servers agree on few codes, so their words are read too."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from casel.agents.models.api import Json

_PASSING = (408, 409, 425, 429)
_NO_CREDIT = re.compile(r"insufficient_quota|billing_(hard_limit|not_active|error)|credit balance")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input|request)( is|_)? ?too[ _](long|large)"
    r"|input token count|maximum prompt length"
)
_CAP = re.compile(
    r"max_(completion_|output_|new_)?tokens|maxoutputtokens|in the (completion|output)"
)
_TOO_HIGH = re.compile(r"too large|at most|maximum|less than|range|exceed|above|<=")
_STALE = re.compile(
    r"signature|invalid_encrypted_content|without its required|item with id|ids must be unique"
)
_ORDER = re.compile(r"unexpected role|roles must alternate")
# Groq, Ollama and llama.cpp answer with an error if their model writes a call badly.
_UNREADABLE = re.compile(r"tool_use_failed|(error parsing|failed to parse) tool call")
# The status that an error inside a 200 would have had, by its words.
_STATUSES = {
    _NO_CREDIT: 402,
    re.compile(r"rate[ _-]?limit|too many requests|resource_exhausted"): 429,
    re.compile(r"overloaded|server_error|api_error|unavailable|timeout|timed out"): 503,
    _TOO_LONG: 400,
    re.compile(r"invalid_prompt|policy_violation|bio_policy|data_residency"): 400,
}


class Failure(NamedTuple):
    status: int
    said: str  # the server's message
    words: str  # all of the error, codes included, in lower case
    wait: float = 0.0  # as the server asks

    @property
    def has_no_credit(self) -> bool:
        return self.status == 402 or bool(_NO_CREDIT.search(self.words))

    @property
    def may_pass(self) -> bool:
        return self.status in _PASSING or self.status >= 500

    @property
    def is_about_request(self) -> bool:
        """llama.cpp answers 500 to a parameter that it lacks, and OpenRouter 404."""
        return self.status in (400, 404, 413, 422, 500, 501)

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or bool(_TOO_LONG.search(self.words))

    @property
    def is_cap_too_high(self) -> bool:
        return bool(_CAP.search(self.words) and _TOO_HIGH.search(self.words))

    @property
    def is_history_stale(self) -> bool:
        return bool(_STALE.search(self.words))

    @property
    def is_about_order(self) -> bool:
        return is_about_order(self.words)

    @property
    def is_reply_unreadable(self) -> bool:
        """Such an error quotes the model, so its other words mean nothing."""
        return bool(_UNREADABLE.search(self.words))


def is_about_order(complaint: str) -> bool:
    return bool(_ORDER.search(complaint))


def of_status(status: int, error: object, headers: Mapping[str, str]) -> Failure:
    words = json.dumps(error, ensure_ascii=False)[:4000].replace('\\"', '"').lower()
    said = error[0] if isinstance(error, list) and error else error  # Gemini's is in a list
    for key in ("error", "message"):
        if isinstance(said, dict):
            said = said.get(key, said)
    return Failure(status, str(said or "no reason"), words, _retry_after(headers))


def inside(body: Json, headers: Mapping[str, str]) -> Failure | None:
    """A gateway that has already sent its 200 reports a failure in the body."""
    choices = body.get("choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    error = body.get("error") or (isinstance(first, dict) and first.get("error"))
    if not error:
        return None
    failure = of_status(200, error, headers)
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return failure._replace(status=int(code))
    status = next((s for pattern, s in _STATUSES.items() if pattern.search(failure.words)), 200)
    return failure._replace(status=status)


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            if math.isfinite(amount := float(headers.get(name, ""))):
                return amount * unit
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return 0.0
