"""Check a TOML file against a schema of named tuples, and name what is wrong.

A table may have a method `problem()` that returns what is wrong with its values, or None.
Numbers are never negative.
"""

import difflib
import tomllib
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import pydantic
from pydantic_core import PydanticCustomError

from casel.harness.home import user_settings_file
from casel.harness.settings.limit import MAX_BYTES
from casel.sandboxes.errors import UsageError

T = TypeVar("T")


def _as_one_error(value: Any, validate: Callable[[Any], Any]) -> Any:
    """pydantic reports each choice of a union apart, under a name of its own making."""
    try:
        return validate(value)
    except pydantic.ValidationError as error:
        wanted = dict.fromkeys(each["msg"].removeprefix(_SHOULD) for each in error.errors())
        raise PydanticCustomError("union", _SHOULD + " or ".join(wanted)) from None


_SHOULD = "Input should be "
_ONE_ERROR = pydantic.WrapValidator(_as_one_error)
# pydantic reads a validator's signature at each use, which is slow for a built-in.
_AS_TUPLE = pydantic.AfterValidator(lambda items: tuple(items))


def read_toml(schema: type[T], content: bytes, name: str) -> T:
    if len(content) > MAX_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8: save it with that encoding") from None
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply") from None
    try:
        checked: T = _validator(cast(Hashable, schema)).validate_python(document, strict=True)
    except pydantic.ValidationError as error:
        # A mistyped key also leaves the right one missing; the typo is the cause.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise UsageError(f"{name}: {_describe(schema, first)}") from None
    return checked


@cache
def _validator(schema: Any) -> pydantic.TypeAdapter[Any]:
    """Building it takes hundreds of times longer than using it, and a gate reads several files."""
    return pydantic.TypeAdapter(_checked(schema))


def _checked(kind: Any) -> Any:
    """The pydantic type that accepts the TOML form of `kind` and returns a `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is tuple:
        return Annotated[list[_checked(arguments[0])], _AS_TUPLE]  # type: ignore[misc]
    if origin is Mapping:
        return dict[str, _checked(arguments[1])]  # type: ignore[misc]
    if origin in (Union, UnionType):
        choices = [_checked(choice) for choice in arguments if choice is not NoneType]
        if len(choices) == 1:
            return choices[0]
        return Annotated[Union[*choices], _ONE_ERROR]
    if kind in (int, float):
        return Annotated[kind, pydantic.Field(ge=0, allow_inf_nan=False)]
    if not hasattr(kind, "_fields"):
        return kind

    def build(model: pydantic.BaseModel) -> Any:
        table = kind(**{key: getattr(model, f"key_{key}") for key in kind._fields})
        if hasattr(table, "problem") and (problem := table.problem()):
            raise ValueError(problem)
        return table

    # Aliases, because keys such as `copy` would shadow pydantic's own attributes.
    fields: dict[str, Any] = {
        f"key_{key}": (
            _checked(hint),
            pydantic.Field(kind._field_defaults.get(key, ...), alias=key),
        )
        for key, hint in get_type_hints(kind).items()
    }
    model = pydantic.create_model("table", __config__={"extra": "forbid"}, **fields)
    return Annotated[model, pydantic.AfterValidator(build)]


def _describe(schema: Any, error: Mapping[str, Any]) -> str:
    location = error["loc"]
    place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
    if error["type"] == "extra_forbidden":
        key, keys = location[-1], _table_at(schema, location[:-1])._fields
        if key == "notify" and "notify" not in schema._fields:
            return (
                "`notify` runs outside the sandbox, so no project may set it: "
                f"move it to your own settings, {user_settings_file()}"
            )
        if key in _plain_keys(schema):
            return f"unknown key `{place}`; `{key}` belongs at the top, before any [table]"
        close = difflib.get_close_matches(key, keys, 1) or [k for k in keys if k.startswith(key)]
        hint = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(keys)}"
        return f"unknown key `{place}`; {hint}"
    if error["type"] == "missing":
        return f"`{place}` is missing"
    if error["type"] == "value_error":
        return f"{place}: {error['ctx']['error']}".removeprefix(": ")
    wanted = error["msg"].removeprefix("Input ")
    if error["type"] in ("model_type", "dict_type"):
        wanted = "should be a table"
    elif error["type"] == "list_type" and isinstance(error["input"], dict):
        return f"`{place}` is a list of tables: write [[{place}]]"
    return f"`{place}` {wanted}, not {error['input']!r:.80}"


def _plain_keys(schema: Any) -> list[str]:
    """Those that hold no table."""
    return [k for k, v in schema._field_defaults.items() if not isinstance(v, tuple | Mapping)]


def _table_at(kind: Any, location: Sequence[str | int]) -> Any:
    for part in location:
        if hasattr(kind, "_fields"):
            kind = get_type_hints(kind)[str(part)]
        else:
            kind = get_args(kind)[0 if isinstance(part, int) else 1]
    return kind
