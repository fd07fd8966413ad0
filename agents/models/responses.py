"""OpenAI's Responses API. Nothing is stored there: reasoning travels in the requests, encrypted."""

from contextlib import AbstractContextManager
from typing import Any

import openai
from pydantic import BaseModel, NonNegativeInt

from casel.agents.models import api, schemas
from casel.agents.models.api import Body, Endpoint, Json, Message, Request, TokenDetails
from casel.agents.state import Answer, Call


class _Usage(BaseModel):
    input_tokens: NonNegativeInt
    output_tokens: NonNegativeInt = 0
    total_tokens: NonNegativeInt | None = None
    input_tokens_details: TokenDetails | None = None
    output_tokens_details: TokenDetails | None = None


class _Part(BaseModel):
    text: str | None = None
    refusal: str | None = None


class _Item(BaseModel):
    type: str
    content: list[_Part] | None = None
    call_id: str | None = None
    name: str = ""
    arguments: str | None = None


class _Incomplete(BaseModel):
    reason: str | None = None


class _Response(BaseModel):
    output: list[Json]
    status: str | None = None
    incomplete_details: _Incomplete | None = None


class Responses:
    errors = (openai.APIStatusError, openai.APIConnectionError)

    def __init__(self, endpoint: Endpoint) -> None:
        self._sdk = openai.OpenAI(
            api_key=endpoint.key or "none",
            base_url=endpoint.url,
            default_query=endpoint.query,
            max_retries=0,
        )
        self._strict = True
        self._refused: set[str] = set()

    def send(self, request: Request, seconds: float) -> AbstractContextManager[Body]:
        tools = [
            {"type": "function", "strict": False, **tool} for tool in schemas.tools(self._strict)
        ]
        optional = {
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": request.conversation,
        }
        taken = {key: value for key, value in optional.items() if key not in self._refused}
        return self._sdk.responses.with_streaming_response.create(
            model=request.model,
            instructions=request.system,
            input=[item for message in request.messages for item in _items(message)],
            max_output_tokens=request.reply_tokens,
            store=False,
            extra_body={"tools": tools, **taken},
            timeout=openai.Timeout(seconds, connect=min(seconds, api.CONNECT_SECONDS)),
        )

    def bill(self, usage: object) -> Answer:
        counted = _Usage.model_validate(usage)
        sent = counted.input_tokens_details or TokenDetails()
        reasoning = (counted.output_tokens_details or TokenDetails()).reasoning_tokens or 0
        output = max(counted.output_tokens, (counted.total_tokens or 0) - counted.input_tokens)
        return Answer(
            input_tokens=counted.input_tokens,
            cached_tokens=sent.cached_tokens or 0,
            cache_write_tokens=sent.cache_write_tokens or 0,
            output_tokens=output,
            reasoning_tokens=max(reasoning, output - counted.output_tokens),
        )

    def read(self, body: Json, answer: Answer) -> None:
        response = _Response.model_validate(body)
        lacks_reasoning = False
        for sent in response.output:
            item = _Item.model_validate(sent)
            if item.type == "function_call":
                call = Call(id=item.call_id or "", name=item.name, arguments=item.arguments or "{}")
                sent["call_id"] = answer.add_call(call).id
            for part in (item.content or ()) if item.type == "message" else ():
                answer.text += part.text or ""
                if part.refusal:
                    answer.problem = f"it was refused ({part.refusal})"
            # With nothing stored, reasoning that is only an id would be looked up, and not found.
            if item.type == "reasoning" and not (sent.get("encrypted_content") or item.content):
                lacks_reasoning = True
            else:
                answer.native.append({key: v for key, v in sent.items() if v is not None})
        if lacks_reasoning:
            answer.native = list(map(_without_id, answer.native))
        reason = (response.incomplete_details or _Incomplete()).reason
        if reason == "max_output_tokens":
            answer.problem = api.CUT_OFF
        elif response.status not in (None, "completed"):
            answer.problem = f"the server did not finish it ({reason or response.status})"

    def give_way(self, complaint: str) -> str | None:
        if self._strict and api.refuses_strict(complaint):
            self._strict = False
            return api.NOT_STRICT
        for key in ("include", "prompt_cache_key"):
            if key in complaint and key not in self._refused:
                self._refused.add(key)
                return ""
        return None


def _without_id(item: Json) -> Json:
    """An item's id ties it to the reasoning before it, which the server would then ask for."""
    if item["type"] == "message":
        text = "".join(part.text or "" for part in _Item.model_validate(item).content or ())
        return {"type": "message", "role": "assistant", "content": text}
    if item["type"] == "function_call":
        return {key: value for key, value in item.items() if key != "id"}
    return item


def _items(message: Message) -> list[Any]:
    if message.kind == "result":
        return [{"type": "function_call_output", "call_id": message.call, "output": message.text}]
    if message.kind == "user":
        return [{"role": "user", "content": message.text}]
    return message.native or [{"type": "message", "role": "assistant", "content": message.text}]
