"""Anthropic's Messages API."""

import json
from contextlib import AbstractContextManager
from typing import Any

import anthropic
from pydantic import BaseModel, NonNegativeInt

from casel.agents.models import api, schemas
from casel.agents.models.api import Body, Endpoint, Json, Message, Request
from casel.agents.state import Answer, Call

_CACHE = {"cache_control": {"type": "ephemeral"}}
_PROBLEMS = {
    "max_tokens": api.CUT_OFF,
    "model_context_window_exceeded": api.CUT_OFF,
    "refusal": "it was refused",
    "schema_enforcement_failed": "it did not fit the tools' schemas",
}


class _Details(BaseModel):
    thinking_tokens: NonNegativeInt | None = None


class _Usage(BaseModel):
    input_tokens: NonNegativeInt  # only those that the cache neither gave nor took
    output_tokens: NonNegativeInt = 0
    cache_read_input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None
    output_tokens_details: _Details | None = None


class _Block(BaseModel):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Json = {}


class _Reply(BaseModel):
    content: list[Json]
    stop_reason: str | None = None


class Messages:
    errors = (anthropic.APIStatusError, anthropic.APIConnectionError)

    def __init__(self, endpoint: Endpoint) -> None:
        self._sdk = anthropic.Anthropic(
            api_key=endpoint.key or "none",  # given one, the SDK looks for no other credentials
            base_url=endpoint.url.removesuffix("/v1"),  # it adds that itself
            default_query=endpoint.query,
            max_retries=0,
        )
        self._strict = self._caches_by_itself = True

    def send(self, request: Request, seconds: float) -> AbstractContextManager[Body]:
        tools = [
            {"input_schema" if key == "parameters" else key: value for key, value in tool.items()}
            for tool in schemas.tools(self._strict)
        ]
        # One mark keeps the tools and the rules for all roles; one follows the conversation's end.
        options: Json = {"system": [{"type": "text", "text": request.system, **_CACHE}]}
        messages = _messages(request)
        if self._caches_by_itself:
            options |= _CACHE
        else:
            messages[-1]["content"][-1] |= _CACHE
        return self._sdk.messages.with_streaming_response.create(
            model=request.model,
            messages=messages,
            max_tokens=request.reply_tokens,
            extra_body={"tools": tools, **options},
            timeout=anthropic.Timeout(seconds, connect=min(seconds, api.CONNECT_SECONDS)),
        )

    def bill(self, usage: object) -> Answer:
        counted = _Usage.model_validate(usage)
        read = counted.cache_read_input_tokens or 0
        written = counted.cache_creation_input_tokens or 0
        return Answer(
            input_tokens=counted.input_tokens + read + written,
            cached_tokens=read,
            cache_write_tokens=written,
            output_tokens=counted.output_tokens,
            reasoning_tokens=(counted.output_tokens_details or _Details()).thinking_tokens or 0,
        )

    def read(self, body: Json, answer: Answer) -> None:
        reply = _Reply.model_validate(body)
        for sent in reply.content:
            block = _Block.model_validate(sent)
            if block.type == "tool_use":
                call = Call(id=block.id, name=block.name, arguments=json.dumps(block.input))
                sent["id"] = answer.add_call(call).id
            answer.text += block.text
            if block.type != "text" or block.text.strip():  # it refuses blank text, even its own
                answer.native.append(sent)
        answer.problem = _PROBLEMS.get(reply.stop_reason or "", "")

    def give_way(self, complaint: str) -> str | None:
        if self._strict and api.refuses_strict(complaint):
            self._strict = False
            return api.NOT_STRICT
        if self._caches_by_itself and "cache_control" in complaint:
            self._caches_by_itself = False
            return ""
        return None


def _messages(request: Request) -> list[Any]:
    """All results of one reply must be in one message, before any text."""
    sent: list[Json] = []
    for message in request.messages:
        role = "assistant" if message.kind == "reply" else "user"
        if not sent or sent[-1]["role"] != role:
            sent.append({"role": role, "content": []})
        sent[-1]["content"] += _blocks(message)
    return sent


def _blocks(message: Message) -> list[Json]:
    if message.kind == "result":
        return [{"type": "tool_result", "tool_use_id": message.call, "content": message.text}]
    return message.native or [{"type": "text", "text": message.text}]
