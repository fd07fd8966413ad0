import time
from email.utils import formatdate

import pytest

from casel.agents.models import client, endpoint
from casel.agents.models.api import Message, Request
from casel.agents.state import Stopped
from casel.harness.settings.run import RunSettings
from runs import completion, server


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(client.time, "sleep", asked.append)
    return asked


def ask(url, api="", model="m"):
    request = Request(model, "rules", [Message(kind="user", text="task")], 32_000)
    return client.Client(endpoint.find(api, url, "m"), RunSettings(), print).answer(
        request, 9, 3600
    )


def error(status, message, *headers):
    return status, {"error": {"message": message, "code": message}}, *headers


def break_off(handler):
    handler.send_response(200)
    handler.send_header("Content-Length", "1000")
    handler.end_headers()
    handler.wfile.write(b'{"choi')


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        (completion('{"actions": []}', finish="length"), "cut off"),
        (completion(None, refusal="No."), "refused"),
        (completion("", finish="content_filter"), "refused"),
        ((200, {"choices": []}), "no message"),
        ((200, {"choices": [None], "usage": {"prompt_tokens": -5}}), "no message"),
        ((200, {"error": {"message": "strange"}}), "strange"),
        ((200, {**completion("half")[1], "error": {"code": 502, "message": "gone"}}), "gone"),
        ((200, b"<html>Sign in\xff</html>"), "Sign in"),
        ((200, b""), "empty body"),
        ((200, b"[" * 100_000), "no message"),
        ((200, b" " * (client.MAX_BYTES + 1)), "longer than"),
        (break_off, "broke"),
        (error(400, "tool_use_failed"), "could not read"),
        (error(500, "error parsing tool call: raw='def signature(strict'"), "could not read"),
        (lambda handler: None, "no answer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_may_have_been_billed_is_counted_and_not_sent_again(sent, problem):
    with server(sent) as (url, requests):
        answer = ask(url)
    assert problem in answer.problem
    assert answer.input_tokens > 0
    assert len(requests) == 1


@pytest.mark.parametrize(
    "sent",
    [
        error(401, "invalid_api_key"),
        error(403, "forbidden"),
        error(402, "pay"),
        error(429, "insufficient_quota"),
        error(404, "model_not_found"),
        error(400, "Function tools with reasoning_effort are not supported: use /v1/responses"),
    ],
)
def test_what_time_cannot_mend_stops_at_once(sent):
    with server(sent) as (url, requests), pytest.raises(Stopped, match=str(sent[0])):
        ask(url)
    assert len(requests) == 1


def test_waits_grow_heed_the_server_and_are_capped(waits):
    busy = [error(500, "x"), (502, b"<html>"), error(429, "x", ("Retry-After", "7"))]
    with server(*busy, error(503, "x", ("Retry-After", "86400")), completion("ok")) as (url, _):
        assert ask(url).text == "ok"
    assert waits == [0.5, 1, 7, 60]


def test_a_server_that_stays_down_costs_six_tries(waits):
    with server(error(500, "down")) as (url, requests), pytest.raises(Stopped, match="try 6"):
        ask(url)
    assert len(requests) == 6
    with pytest.raises(Stopped, match="cannot be reached"):
        ask(url)


@pytest.mark.parametrize("api", endpoint.APIS)
@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 429, "message": "Slow down"}},
        {"choices": [{"finish_reason": "error", "error": {"code": "502", "message": "x"}}]},
        {"status": "failed", "output": [], "error": {"code": "rate_limit_exceeded"}},
        {"type": "error", "error": {"type": "overloaded_error", "message": "x"}},
    ],
)
def test_a_passing_error_inside_a_200_is_waited_out(waits, api, body):
    with server((200, body)) as (url, _), pytest.raises(Stopped, match="try 6"):
        ask(url, api)
    assert waits == [0.5, 1, 2, 4, 8]


