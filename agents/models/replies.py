"""What an agent may answer, and the check of what comes back.

An action's docstring describes its tool to the model, and is paid for in each request.
"""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from casel.agents.state import Call
from casel.harness.text import one_line

MAX_ACTIONS = 20
_MAX_OBJECTS = 50  # that are tried as JSON in one reply's text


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
    """Show a file, from `line` if it is long."""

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
    """Run bash in the project's root, with no input. Each call is a new shell."""

    type: Literal["run"]
    command: Text


class StartJob(_Strict):
    """Run bash in the background, as for a server. `run` reaches it on localhost."""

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
    """Ask the person, who may take hours. Only for what you cannot find out."""

    type: Literal["ask"]
    question: Text


class Done(_Strict):
    """End your pass, if you are not the founder."""

    type: Literal["done"]
    summary: str = ""


class Complete(_Strict):
    """Ask to close the milestone. `summary`: a commit subject, then what changed and why."""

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
    last: bool = False  # casel ended the role's pass after this reply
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


def from_model(text: str, calls: Sequence[Call]) -> Line:
    """The actions of a model's tool calls, or else of the JSON in its text."""
    text = text.removeprefix("\ufeff").strip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    if calls:
        return parse(json.dumps({"note": text, "actions": list(map(_action, calls))}), Reply)
    if not text:
        raise BadReply("it was empty")
    return parse(json.dumps(_reply_in(text)), Reply)


def arguments_of(call: Call) -> dict[str, Any] | None:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def _action(call: Call) -> dict[str, Any]:
    if (arguments := arguments_of(call)) is None:
        raise BadReply(f"the arguments of {one_line(call.name, 40)} were not a JSON object")
    return {**arguments, "type": call.name}


def _reply_in(text: str) -> dict[str, Any]:
    """The one reply that the text holds, whatever prose or fence is around it."""
    found, prose, position = [], "", 0
    for _ in range(_MAX_OBJECTS):
        if (start := text.find("{", position)) < 0:
            break
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            prose, position = prose + text[position : start + 1], start + 1
            continue
        prose, position = prose + text[position:start], end
        if (reply := _as_reply(value)) and reply not in found:
            found.append(reply)
    # The whole parts of a broken reply are no reply.
    if re.search(r"""["'](actions|type)["']\s*:|\bactions\s*:\s*\[""", prose + text[position:]):
        raise BadReply("it was not valid JSON")
    if len(found) > 1:
        raise BadReply("its text held several JSON replies")
    if not found:
        raise BadReply("it called no tool")
    return found[0]


def _as_reply(value: dict[str, Any]) -> dict[str, Any] | None:
    if "actions" in value:
        return value
    if "type" in value:
        return {"actions": [value]}
    # A tool call as open models write it, where the server has not taken it out of the text.
    if "name" in value and isinstance(value.get("arguments"), dict):
        return {"actions": [{**value["arguments"], "type": value["name"]}]}
    return None
