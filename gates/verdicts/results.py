"""The parts of a verdict: how each check and test ended, and what was found."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

SUITE = "(whole suite)"

# The stored format. A new field is not part of it until it is named here, and its reader must
# give it a default for what earlier releases wrote.
_CASE_KEYS = ("id", "status", "message", "file", "line")
_CHECK_KEYS = (
    *("name", "command", "status", "exit_code", "timed_out", "seconds", "output", "report"),
    *("problem", "tests", "altered", "no_test_ran"),
)
_FINDING_KEYS = ("kind", "level", "message", "check", "tests", "paths", "line", "remedy")


class Case(NamedTuple):
    """One test, and how it ended."""

    id: str  # "SUITE::NAME", unique within its check
    status: Literal["passed", "failed", "skipped", "flaky"]
    message: str = ""
    file: str = ""  # from the tree's root, where the report tells
    line: int = 0

    @property
    def name(self) -> str:
        """What stays the same when the test moves to another suite."""
        return self.id.partition("::")[2]

    @property
    def is_suite(self) -> bool:
        """It stands for a whole file or package that did not load, or was skipped as one."""
        return self.name == SUITE


def function_of(name: str) -> str:
    """A case's name in the source, without parameters, subtests or enclosing groups."""
    name = re.sub(r" #\d+$| - should panic$", "", name).rpartition(" > ")[2]
    if found := re.match(r"(\w+)[\[(]|((?:Test|Fuzz)\w*)/", name):
        return found[1] or found[2]
    return name


class CheckResult(NamedTuple):
    name: str
    command: str
    status: Literal["passed", "failed", "skipped"]
    exit_code: int | None = None  # None where nothing ran
    timed_out: bool = False
    seconds: float = 0.0
    output: str = ""  # its end only
    report: str = ""  # "junit", "go" or "cargo"; empty where it rests on the exit status alone
    problem: str = ""  # why the report cannot be believed
    tests: tuple[Case, ...] = ()
    altered: tuple[str, ...] = ()  # files of the tree that the check itself rewrote
    no_test_ran: bool = False  # the report is sound, and shows none

    def having(self, *statuses: str) -> list[Case]:
        return [case for case in self.tests if case.status in statuses]

    def as_json(self) -> dict[str, Any]:
        return picked(self, _CHECK_KEYS) | {"tests": [picked(c, _CASE_KEYS) for c in self.tests]}

    def as_brief_json(self) -> dict[str, Any]:
        """For the timeline: the tests are only counted, by status."""
        tests = dict(Counter(case.status for case in self.tests))
        return {
            "name": self.name,
            "status": self.status,
            "timed_out": self.timed_out,
            "tests": tests,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "CheckResult":
        # The first release had only its sentence for this.
        data = {"no_test_ran": data["problem"] == "no test ran", **data}
        tests = tuple(Case(**{key: case[key] for key in _CASE_KEYS}) for case in data["tests"])
        lists: dict[str, Any] = {"tests": tests, "altered": tuple(data["altered"])}
        return cls(**{key: data[key] for key in _CHECK_KEYS} | lists)


class Finding(NamedTuple):
    """One reason why a tree does not simply pass."""

    kind: str  # listed in docs/gate.md
    level: Literal["fail", "review"]
    message: str  # one sentence; it does not repeat `tests` or `paths`
    check: str = ""
    tests: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    line: int = 0  # in the candidate's `paths[0]`; 0 where the finding is about no one line
    remedy: str = ""  # what would settle it, as an order

    @property
    def names(self) -> list[str]:
        """Its tests and paths, the first path with its line."""
        paths = list(self.paths)
        if paths and self.line:
            paths[0] += f":{self.line}"
        return [*self.tests, *paths]

    def as_json(self) -> dict[str, Any]:
        return picked(self, _FINDING_KEYS)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Finding":
        data = {"line": 0, "remedy": "", **data}
        lists: dict[str, Any] = {"tests": tuple(data["tests"]), "paths": tuple(data["paths"])}
        return cls(**{key: data[key] for key in _FINDING_KEYS} | lists)


def picked(value: object, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(value, key) for key in keys}
