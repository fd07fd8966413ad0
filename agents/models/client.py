"""Call one model. This is the only layer that retries."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from casel.agents.models import api, endpoint, failures
from casel.agents.models.api import Endpoint, Json, Request
from casel.agents.models.failures import Failure
from casel.agents.state import Answer, Stopped
from casel.harness.settings.run import RunSettings
from casel.harness.text import one_line

MAX_BYTES = 8_000_000
LONGEST_WAIT = 60.0
SMALLEST_CAP = 1024
_MOST_BYTES_A_TOKEN = 10
_NOT_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")


class ConversationRefused(Exception):
    """Nothing was billed, and a conversation that is begun anew may be taken."""

    def __init__(self, cause: str, is_too_long: bool) -> None:
        super().__init__(cause)
        self.is_too_long = is_too_long


class Client:
    def __init__(self, at: Endpoint, limits: RunSettings, notify: Callable[[str], None]) -> None:
        self.endpoint, self._api = at, endpoint.connect(at)
        self._retries, self._notify = limits.retries, notify
        self.reply_tokens = limits.reply_tokens  # lowered where the server refuses it
        self._has_warned = False

    def answer(self, request: Request, input_tokens: int, seconds: float) -> Answer:
        """Only a request that cannot have been billed is sent again.

        `input_tokens` is an estimate, which is counted if the server sends no bill.
        """
        deadline, tries = time.monotonic() + seconds, 0
        while True:
            request = request._replace(reply_tokens=min(request.reply_tokens, self.reply_tokens))
            result = self._ask(request, input_tokens, deadline)
            if isinstance(result, Answer):
                self._warn_if_cut(request, result)
                return result
            if result.is_reply_unreadable:
                problem = f"the server could not read its tool call ({self._quote(result.said)})"
                return _lost(request, input_tokens, problem)
            if self._give_way(result, request, input_tokens):
                continue
            cause = self._cause(result)
            wait = min(max(0.5 * 2.0 ** min(tries, 10), result.wait), LONGEST_WAIT)
            tries += 1
            if tries > self._retries or time.monotonic() + wait >= deadline:
                raise Stopped("model_error", f"{cause}; gave up after try {tries}")
            self._notify(f"{cause}; trying again in {wait:g} s")
            time.sleep(wait)

    def _ask(self, request: Request, input_tokens: int, deadline: float) -> Answer | Failure:
        lost = partial(_lost, request, input_tokens)
        # Ten minutes, or as long as the longest reply takes at 30 tokens a second.
        deadline = min(deadline, time.monotonic() + max(600, request.reply_tokens / 30))
        status_error, connection_error = self._api.errors
        body = bytearray()
        try:
            with self._api.send(request, max(deadline - time.monotonic(), 1.0)) as response:
                try:
                    for chunk in response.iter_bytes():
                        body += chunk
                        if len(body) > MAX_BYTES:
                            return lost(f"it was longer than {MAX_BYTES:,} bytes")
                        if time.monotonic() > deadline + 1:
                            return lost("it came too slowly")
                except Exception:  # which HTTP library raises here depends on the SDK's version
                    return lost("the connection broke while it was sent")
        except status_error as error:
            return failures.of_status(error.status_code, error.body, error.response.headers)
        except connection_error as error:
            if type(error.__cause__).__name__ not in _NOT_SENT:
                return lost("the server took the request and sent no answer")
            return Failure(0, str(error.__cause__), "")
        document = _object(body)
        answer = self._bill(document)
        failure = failures.inside(document, response.headers)
        if failure and failure.status != 200 and not answer.output_tokens:
            return failure
        answer.input_tokens = answer.input_tokens or input_tokens
        answer.output_tokens = answer.output_tokens or len(body) // 3
        answer.cached_tokens = min(answer.cached_tokens, answer.input_tokens)
        fresh = answer.input_tokens - answer.cached_tokens
        answer.cache_write_tokens = min(answer.cache_write_tokens, fresh)
        try:
            self._api.read(document, answer)
        except ValueError:
            said = self._quote(body.decode(errors="replace"))
            answer.problem = f"the server sent no message ({said or 'an empty body'})"
        if failure:
            answer.problem = f"the server failed while it was written ({failure.said})"
        elif answer.problem == api.CUT_OFF:
            answer.problem += f" at {request.reply_tokens:,} tokens (do less in one turn)"
        answer.problem = self._quote(answer.problem, 300)
        return answer

    def _warn_if_cut(self, request: Request, answer: Answer) -> None:
        """Ollama drops what its window cannot hold, and only its bill shows that."""
        size = sum(message.size for message in request.messages)
        if size > answer.input_tokens * _MOST_BYTES_A_TOKEN and not self._has_warned:
            self._has_warned = True
            self._notify(
                f"the server counted {answer.input_tokens:,} tokens in {size:,} bytes, so it may "
                "be cutting prompts short: raise its context size, or lower `run.context_tokens`"
            )

    def _bill(self, document: Json) -> Answer:
        try:
            return self._api.bill(document.get("usage"))
        except ValueError:
            return Answer()

    def _give_way(self, failure: Failure, request: Request, input_tokens: int) -> bool:
        """Change what the server refuses. Each change can be made only a few times."""
        if not failure.is_about_request:
            return False
        # Where the prompt and the cap together are too long, the larger of them gives way.
        is_cap = not failure.is_too_long or request.reply_tokens > input_tokens
        if failure.is_cap_too_high and is_cap and request.reply_tokens > SMALLEST_CAP:
            self.reply_tokens = max(request.reply_tokens // 2, SMALLEST_CAP)
            self._notify(f"the server refuses the cap on a reply; trying {self.reply_tokens:,}")
            return True
        if failure.is_too_long or failure.is_history_stale:
            raise ConversationRefused(self._describe(failure), failure.is_too_long)
        change = self._api.give_way(failure.words)
        if change:
            self._notify(change)
        if change is None and failure.is_about_order:
            raise ConversationRefused(self._describe(failure), is_too_long=False)
        return change is not None

    def _cause(self, failure: Failure) -> str:
        """What went wrong, if it may pass with time. Anything else stops the run at once."""
        if not failure.status:
            return f"the server cannot be reached ({self._quote(failure.said)})"
        cause = self._describe(failure)
        if failure.status in (401, 403):
            cause += f"; check {self.endpoint.key_name}"
        elif failure.has_no_credit:
            cause += "; the account has no credit"
        elif failure.may_pass:
            return cause
        elif self.endpoint.api == "chat" and "/v1/responses" in failure.words:
            cause += "; go on with `casel resume --api responses`"
        elif failure.status == 404:
            cause += "; check --model, --base-url and --api"
        raise Stopped("model_error", cause)

    def _describe(self, failure: Failure) -> str:
        return f"the server answered {failure.status}: {self._quote(failure.said)}"

    def _quote(self, text: str, limit: int = 200) -> str:
        """Some servers repeat the key in their errors, and these words reach the timeline."""
        key = self.endpoint.key
        return one_line(text.replace(key, "[key]") if len(key) > 7 else text, limit)


def _lost(request: Request, input_tokens: int, problem: str) -> Answer:
    """It may have been billed in full, and so it is counted."""
    return Answer(input_tokens=input_tokens, output_tokens=request.reply_tokens, problem=problem)


def _object(body: bytearray) -> Json:
    with suppress(ValueError, RecursionError):
        # Half of a surrogate pair is valid JSON, and could be neither stored nor sent back.
        whole = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
        if isinstance(document := json.loads(whole), dict):
            return document
    return {}
