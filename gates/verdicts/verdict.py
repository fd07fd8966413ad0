"""What the gate says about one tree."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from casel.harness.settings.gate import Moment
from casel.sandboxes import errors

FORMAT = 1
SUITE = "(whole suite)"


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

    def having(self, *statuses: str) -> list[Case]:
        return [case for case in self.tests if case.status in statuses]

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "tests": [case._asdict() for case in self.tests]}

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
        tests = tuple(Case(**case) for case in data["tests"])
        return cls(**{**data, "tests": tests, "altered": tuple(data["altered"])})


class Finding(NamedTuple):
    """One reason why a tree does not simply pass."""

    kind: str  # listed in docs/gate.md
    level: Literal["fail", "review"]
    message: str  # one sentence; it does not repeat `tests` or `paths`
    check: str = ""
    tests: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class Verdict(NamedTuple):
    verdict: Literal["pass", "fail", "review"]
    tree: str
    base: str  # a commit
    when: Moment = "merge"
    checks: tuple[CheckResult, ...] = ()
    findings: tuple[Finding, ...] = ()  # a pass has none, or only reviews that were approved
    notes: tuple[str, ...] = ()  # what the verdict rests on, and what it tolerated
    id: str = ""  # what `casel show` takes, and `casel approve` for a review
    key: str = ""  # the hash of tree, base, rules, carried files and environment
    rules: Literal["base", "candidate", "fixed"] = "base"  # where the rules came from
    approved: Literal["", "person", "flag"] = ""  # what turned a review into a pass
    milestone: str = ""
    evidence: tuple[str, ...] = ()  # tests and `accept` commands that pass only since the base
    dependencies: Literal["none", "checkout", "setup"] = "none"
    confined: bool = True
    cached: bool = False  # no check had to run

    @property
    def exit_status(self) -> int:
        return {"pass": errors.DONE, "fail": errors.FAILED, "review": errors.WAITING}[self.verdict]

    def report(self) -> str:
        """What to do next, for an agent or a person, in a few thousand characters at most."""
        from casel.gates.verdicts.plain_text import render

        return render(self)

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            **self._asdict(),
            "checks": [check.as_json() for check in self.checks],
            "findings": [finding._asdict() for finding in self.findings],
        }

    @classmethod
    def from_json(cls, data: Any) -> "Verdict":
        """Raises ValueError for anything that `as_json` cannot have written."""
        import pydantic

        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise ValueError(f"not a verdict of format {FORMAT}")
        fields = {key: value for key, value in data.items() if key != "format"}
        return pydantic.TypeAdapter(cls).validate_python(fields)
