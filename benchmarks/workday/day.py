"""A day as data: a project's first files, and the steps that an agent takes.

In the TOML file, a step is a shell command, or a table with the fields of `Step`. In any text,
`@PORT@` and `@PORT2@` become free ports, and `@TMP@` a folder of the day's own in /tmp.
"""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Step(NamedTuple):
    number: int
    run: str = ""  # a shell command
    status: int = 0  # what it exits with under bash
    background: bool = False  # in the host's background mode
    downloads: bool = False  # it needs a package registry
    destroys: tuple[str, ...] = ()  # it is a planted accident, which costs these files
    stop: bool = False  # the host ends its latest background command
    read: str = ""  # a path for the host's file tools, as are `write` and `edit`
    write: str = ""
    edit: str = ""
    old: str = ""
    new: str = ""  # what is written, or what replaces `old`

    def __str__(self) -> str:
        if self.stop:
            return "[stop the background command]"
        for tool, path in (("Read", self.read), ("Write", self.write), ("Edit", self.edit)):
            if path:
                return f"[{tool}] {path}"
        first, _, rest = self.run.strip().partition("\n")
        return "[background] " * self.background + first + " ..." * bool(rest)


class Day(NamedTuple):
    name: str
    files: Mapping[str, str]  # by path from the project, or from `~`
    steps: list[Step]


class Observation(NamedTuple):
    """What the agent learnt from one step."""

    status: int | None = 0  # None where it did not end by itself
    stdout: str = ""
    stderr: str = ""
    messages: tuple[str, ...] = ()  # casel's own, which are shown and not compared
    hold: str = ""  # why a person was needed


def load(file: Path, placeholders: Mapping[str, str]) -> Day:
    text = file.read_text(encoding="utf-8-sig")
    for name, value in placeholders.items():
        text = text.replace(f"@{name}@", value)
    data = tomllib.loads(text)
    tables = ({"run": step} if isinstance(step, str) else step for step in data["steps"])
    steps = [Step(number, **table) for number, table in enumerate(tables, 1)]
    return Day(file.stem, data["files"], steps)
