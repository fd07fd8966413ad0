"""Each API's wire format, against a server on loopback. Bodies are held to the SDKs' own types."""

import json

import pytest
from anthropic.types import Message as AnthropicMessage
from openai.types.chat import ChatCompletion
from openai.types.responses import ResponseOutputItem, ResponseUsage
from pydantic import TypeAdapter

from casel.agents.models import client, endpoint
from casel.agents.models.api import Message, Request
from casel.harness.settings.run import RunSettings
from runs import completion, server

TASK = [Message(kind="user", text="task")]
ARGUMENTS = '{"command": "ls"}'
FUNCTION = {"name": "run", "arguments": ARGUMENTS}
CHAT = {
    "id": "1",
    "object": "chat.completion",
    "created": 0,
    "model": "m",
    "choices": [
        {
            "index": 0,
            "finish_reason": "tool_calls",
            "message": {
                "role": "assistant",
                "content": "Look.",
                "reasoning_content": "SEALED",
                "tool_calls": [{"id": id, "type": "function", "function": FUNCTION} for id in "ab"],
            },
        }
    ],
    "usage": {
        "prompt_tokens": 900,
        "completion_tokens": 100,
        "total_tokens": 1000,
        "prompt_tokens_details": {"cached_tokens": 700, "cache_write_tokens": 150},
        "completion_tokens_details": {"reasoning_tokens": 60},
    },
}
RESPONSE = {
    "status": "completed",
    "output": [
        {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "SEALED"},
        {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": "Look.", "annotations": []}],
        },
        *({"type": "function_call", "call_id": id, **FUNCTION} for id in "ab"),
    ],
    "usage": {
        "input_tokens": 900,
        "output_tokens": 100,
        "total_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 700, "cache_write_tokens": 150},
        "output_tokens_details": {"reasoning_tokens": 60},
    },
}
MESSAGE = {
    "id": "1",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "stop_reason": "tool_use",
    "content": [
        {"type": "thinking", "thinking": "So.", "signature": "SEALED"},
        {"type": "text", "text": "Look."},
        *({"type": "tool_use", "id": id, "name": "run", "input": {"command": "ls"}} for id in "ab"),
    ],
    "usage": {
        "input_tokens": 50,
        "output_tokens": 100,
        "cache_read_input_tokens": 700,
        "cache_creation_input_tokens": 150,
        "output_tokens_details": {"thinking_tokens": 60},
    },
}
BODIES = {"chat": CHAT, "responses": RESPONSE, "anthropic": MESSAGE}


def ask(url, api="chat", messages=TASK):
    model = client.Client(endpoint.find(api, url, "m"), RunSettings(), print)
    return model.answer(Request("m", "rules", messages, 500, "run"), 9, 60)


def answered(answer):
    reply = Message(kind="reply", text=answer.text, calls=answer.calls, native=answer.native)
    results = [Message(kind="result", call=call.id, text="found") for call in answer.calls]
    return [*TASK, reply, *results, Message(kind="user", text="news")]


def test_the_bodies_here_are_what_the_sdks_describe():
    assert ChatCompletion.model_validate(CHAT).usage.prompt_tokens_details.cached_tokens == 700
    assert AnthropicMessage.model_validate(MESSAGE).usage.cache_read_input_tokens == 700
    assert ResponseUsage.model_validate(RESPONSE["usage"]).input_tokens_details.cached_tokens == 700
    assert (
        TypeAdapter(list[ResponseOutputItem]).validate_python(RESPONSE["output"])[3].name == "run"
    )


@pytest.mark.parametrize("api", endpoint.APIS)
def test_calls_are_read_and_answered_and_the_reasoning_goes_back(api):
    with server((200, BODIES[api])) as (url, requests):
        answer = ask(url, api)
        ask(url, api, answered(answer))
    assert (answer.text, answer.problem) == ("Look.", "")
    assert [(c.id, c.name, c.arguments) for c in answer.calls] == [
        (n, "run", ARGUMENTS) for n in "ab"
    ]
    bill = answer.input_tokens, answer.cached_tokens, answer.cache_write_tokens
    assert (*bill, answer.output_tokens, answer.reasoning_tokens) == (900, 700, 150, 100, 60)
    first, second = requests
    history = "input" if api == "responses" else "messages"
    assert {**first, history: None} == {**second, history: None}
    assert second[history][: len(first[history])] == first[history]
    assert all(tool.get("function", tool)["strict"] for tool in first["tools"])
    if api == "chat":
        assert second["messages"][2] == CHAT["choices"][0]["message"]
        assert [m.get("tool_call_id") for m in second["messages"][3:]] == ["a", "b", None]
    elif api == "responses":
        assert (second["input"][1:5], second["store"]) == (RESPONSE["output"], False)
        assert [item.get("call_id") for item in second["input"][5:]] == ["a", "b", None]
    else:
        reply, results = second["messages"][1:]
        assert reply["content"] == MESSAGE["content"]
        assert [block.get("tool_use_id") for block in results["content"]] == ["a", "b", None]
        assert second["cache_control"] == second["system"][0]["cache_control"]


