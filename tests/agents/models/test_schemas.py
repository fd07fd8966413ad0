import json

from casel.agents.models import schemas
from casel.agents.models.replies import from_model
from casel.agents.state import Call


def objects(schema):
    if isinstance(schema, dict):
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema:
        if isinstance(part, dict | list):
            yield from objects(part)


def test_the_schemas_keep_to_what_strict_servers_take():
    assert len(schemas.tools(True)) <= 20  # Anthropic's limit
    for part in objects([schemas.whole_reply(), schemas.tools(True)]):
        assert not {"oneOf", "default", "$ref", "discriminator", "const"} & set(part)
        if part.get("type") == "object":
            assert part["required"] == list(part["properties"])
            assert part["additionalProperties"] is False


def test_a_call_of_each_tool_is_accepted():
    for tool in schemas.tools(True):
        arguments = {
            name: {"string": "x", "boolean": True}.get(field.get("type"))
            for name, field in tool["parameters"]["properties"].items()
        }
        call = Call(id="1", name=tool["name"], arguments=json.dumps(arguments))
        assert from_model("", [call]).actions[0].type == tool["name"]