def test_each_form_of_retry_after_is_heeded(waits):
    forms = [("retry-after-ms", "2500"), ("Retry-After", "3.5"), ("Retry-After", "nan")]
    forms.append(("Retry-After", formatdate(time.time() + 59, usegmt=True)))
    with server(*(error(429, "x", form) for form in forms), completion("ok")) as (url, _):
        ask(url)
    assert waits[:3] == [2.5, 3.5, 2]
    assert 8 < waits[3] <= 59


def test_parameters_give_way_to_the_server_one_by_one():
    complaints = [
        "'max_tokens' is not supported: use 'max_completion_tokens'",
        "max_tokens is too large: 32000. This model supports at most 16384 completion tokens",
        "tools.0.function.strict: Extra inputs are not permitted",
        "library/gemma does not support tools",
        "no such response_format",
    ]
    with server(*(error(400, each) for each in complaints), completion("ok")) as (url, requests):
        assert ask(url).text == "ok"
    assert ("max_tokens" in requests[2], requests[2]["max_completion_tokens"]) == (False, 16_000)
    assert "strict" not in requests[3]["tools"][0]["function"]
    assert requests[4]["response_format"]["json_schema"]["strict"] is True
    assert not {"tools", "response_format"} & set(requests[5])
    assert '{"type": "run", "command": ...}' in requests[5]["messages"][0]["content"]
    for complaint in complaints:
        with server(error(400, complaint)) as (url, requests), pytest.raises(Stopped):
            ask(url)
        assert len(requests) <= 6


@pytest.mark.parametrize(
    ("complaint", "is_too_long"),
    [
        ("context_length_exceeded", True),
        ("prompt is too long: 210000 tokens > 200000 maximum", True),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", True),
        ("messages.1.content.0: Invalid `signature` in `thinking` block", False),
        ("invalid_encrypted_content", False),
        ("Item 'fc_1' was provided without its required 'reasoning' item: 'rs_1'.", False),
        ("Item with id 'rs_1' not found.", False),
        ("messages.3.content.0: `tool_use` ids must be unique", False),
        ("conversation roles must alternate user and assistant", False),
    ],
)
def test_a_conversation_that_the_server_refuses_is_handed_back(complaint, is_too_long):
    with server(error(400, complaint)) as (url, _), pytest.raises(client.ConversationRefused) as no:
        ask(url)
    assert no.value.is_too_long == is_too_long


def test_a_key_that_the_server_repeats_is_not_kept(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    with server(error(401, "bad key sk-0123456789")) as (url, _), pytest.raises(Stopped) as stop:
        ask(url)
    assert "sk-0123456789" not in str(stop.value)


def test_half_a_surrogate_pair_is_replaced():
    with server(completion("a\ud800")) as (url, _):
        assert ask(url).text == "a?"


def test_a_policy_error_inside_a_200_stops_at_once():
    body = {"status": "failed", "output": [], "error": {"code": "misalignment_policy_violation"}}
    with server((200, body)) as (url, requests), pytest.raises(Stopped, match="policy"):
        ask(url, "responses")
    assert len(requests) == 1


def test_claude_behind_a_gateway_is_asked_to_cache_if_the_gateway_allows_it():
    with server(error(400, "unknown field cache_control"), completion("ok")) as (url, requests):
        ask(url, model="anthropic/claude-sonnet-5-6")
        ask(url, model="qwen3")
    assert ["cache_control" in request for request in requests] == [True, False, False]


def test_a_server_that_cuts_prompts_short_is_named_once():
    said = []
    with server(completion("ok", usage=(4096, 1))) as (url, _):
        model = client.Client(endpoint.find("", url, "m"), RunSettings(), said.append)
        for size, warnings in (16_000, 0), (50_000, 1), (60_000, 1):
            model.answer(Request("m", "", [Message(kind="user", text="x" * size)], 9), 9, 60)
            assert len(said) == warnings
    assert "context_tokens" in said[0]