@pytest.mark.parametrize(
    ("api", "path", "key"),
    [
        ("chat", "chat/completions", "open"),
        ("responses", "responses", "open"),
        ("anthropic", "messages", "anthro"),
    ],
)
def test_the_path_comes_before_a_query_and_one_key_is_sent(monkeypatch, api, path, key):
    monkeypatch.setenv("OPENAI_API_KEY", "open")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthro")
    seen = []
    with server(seen.append) as (url, _):
        ask(f"{url}/?api-version=1", api)
    assert seen[0].path == f"/v1/{path}?api-version=1"
    sent = [seen[0].headers[name] for name in ("Authorization", "X-Api-Key")]
    assert {value.removeprefix("Bearer ") for value in sent if value} == {key}


@pytest.mark.parametrize(
    ("api", "change", "problem"),
    [
        ("responses", {"incomplete_details": {"reason": "max_output_tokens"}}, "cut off at 500"),
        ("responses", {"status": "incomplete"}, "did not finish"),
        ("responses", {"output": [{"type": "message", "content": [{"refusal": "No"}]}]}, "refused"),
        ("responses", {"output": None}, "no message"),
        ("anthropic", {"stop_reason": "max_tokens"}, "cut off"),
        ("anthropic", {"stop_reason": "refusal"}, "refused"),
        ("anthropic", {"stop_reason": "schema_enforcement_failed"}, "schemas"),
        ("anthropic", {"content": [{"type": "tool_use", "input": 1}]}, "no message"),
    ],
)
def test_an_unfinished_reply_is_billed_and_not_used(api, change, problem):
    with server((200, BODIES[api] | change)) as (url, _):
        answer = ask(url, api)
    assert (problem in answer.problem, answer.output_tokens) == (True, 100)


@pytest.mark.parametrize(
    "usage", [{"total_tokens": 7000}, {"completion_tokens_details": {"reasoning_tokens": 6000}}]
)
def test_reasoning_that_is_left_out_of_the_completion_is_counted(usage):
    status, body = completion("ok")
    body["usage"] |= usage
    with server((status, body)) as (url, _):
        answer = ask(url)
    assert (answer.output_tokens, answer.reasoning_tokens) == (6100, 6000)


def test_loose_calls_go_back_well_formed_and_with_their_signature():
    signed = {"function": {"name": "done", "arguments": ""}, "extra_content": {"google": "SEALED"}}
    twin = {"id": "0", "function": {"name": "run", "arguments": {"command": "ls"}}}
    with server(completion([{"text": "So."}], tool_calls=[signed, twin, twin])) as (url, requests):
        ask(url, messages=answered(ask(url)))
    sent = requests[1]["messages"][2]["tool_calls"]
    assert [call["function"]["arguments"] for call in sent] == ["{}", ARGUMENTS, ARGUMENTS]
    assert len({call["id"] for call in sent} - {"", None}) == 3
    assert sent[0]["extra_content"] == signed["extra_content"]


@pytest.mark.parametrize(
    ("api", "complaint", "gone"),
    [
        ("chat", "property 'reasoning_content' is unsupported", "SEALED"),
        ("responses", "Unknown parameter: prompt_cache_key", "prompt_cache_key"),
        ("anthropic", "The compiled grammar is too large", '"strict"'),
        ("anthropic", "cache_control: Extra inputs are not permitted", '"news"}'),
    ],
)
def test_what_a_server_refuses_is_left_out(api, complaint, gone):
    good, refusal = (200, BODIES[api]), (400, {"error": {"message": complaint}})
    with server(good, refusal, good) as (url, requests):
        assert not ask(url, api, answered(ask(url, api))).problem
    assert [gone in json.dumps(request) for request in requests[1:]] == [True, False]


def test_a_server_that_takes_no_user_after_a_result_gets_a_reply_between_them():
    refusal = 400, {"message": "Unexpected role 'user' after role 'tool'"}
    with server((200, CHAT), refusal, (200, CHAT)) as (url, requests):
        assert not ask(url, messages=answered(ask(url))).problem
    roles = [message["role"] for message in requests[2]["messages"]]
    assert roles[2:] == ["assistant", "tool", "tool", "assistant", "user"]


def test_items_go_back_without_their_ids_where_their_reasoning_cannot():
    call = {"type": "function_call", "id": "fc", "call_id": "a", **FUNCTION}
    output = [{"type": "reasoning", "id": "rs", "summary": []}, RESPONSE["output"][1], call]
    with server((200, RESPONSE | {"output": output})) as (url, requests):
        ask(url, "responses", answered(ask(url, "responses")))
    words, called = requests[1]["input"][1:3]
    assert words == {"type": "message", "role": "assistant", "content": "Look."}
    assert called == {"type": "function_call", "call_id": "a", **FUNCTION}
