"""What it would cost to run a check on an edit, from a small file that is quick to read.

These are estimates, for the router. What really runs is chosen in `choice.py`.
"""

from __future__ import annotations

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from casel.harness.journal.paths import is_prose
from casel.sandboxes.files import write_file

if TYPE_CHECKING:
    from casel.gates.affected.needs import TestMap
    from casel.gates.verdicts.results import CheckResult
    from casel.harness.settings.gate import Check


class Costs(NamedTuple):
    """Sets of groups are bits, of which the lowest stands for all."""

    seconds: list[float]  # of each group; first, of any run
    has_tests: bool
    always: int  # the groups that any change affects
    of_file: dict[str, int]
    of_bodies: dict[str, int]  # for an edit within a Python file's functions
    has_python: bool = False

    @property
    def total(self) -> float:
        return sum(self.seconds)

    def of(self, paths: Collection[str], within_functions: Collection[str] = ()) -> float | None:
        """None if the edit cannot affect the check."""
        bits, has_code = self.always if paths else 0, False
        for path in paths:
            table = self.of_bodies if path in within_functions else self.of_file
            is_inert = is_prose(path) or (self.has_python and path.endswith(".py"))
            bits |= table.get(path, self.of_file.get(path, 0 if is_inert else 1))
            has_code |= not is_prose(path)
        if not (bits or has_code):
            return None
        if bits & 1:
            return self.total
        return sum(each for number, each in enumerate(self.seconds) if (bits | 1) >> number & 1)


def without_map(result: CheckResult) -> Costs:
    """A suite that no probe can follow may read any file. Builds and linters read no prose."""
    return Costs([result.seconds], bool(result.report), int(bool(result.report)), {}, {})


def of_map(known: TestMap) -> Costs:
    order = sorted(known.needs)  # so that ALL is first
    users: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for number, group in enumerate(order):
        for need in known.needs[group]:
            kind, _, name = need.partition(":")
            users[kind][name.rpartition(":")[0] if kind == "call" else name] |= 1 << number
    read, run = users["read"], users["run"]
    return Costs(
        [known.seconds.get(group, 0.0) for group in order],
        True,
        users["any"][""],
        {path: read.get(path, 0) | run.get(path, 0) for path in [*read, *run]},
        {path: read.get(path, 0) | users["call"][path] | users["untraced"][""] for path in run},
        known.tool == "pytest",
    )


def read(state: str, check: Check) -> Costs | None:
    """None until the check has run."""
    try:
        with open(_file(state, check), "rb") as file:
            data: dict[str, Any] = json.load(file)
        for key in ("of_file", "of_bodies"):
            data[key] = {path: int(bits, 16) for path, bits in data[key].items()}
        data["always"] = int(data["always"], 16)
        return Costs(**data)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def write(state: str, check: Check, costs: Costs) -> None:
    data = costs._asdict()
    data["always"] = f"{costs.always:x}"  # Python limits the digits of a decimal number
    for key in ("of_file", "of_bodies"):
        data[key] = {path: f"{bits:x}" for path, bits in data[key].items()}
    os.makedirs(os.path.dirname(_file(state, check)), exist_ok=True)
    write_file(_file(state, check), json.dumps(data).encode())


def _file(state: str, check: Check) -> str:
    name = zlib.crc32(ascii((check.name, check.run)).encode())
    return os.path.join(state, "gate", "costs", f"{name:08x}.json")
