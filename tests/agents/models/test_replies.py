import json

import pytest

from casel.agents.models.replies import BadReply, Line, Reply, parse, strict_schema
from runs import COMPLETE, reply, shell, write


def objects(schema):
    if isinstance(schema, dict):
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema:
        if isinstance(part, dict | list):
            yield from objects(part)


def test_the_schema_keeps_to_what_strict_servers_take():
    assert strict_schema()["type"] == "object"
    for part in objects(strict_schema()):
        assert not {"oneOf", "default", "$ref", "discriminator", "const"} & set(part)
        if part.get("type") == "object":
            assert part["required"] == list(part["properties"])
            assert part["additionalProperties"] is False


def test_each_action_of_the_schema_is_accepted():
    for choice in strict_schema()["properties"]["actions"]["items"]["anyOf"]:
        action = {
            name: field.get("enum", [{"string": "x", "boolean": True}.get(field.get("type"))])[0]
            for name, field in choice["properties"].items()
        }
        assert parse(json.dumps(reply(action)), Reply).actions[0].type == action["type"]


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
