"""Chat Completions on any OpenAI-compatible server. This is the only layer that retries."""

import os
import re
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import openai
from pydantic import BaseModel, NonNegativeInt, ValidationError

from casel.agents.models import replies
from casel.agents.models.prompt import Prompt, estimate_tokens
from casel.agents.state import Answer, Stopped
from casel.harness.settings.run import RunSettings
from casel.harness.text import one_line
from casel.sandboxes.errors import UsageError

KEY = "OPENAI_API_KEY"
MAX_BYTES = 8_000_000
REQUEST_SECONDS = 600.0
LONGEST_WAIT = 60.0
_PASSING = (408, 409, 425, 429)
_NO_CREDIT = ("insufficient_quota", "billing_hard_limit", "billing_not_active")


class _Details(BaseModel):
    cached_tokens: NonNegativeInt | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt
    completion_tokens: NonNegativeInt
    prompt_tokens_details: _Details | None = None


class _Bill(BaseModel):
    usage: _Usage


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice]


class Client:
    def __init__(self, base_url: str, limits: RunSettings, notify: Callable[[str], None]) -> None:
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        at_openai = _host(base_url) == "api.openai.com"
        self._key = os.environ.get(KEY, "").strip()
        if at_openai and not self._key:
            raise UsageError(f"{KEY} is not set: set it, or name a local server with --base-url")
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{KEY} holds characters that no key has")
        self._api = openai.OpenAI(api_key=self._key or "none", base_url=base_url, max_retries=0)
        self._limits, self._notify = limits, notify
        # OpenAI's reasoning models refuse `max_tokens`; Ollama and others ignore anything else.
        self._cap = "max_completion_tokens" if at_openai else "max_tokens"
        self._format: Any = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "strict": True, "schema": replies.strict_schema()},
        }

    def most(self, prompt: Prompt) -> Answer:
        """The most that one call could be billed for."""
        sent = estimate_tokens(prompt.system + prompt.user + str(self._format))
        return Answer(input_tokens=sent, output_tokens=self._limits.reply_tokens)

    def answer(self, model: str, prompt: Prompt, seconds: float) -> Answer:
        """Only a request that cannot have been billed is sent again."""
        deadline, failures = time.monotonic() + seconds, 0
        while True:
            wait = 0.5 * 2.0 ** min(failures, 10)
            try:
                return self._ask(model, prompt, deadline)
            except openai.APIStatusError as error:
                if self._adapt(error):
                    continue
                cause = self._cause(error)
                wait = max(wait, _retry_after(error))
            except openai.APIConnectionError as error:
                kind = type(error.__cause__).__name__
                if kind not in ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError"):
                    return self._lost(prompt, "the server took the request and sent no answer")
                cause = f"the server cannot be reached ({one_line(str(error.__cause__))})"
            wait, failures = min(wait, LONGEST_WAIT), failures + 1
            if failures > self._limits.retries or time.monotonic() + wait >= deadline:
                raise Stopped("model_error", f"{cause}; gave up after try {failures}")
            self._notify(f"{cause}; trying again in {wait:g} s")
            time.sleep(wait)

    def _ask(self, model: str, prompt: Prompt, deadline: float) -> Answer:
        deadline = min(deadline, time.monotonic() + REQUEST_SECONDS)
        seconds = max(deadline - time.monotonic(), 1.0)
        # The raw body, because the bill must be read even where the rest is nonsense.
        with self._api.chat.completions.with_streaming_response.create(
            model=model,
            messages=[
                {"role": "system", "content": prompt.system},
                {"role": "user", "content": prompt.user},
            ],
            response_format=self._format,
            extra_body={self._cap: self._limits.reply_tokens},
            timeout=openai.Timeout(seconds, connect=min(seconds, 10.0)),
        ) as response:
            body = bytearray()
            try:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        return self._lost(prompt, f"it was longer than {MAX_BYTES:,} bytes")
                    if time.monotonic() > deadline + 1:
                        return self._lost(prompt, "it came too slowly")
            except Exception:  # which HTTP library raises here depends on openai's version
                return self._lost(prompt, "the connection broke while it was sent")
        return self._read(bytes(body), prompt)

    def _lost(self, prompt: Prompt, problem: str) -> Answer:
        """It may have been billed in full, and so it is counted."""
        return self.most(prompt).model_copy(update={"problem": problem})

    def _read(self, body: bytes, prompt: Prompt) -> Answer:
        try:
            usage = _Bill.model_validate_json(body).usage
        except ValidationError:
            usage = _Usage(prompt_tokens=0, completion_tokens=0)
        sent = usage.prompt_tokens or self.most(prompt).input_tokens
        cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
        answer = Answer(
            input_tokens=sent,
            output_tokens=usage.completion_tokens or len(body) // 3,
            cached_tokens=min(cached or 0, sent),
        )
        try:
            choice = _Completion.model_validate_json(body).choices[0]
        except (ValidationError, IndexError):
            said = self._quote(body.decode(errors="replace"))
            answer.problem = f"the server sent no message ({said or 'an empty body'})"
            return answer
        answer.text = _unwrapped(choice.message.content or "")
        if choice.message.refusal or choice.finish_reason == "content_filter":
            answer.problem = f"it was refused ({self._quote(choice.message.refusal or 'filtered')})"
        elif choice.finish_reason == "length":
            cap = self._limits.reply_tokens
            answer.problem = f"it was cut off at {cap:,} tokens (do less in one turn)"
        return answer

    def _adapt(self, error: openai.APIStatusError) -> bool:
        """Give way, once each, where a server names a parameter that it does not take."""
        if error.status_code not in (400, 422):
            return False
        if self._cap == "max_tokens" and "max_completion_tokens" in error.message:
            self._cap = "max_completion_tokens"
            return True
        about_schema = "response_format" in error.message or "json_schema" in error.message
        if self._format["type"] == "json_schema" and about_schema:
            self._notify("the server takes no JSON schema, so replies are checked only by casel")
            self._format = {"type": "json_object"}
            return True
        return False

    def _cause(self, error: openai.APIStatusError) -> str:
        """What went wrong, if it may pass with time. Anything else stops the run at once."""
        status = error.status_code
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        cause = f"the server answered {status}: {self._quote(str(said or 'no reason'))}"
        if status in (401, 403):
            raise Stopped("model_error", f"{cause}; check {KEY}")
        if status == 402 or any(code in error.message for code in _NO_CREDIT):
            raise Stopped("model_error", f"{cause}; the account has no credit")
        if status < 500 and status not in _PASSING:
            hint = "; lower `prompt_characters` in [run]" if "context" in error.message else ""
            raise Stopped("model_error", cause + hint)
        return cause

    def _quote(self, text: str) -> str:
        """Some servers repeat the key in their errors, and these words reach the timeline."""
        return one_line(text.replace(self._key, "[key]") if len(self._key) > 7 else text, 200)


def _unwrapped(text: str) -> str:
    """A server that ignores the schema lets the model think aloud first, and fence its answer."""
    text = text.removeprefix("\ufeff").strip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    fenced = re.fullmatch(r"```(?:json)?\r?\n(.*)```", text, re.DOTALL)
    return fenced[1] if fenced else text


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise UsageError(f"the base URL {url!r} must look like http://localhost:8080/v1")


def _retry_after(error: openai.APIStatusError) -> float:
    value = error.response.headers.get("retry-after", "")
    return float(value) if value.isdecimal() else 0.0
