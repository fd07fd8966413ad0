"""Chat Completions, on any OpenAI-compatible server."""

import json
import re
from contextlib import AbstractContextManager
from typing import Any

import openai
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from casel.agents.models import api, failures, schemas
from casel.agents.models.api import Body, Endpoint, Json, Request, TokenDetails
from casel.agents.state import Answer, Call

# Where DeepSeek, vLLM, OpenRouter and Gemini put reasoning, which they want back beside the calls.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_NO_TOOLS = re.compile(
    r"(not support|unsupported|unknown|unrecognized|no endpoints).{0,40}\b(tool|function)"
    r"|\b(tool|function).{0,60}(not supported|unsupported|not enabled|not permitted|requires --)"
)


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt
    completion_tokens: NonNegativeInt = 0
    total_tokens: NonNegativeInt | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None
    prompt_cache_hit_tokens: NonNegativeInt | None = None  # DeepSeek's


class _Function(BaseModel):
    name: str
    arguments: str | Json | None = None


class _ToolCall(BaseModel):
    id: str | None = None
    function: _Function
    extra_content: Json | None = None  # Gemini's signature of the reasoning


class _Message(BaseModel):
    model_config = ConfigDict(extra="allow")

    content: str | list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class Chat:
    errors = (openai.APIStatusError, openai.APIConnectionError)

    def __init__(self, endpoint: Endpoint) -> None:
        self._sdk = openai.OpenAI(
            api_key=endpoint.key or "none",
            base_url=endpoint.url,
            default_query=endpoint.query,
            max_retries=0,
        )
        # OpenAI's reasoning models refuse `max_tokens`; Ollama and others ignore anything else.
        self._cap = "max_completion_tokens" if endpoint.is_vendor else "max_tokens"
        self._strict = self._has_tools = self._has_format = self._takes_reasoning = True
        self._takes_cache_control = self._takes_user_after_tool = True

    def send(self, request: Request, seconds: float) -> AbstractContextManager[Body]:
        options: Json = {}
        system = request.system
        if self._has_tools:
            options["tools"] = [
                {"type": "function", "function": tool} for tool in schemas.tools(self._strict)
            ]
        else:
            system += f"\n\n{schemas.as_text()}"
        if not self._has_tools and self._has_format:
            schema = {"name": "reply", "strict": True, "schema": schemas.whole_reply()}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        # Behind a gateway such as OpenRouter, Claude caches only when it is asked to.
        if self._takes_cache_control and "claude" in request.model.lower():
            options["cache_control"] = {"type": "ephemeral"}
        return self._sdk.chat.completions.with_streaming_response.create(
            model=request.model,
            messages=self._messages(system, request),
            extra_body={self._cap: request.reply_tokens, **options},
            timeout=openai.Timeout(seconds, connect=min(seconds, api.CONNECT_SECONDS)),
        )

    def _messages(self, system: str, request: Request) -> list[Any]:
        sent: list[Json] = [{"role": "system", "content": system}]
        left_out = () if self._takes_reasoning else _REASONING
        for message in request.messages:
            if message.kind == "result":
                sent.append({"role": "tool", "tool_call_id": message.call, "content": message.text})
            elif message.kind == "reply":
                own = message.native[0] if message.native else {"content": message.text}
                kept = {key: value for key, value in own.items() if key not in left_out}
                sent.append({"role": "assistant", **kept})
            elif sent[-1]["role"] == "user":  # some chat templates insist that roles alternate
                sent[-1]["content"] += f"\n\n{message.text}"
            else:
                if sent[-1]["role"] == "tool" and not self._takes_user_after_tool:
                    sent.append({"role": "assistant", "content": "I have read the results."})
                sent.append({"role": "user", "content": message.text})
        return sent

    def bill(self, usage: object) -> Answer:
        counted = _Usage.model_validate(usage)
        sent = counted.prompt_tokens_details or TokenDetails()
        reasoning = (counted.completion_tokens_details or TokenDetails()).reasoning_tokens or 0
        # Gemini and xAI leave reasoning out of the completion, and bill it all the same.
        output = counted.completion_tokens
        if reasoning > output:
            output += reasoning
        output = max(output, (counted.total_tokens or 0) - counted.prompt_tokens)
        return Answer(
            input_tokens=counted.prompt_tokens,
            cached_tokens=sent.cached_tokens or counted.prompt_cache_hit_tokens or 0,
            cache_write_tokens=sent.cache_write_tokens or 0,
            output_tokens=output,
            reasoning_tokens=max(reasoning, output - counted.completion_tokens),
        )

    def read(self, body: Json, answer: Answer) -> None:
        choice = _Completion.model_validate(body).choices[0]
        message = choice.message
        if isinstance(message.content, list):
            answer.text = "".join(str(part.get("text", "")) for part in message.content)
        else:
            answer.text = message.content or ""
        extra = message.model_extra or {}
        own = {"content": message.content, **{k: extra[k] for k in _REASONING if extra.get(k)}}
        for each in message.tool_calls or ():
            arguments = each.function.arguments or "{}"
            if not isinstance(arguments, str):
                arguments = json.dumps(arguments)
            call = answer.add_call(
                Call(id=each.id or "", name=each.function.name, arguments=arguments)
            )
            function = {"name": call.name, "arguments": call.arguments}
            signed = {"extra_content": each.extra_content} if each.extra_content else {}
            own.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function, **signed}
            )
        answer.native = [own]
        if message.refusal or choice.finish_reason == "content_filter":
            answer.problem = f"it was refused ({message.refusal or 'filtered'})"
        elif choice.finish_reason == "length":
            answer.problem = api.CUT_OFF
        elif choice.finish_reason == "error":
            answer.problem = "the server failed while it was written"

    def give_way(self, complaint: str) -> str | None:
        if "/v1/responses" in complaint:
            return None  # the model has tools, over another API
        if self._cap == "max_tokens" and "max_completion_tokens" in complaint:
            self._cap = "max_completion_tokens"
            return ""
        if self._takes_user_after_tool and failures.is_about_order(complaint):
            self._takes_user_after_tool = False  # as with Mistral's models
            return ""
        if self._takes_cache_control and "cache_control" in complaint:
            self._takes_cache_control = False
            return "the server takes no `cache_control`, so prompts may not be cached"
        if self._takes_reasoning and any(
            re.search(rf"\W{key}['\"`]", complaint) for key in _REASONING
        ):
            self._takes_reasoning = False
            return "the server does not take its reasoning back"
        if self._has_tools and self._strict and api.refuses_strict(complaint):
            self._strict = False
            return api.NOT_STRICT
        if self._has_tools and _NO_TOOLS.search(complaint):
            self._has_tools = False
            return "the server takes no tools, so the model is asked for JSON in its text"
        about_format = "response_format" in complaint or "json_schema" in complaint
        if not self._has_tools and self._has_format and about_format:
            self._has_format = False
            return "the server takes no JSON schema, so only casel checks the replies"
        return None
