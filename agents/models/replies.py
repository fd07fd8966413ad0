"""What an agent may answer: the schema that is sent, and the check of what comes back."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from casel.harness.text import one_line

MAX_ACTIONS = 20


def _not_blank(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("must be text that is not empty and holds no NUL")
    return text


def _within_limit(actions: list[Any]) -> list[Any]:
    if not 1 <= len(actions) <= MAX_ACTIONS:
        raise ValueError(f"must hold 1 to {MAX_ACTIONS} actions")
    return actions


Text = Annotated[str, AfterValidator(_not_blank)]
ObjectId = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Read(_Strict):
    """Show a file. `line` is where to start in a long one, or null."""

    type: Literal["read"]
    path: Text
    line: int | None = None


class Write(_Strict):
    """Create or replace a whole file."""

    type: Literal["write"]
    path: Text
    content: str


class Edit(_Strict):
    """Replace the one occurrence of `old` in a file."""

    type: Literal["edit"]
    path: Text
    old: str
    new: str


class Shell(_Strict):
    """Run bash in the project's root, with no input."""

    type: Literal["run"]
    command: Text


class StartJob(_Strict):
    """Run bash in the background, as for a server, under a name of your choice."""

    type: Literal["start_job"]
    name: Text
    command: Text


class ReadJob(_Strict):
    """Show a job's output so far."""

    type: Literal["read_job"]
    name: Text


class StopJob(_Strict):
    """End a job. All end before a milestone is judged."""

    type: Literal["stop_job"]
    name: Text


class Raise(_Strict):
    """Raise a design question for the architect."""

    type: Literal["raise"]
    question: Text


class Decide(_Strict):
    """Record a decision and its reason; every later turn sees it."""

    type: Literal["decide"]
    decision: Text


class Review(_Strict):
    """For the reviewer: accept the changes, or send them back with comments."""

    type: Literal["review"]
    accept: bool
    comments: str


class ProposeRole(_Strict):
    """Ask for another role; casel decides who joins."""

    type: Literal["propose_role"]
    role: Text
    reason: str


class Ask(_Strict):
    """Ask the person. The run waits, perhaps for hours, so ask only what you cannot find out."""

    type: Literal["ask"]
    question: Text


class Done(_Strict):
    """End your pass, if you are not the founder."""

    type: Literal["done"]
    summary: str = ""


class Complete(_Strict):
    """Ask to close the milestone; the gate decides."""

    type: Literal["complete"]
    summary: str = ""


class GiveUp(_Strict):
    """Stop, because the milestone cannot be reached."""

    type: Literal["give_up"]
    reason: str


class Files(_Strict):
    """An external agent turned the git tree `base` into `tree`. No model is offered this."""

    type: Literal["files"]
    base: ObjectId
    tree: ObjectId


class Patch(_Strict):
    """`Files` as a recording holds it: a binary git diff in base64."""

    type: Literal["patch"]
    diff: str


ToolUse = Read | Write | Edit | Shell | StartJob | Ask
JobUse = ReadJob | StopJob
Control = Raise | Decide | Review | ProposeRole | Done | Complete | GiveUp
AgentFiles = Files | Patch
Proposal = ToolUse | JobUse | Control | AgentFiles


class Reply(_Strict):
    note: str = ""
    actions: Annotated[
        list[Annotated[ToolUse | JobUse | Control, Field(discriminator="type")]],
        AfterValidator(_within_limit),
    ]


class Line(_Strict):
    """A reply as a script holds it."""

    role: str = "founder"
    note: str = ""
    actions: Annotated[
        list[Annotated[Proposal, Field(discriminator="type")]], AfterValidator(_within_limit)
    ]


class BadReply(ValueError):
    """The message says what is wrong, in words that the model can act on."""


def parse(text: str | bytes, schema: type[Reply] | type[Line]) -> Line:
    if not text.strip():
        raise BadReply("it was empty")
    try:
        return Line.model_construct(**dict(schema.model_validate_json(text)))
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            raise BadReply(f"it was not JSON ({first['ctx']['error']})") from None
        location = ".".join(map(str, first["loc"])) or "the reply"
        wrong = f"{location}: {first['msg'].removeprefix('Value error, ')}"
        raise BadReply(f"it did not fit the schema ({one_line(wrong, 300)})") from None


@cache
def strict_schema() -> dict[str, Any]:
    """In the subset of JSON Schema that strict servers take: all fields required, no `oneOf`."""
    schema = Reply.model_json_schema()
    choices = [_strict_object(choice) for choice in schema["$defs"].values()]
    schema["properties"]["actions"] = {"type": "array", "items": {"anyOf": choices}}
    return _strict_object(schema)


def _strict_object(schema: dict[str, Any]) -> dict[str, Any]:
    properties = {
        name: {"type": "string", "enum": [field["const"]]}
        if "const" in field
        else {key: value for key, value in field.items() if key not in ("title", "default")}
        for name, field in schema["properties"].items()
    }
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def describe_actions() -> str:
    """For the prompt: a server may enforce the schema without showing it, or ignore it."""
    lines = []
    for action in Reply.model_json_schema()["$defs"].values():
        kind = action["properties"]["type"]["const"]
        fields = "".join(f', "{name}": ...' for name in action["properties"] if name != "type")
        lines.append(f'{{"type": "{kind}"{fields}}}  {action["description"]}')
    return "\n".join(lines)
