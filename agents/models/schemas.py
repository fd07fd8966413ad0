"""The actions as a model is offered them: as tools, or where a server has none, as JSON."""

from functools import cache

from casel.agents.models.api import Json
from casel.agents.models.replies import Reply


@cache
def _actions() -> dict[str, Json]:
    definitions = Reply.model_json_schema()["$defs"].values()
    return {action["properties"]["type"]["const"]: action for action in definitions}


def _fields(action: Json) -> Json:
    return {
        name: {key: value for key, value in field.items() if key not in ("title", "default")}
        for name, field in action["properties"].items()
        if name != "type"
    }


def _object(fields: Json) -> Json:
    """In the subset of JSON Schema that strict servers take: all fields required, no `oneOf`."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


@cache
def tools(strict: bool) -> list[Json]:
    """The same for every role and request, so that a server can cache them."""
    return [
        {
            "name": name,
            "description": action["description"],
            "parameters": _object(_fields(action)),
            **({"strict": True} if strict else {}),
        }
        for name, action in _actions().items()
    ]


@cache
def whole_reply() -> Json:
    choices = [
        _object({"type": {"type": "string", "enum": [name]}, **_fields(action)})
        for name, action in _actions().items()
    ]
    actions = {"type": "array", "items": {"anyOf": choices}}
    return _object({"note": {"type": "string"}, "actions": actions})


@cache
def as_text() -> str:
    """A server may enforce a schema without showing it, or drop the tools without a word."""
    lines = [
        "If you cannot call tools, answer with one JSON object, "
        '{"note": "...", "actions": [...]}, whose actions are these:'
    ]
    for name, action in _actions().items():
        fields = "".join(f', "{field}": ...' for field in _fields(action))
        lines.append(f'{{"type": "{name}"{fields}}}  {action["description"]}')
    return "\n".join(lines)
