"""Files and variables that one run of a check gets, outside its checkout."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

# Variables that hold lists, and what separates their items.
_LISTS = {"PYTHONPATH": ":", "NODE_OPTIONS": " ", "GOFLAGS": " ", "PYTEST_ADDOPTS": " "}
_ASSIGNMENT = re.compile(rf"(?<![\w$-])({'|'.join(_LISTS)})=")


class Addition:
    @property
    def has_measured(self) -> bool:
        """Whether the last run was under its probes."""
        return False

    def prepare(self, folder: Path, seen_as: str, root: str) -> dict[str, str]:
        """Fill the empty `folder`, and give variables. Of a list, give the first item.

        The command sees the folder as `seen_as`, and its checkout as `root`.
        """
        return {}

    def finish(self, folder: Path) -> None:
        """The command has ended, and the folder is about to go."""

    def prelude(self, folder: Path, seen_as: str, root: str) -> str:
        exports = []
        for name, value in self.prepare(folder, seen_as, root).items():
            if name == "GOFLAGS":  # the variable hides what `go env -w` has stored
                exports.append('GOFLAGS="${GOFLAGS:-$(go env GOFLAGS 2> /dev/null)}"')
            if separator := _LISTS.get(name):
                exports.append(f"CASEL_{name}={shlex.quote(value + separator)}")
                exports.append(f'{name}={shlex.quote(value)}"${{{name}:+{separator}${name}}}"')
            else:
                exports.append(f"{name}={shlex.quote(value)}")
        return "".join(f"export {export}; " for export in exports)


class Several(Addition):
    def __init__(self, parts: Sequence[Addition]) -> None:
        self._parts = parts

    @property
    def has_measured(self) -> bool:
        return any(part.has_measured for part in self._parts)

    def prepare(self, folder: Path, seen_as: str, root: str) -> dict[str, str]:
        variables: dict[str, str] = {}
        for part in self._parts:
            for name, value in part.prepare(folder, seen_as, root).items():
                is_added = name in variables and name in _LISTS
                variables[name] = variables[name] + _LISTS[name] + value if is_added else value
        return variables

    def finish(self, folder: Path) -> None:
        for part in self._parts:
            part.finish(folder)


def keeping_additions(command: str) -> str:
    """So that `PYTHONPATH=src pytest` keeps the item that was put first."""
    return _ASSIGNMENT.sub(r'\1="${CASEL_\1-}"', command)
