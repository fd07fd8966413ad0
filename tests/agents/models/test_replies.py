import json

import pytest

from casel.agents.models.replies import BadReply, Line, Reply, from_model, parse
from casel.agents.state import Call
from runs import COMPLETE, reply, shell, write


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" \n", "empty"),
        ("All done!", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('{"actions": [{"type": "run", "command": "\\ud800"}]}', "not JSON"),
        ("null", "schema"),
        (reply(), "1 to 20"),
        (reply(*[COMPLETE] * 21), "1 to 20"),
        (reply({"type": "close_all"}), "close_all"),
        (reply(COMPLETE, {"type": "write", "path": "a"}), "actions.1.write.content"),
        (reply(write("a\0b")), "NUL"),
        (reply(shell(" ")), "not empty"),
        (reply(COMPLETE, role="release"), "role"),
        (reply({"type": "patch", "diff": ""}), "patch"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_reply_is_told_what_is_wrong(text, words):
    with pytest.raises(BadReply, match=words):
        parse(text if isinstance(text, str) else json.dumps(text), Reply)


def test_a_script_may_name_the_role():
    assert parse(json.dumps(reply(COMPLETE, role="release")), Line).role == "release"


LS = json.dumps(reply(shell("ls")))


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff```json\r\n{LS}\r\n```\n",
        f"I will look at {{the files}} and {{}}.\n{LS}\nThat is all.",
        f"<think>Not {json.dumps(reply(COMPLETE))}.</think>{LS}",
        f"{LS} or, once more, {LS}",
        'So: {"type": "run", "command": "ls"}',
        '<tool_call>{"name": "run", "arguments": {"command": "ls"}}</tool_call>',
    ],
)
def test_one_reply_is_taken_out_of_the_text_around_it(text):
    assert from_model(text, []).actions == parse(LS, Reply).actions


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("All done!", "no tool"),
        ("{" * 100_000, "no tool"),
        (f"<think>{LS}", "empty"),
        (f"Either {LS} or {json.dumps(reply(COMPLETE))}", "several"),
        ('{"actions": [{"type": "complete"}, {"type": "run", "comm', "not valid"),
        ('{actions: [{"type": "complete"}]}', "not valid"),
    ],
    ids=lambda value: value[:20],
)
def test_no_part_of_a_broken_or_doubtful_text_is_taken(text, words):
    with pytest.raises(BadReply, match=words):
        from_model(text, [])


def test_calls_come_before_json_in_the_text_and_their_name_decides():
    call = Call(id="1", name="read", arguments='{"path": "a", "type": "run"}')
    assert [action.type for action in from_model(LS, [call]).actions] == ["read"]


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [("run", '{"command', "JSON object"), ("run", "[]", "JSON object"), ("patch", "{}", "patch")],
)
def test_one_bad_call_spoils_the_reply(name, arguments, words):
    good = Call(id="1", name="complete", arguments="{}")
    with pytest.raises(BadReply, match=words):
        from_model("", [good, Call(id="2", name=name, arguments=arguments)])
