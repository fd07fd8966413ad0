import pytest

from casel.agents.models import chat
from casel.agents.models.prompt import Prompt
from casel.agents.state import Stopped
from casel.harness.settings.run import RunSettings
from casel.sandboxes.errors import UsageError
from runs import completion, server


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(chat.time, "sleep", asked.append)
    return asked


def ask(url):
    return chat.Client(url, RunSettings(), print).answer("m", Prompt("rules", "task"), 3600)


def error(status, message, *headers):
    return status, {"error": {"message": message, "code": message}}, *headers


def break_off(handler):
    handler.send_response(200)
    handler.send_header("Content-Length", "1000")
    handler.end_headers()
    handler.wfile.write(b'{"choi')


def test_a_request_is_strict_and_capped_and_its_bill_is_read():
    status, body = completion("{}")
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 700}
    with server((status, body)) as (url, requests):
        answer = ask(url)
    assert requests[0]["response_format"]["json_schema"]["strict"] is True
    assert requests[0]["max_tokens"] == 8192
    assert not requests[0].get("stream")
    assert (answer.input_tokens, answer.cached_tokens, answer.output_tokens) == (900, 700, 100)


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        (completion('{"actions": []}', finish="length"), "cut off"),
        (completion(None, refusal="No."), "refused"),
        (completion("", finish="content_filter"), "refused"),
        (completion([{"text": "parts"}]), "no message"),
        ((200, {"choices": []}), "no message"),
        ((200, {"choices": [None], "usage": {"prompt_tokens": -5}}), "no message"),
        ((200, {"error": {"message": "overloaded"}}), "overloaded"),
        ((200, b"<html>Sign in\xff</html>"), "Sign in"),
        ((200, b""), "empty body"),
        ((200, b"[" * 100_000), "no message"),
        ((200, b" " * (chat.MAX_BYTES + 1)), "longer than"),
        (break_off, "broke"),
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
        error(400, "context_length_exceeded"),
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


def test_parameters_give_way_to_the_server_once():
    cap = error(400, "'max_tokens' is not supported: use 'max_completion_tokens'")
    with server(cap, error(400, "no such response_format"), completion("ok")) as (url, requests):
        assert ask(url).text == "ok"
    assert "max_tokens" not in requests[2]
    assert requests[2]["max_completion_tokens"] == 8192
    assert requests[2]["response_format"] == {"type": "json_object"}
    with server(cap) as (url, requests), pytest.raises(Stopped):
        ask(url)
    assert len(requests) == 2


def test_a_key_that_the_server_repeats_is_not_kept(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    with server(error(401, "bad key sk-0123456789")) as (url, _), pytest.raises(Stopped) as stop:
        ask(url)
    assert "sk-0123456789" not in str(stop.value)


@pytest.mark.parametrize(
    ("url", "words"), [("", "OPENAI_API_KEY"), ("localhost:1", "URL"), ("http://a:b/", "URL")]
)
def test_a_missing_key_or_a_bad_address_is_named_before_any_call(url, words):
    with pytest.raises(UsageError, match=words):
        chat.Client(url, RunSettings(), print)


@pytest.mark.parametrize(
    ("sent", "taken"),
    [
        ("```json\n{}\n```\n", "{}\n"),
        ("\ufeff```\r\n{}```", "{}"),
        ('<think>Not {"a": 1}.</think>\n{}', "{}"),
        ("<think>{}", ""),
        ("For example:\n```json\n{}\n```", "For example:\n```json\n{}\n```"),
    ],
)
def test_only_a_whole_reply_is_taken_out_of_its_fence(sent, taken):
    with server(completion(sent)) as (url, _):
        assert ask(url).text == taken
