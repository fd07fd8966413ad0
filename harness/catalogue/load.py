"""What is known of programs: the files in tools/, and the user's own [[tool]] tables."""

import contextlib
import marshal
import os
from collections.abc import Sequence
from functools import cache

from casel.harness.home import state_home
from casel.harness.settings.router import EFFECTS, Tool

FOLDER = os.path.join(os.path.dirname(__file__), "tools")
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
def _index() -> dict[str, bytes]:
    """Each tool stays packed until it is needed. TOML is slow to read, so this is kept on disk."""
    with os.scandir(FOLDER) as entries:
        files = sorted((e.path, e.stat().st_mtime_ns, e.stat().st_size) for e in entries)
    path = os.path.join(state_home(), "catalogue.cache")
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError), open(path, "rb") as file:
        key, stored = marshal.loads(file.read())
        if key == (_VERSION, files):
            return dict(stored)
    index = _compile([name for name, _, _ in files if name.endswith(".toml")])
    with contextlib.suppress(OSError):  # routing works without the cache
        os.makedirs(state_home(), 0o700, exist_ok=True)
        with open(draft := f"{path}.{os.urandom(4).hex()}", "wb") as out:
            marshal.dump(((_VERSION, files), index), out)
        os.replace(draft, path)
    return index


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
