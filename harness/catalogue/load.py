"""What is known of programs: the files in tools/, and the user's own [[tool]] tables."""

import contextlib
import marshal
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar, cast

from casel.harness.home import state_home
from casel.harness.settings.router import EFFECTS, Tool
from casel.sandboxes.files import write_file
from casel.sandboxes.hosts import PackageTool

T = TypeVar("T")

FOLDER = os.path.join(os.path.dirname(__file__), "tools")
REGISTRIES = os.path.join(os.path.dirname(__file__), "registries.toml")
KINDS = os.path.join(os.path.dirname(__file__), "kinds.toml")
_VERSION = 1
_SUFFIXES = (".exe", ".cmd", ".bat", ".phar")  # not .py or .sh: `service.py` is no `service`


class Catalogue:
    def __init__(self, own: Sequence[Tool]) -> None:
        self._own = own
        self._found: dict[str, Tool | None] = {}

    def find(self, program: str) -> Tool | None:
        """Also by a name such as `python3.12`, `vercel@latest` or `gradlew.bat`."""
        if program not in self._found:
            found = map(self._named, spellings(program))
            self._found[program] = next(filter(None, found), None)
        return self._found[program]

    def _named(self, name: str) -> Tool | None:
        stored = _index().get(name)
        tool = Tool(**marshal.loads(stored)) if stored else None
        for own in self._own:
            if name in own.name.split():
                tool = _extended(tool, own) if tool else own
        return tool


def spellings(program: str) -> list[str]:
    name = os.path.basename(program)
    bare = name[:1] + name[1:].partition("@")[0].partition("==")[0]
    stem, suffix = os.path.splitext(bare)
    names = [name, bare, stem if suffix in _SUFFIXES else bare.rstrip("0123456789.").rstrip("-")]
    if program.startswith("@"):  # an npm scope, as in @railway/cli
        names.append(program[1:].partition("/")[0])
    if bare.endswith("-cli"):  # an npm package, as in `npx eas-cli`
        names.append(bare.removesuffix("-cli"))
    if "#" in name:  # a Nix flake, as in nixpkgs#kubectl
        names.append(name.partition("#")[2])
    if bare.startswith("mkfs."):
        names.append("mkfs")
    return names


def _extended(tool: Tool, own: Tool) -> Tool:
    """The user's lists add to the built-in ones; a pattern that they repeat takes their effect."""
    claimed = {pattern for effect in EFFECTS for pattern in getattr(own, effect)}
    fields = tool._asdict()
    for key, value in own._asdict().items():
        if key in EFFECTS:
            fields[key] = (*value, *(old for old in fields[key] if old not in claimed))
        elif isinstance(value, tuple):
            fields[key] = (*value, *fields[key])
        elif key in ("options", "folder"):
            fields[key] = f"{value} {fields[key]}"
        elif key != "name" and value != Tool._field_defaults[key]:
            fields[key] = value
    return Tool(**fields)


@cache
def package_tools() -> tuple[PackageTool, ...]:
    """The package managers, and where each downloads from."""
    tables = _cached("registries.cache", [REGISTRIES], partial(_read_tables, "tool"))
    return tuple(PackageTool(**table) for table in tables)


def kind_tables() -> list[dict[str, Any]]:
    return _cached("kinds.cache", [KINDS], partial(_read_tables, "kind"))


@cache
def _index() -> dict[str, bytes]:
    """Each tool stays packed until it is needed."""
    paths = sorted(f"{FOLDER}/{name}" for name in os.listdir(FOLDER) if name.endswith(".toml"))
    return _cached("catalogue.cache", paths, _compile)


def _cached(name: str, paths: Sequence[str], read: Callable[[Sequence[str]], T]) -> T:
    """TOML is slow to read, so what `read` makes of these files is kept on disk."""
    key = (
        _VERSION,
        [(path, (found := os.stat(path)).st_mtime_ns, found.st_size) for path in paths],
    )
    cache_path = os.path.join(state_home(), name)
    with (
        contextlib.suppress(OSError, EOFError, ValueError, TypeError),
        open(cache_path, "rb") as file,
    ):
        stored_key, stored = marshal.loads(file.read())
        if stored_key == key:
            return cast(T, stored)
    value = read(paths)
    with contextlib.suppress(OSError):  # routing works without the cache
        os.makedirs(state_home(), 0o700, exist_ok=True)
        write_file(cache_path, marshal.dumps((key, cast(Any, value))))
    return value


def _read_tables(name: str, paths: Sequence[str]) -> list[dict[str, Any]]:
    import tomllib

    with open(paths[0], "rb") as file:
        return list(tomllib.load(file)[name])


def _compile(paths: Sequence[str]) -> dict[str, bytes]:
    """The tests check these files against the schema, so here they are only read."""
    import tomllib

    index: dict[str, bytes] = {}
    for path in paths:
        with open(path, "rb") as file:
            tables = tomllib.load(file)["tool"]
        for table in tables:
            table.pop("examples", None)
            fields = {k: tuple(v) if isinstance(v, list) else v for k, v in table.items()}
            index |= dict.fromkeys(table["name"].split(), marshal.dumps(fields))
    return index
