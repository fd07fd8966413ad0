"""What the gate says about one tree."""

from typing import Any, Literal, NamedTuple

from casel.gates.verdicts import plain_text
from casel.gates.verdicts.results import CheckResult, Finding, picked
from casel.harness import home
from casel.harness.settings.gate import Moment
from casel.sandboxes import errors

FORMAT = 1
_KEYS = (
    *("verdict", "tree", "base", "when", "checks", "findings", "notes", "id", "key", "rules"),
    *("approved", "milestone", "evidence", "dependencies", "confined", "cached"),
)


class Verdict(NamedTuple):
    verdict: Literal["pass", "fail", "review"]
    tree: str
    base: str  # a commit
    when: Moment = "merge"
    checks: tuple[CheckResult, ...] = ()
    findings: tuple[Finding, ...] = ()  # a pass has none, or only reviews that were approved
    notes: tuple[str, ...] = ()  # what the verdict rests on, and what it tolerated
    id: str = ""  # what `casel show` takes, and `casel approve` for a review
    key: str = ""  # the hash of tree, base, rules, copied files and environment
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

    @property
    def can_be_approved(self) -> bool:
        """A turn's tree is soon gone, so its review is no request."""
        return self.verdict == "review" and self.when != "turn" and home.can_ask()

    def report(self) -> str:
        """What to do next, for an agent or a person, in a few thousand characters at most."""
        return plain_text.render(
            self._headline(), self.checks, self.findings, self.notes, self._advice()
        )

    def _headline(self) -> str:
        details = [f"tree {self.tree[:10]}", f"base {self.base[:10]}"]
        if self.milestone:
            details.append(f"milestone {self.milestone}")
        if self.approved:
            details.append("review approved")
        if self.cached:
            details.append("from stored results")
        return f"gate: {self.verdict} ({', '.join(details)})"

    def _advice(self) -> str:
        if self.can_be_approved:
            return (
                "If these changes were not meant, take them back. If they were, a person settles "
                f"the review, for this change only, with `casel approve {self.id}`."
            )
        if self.verdict == "review":
            return (
                "If these changes were not meant, take them back. If they were, a person must "
                "review them before they are merged: `casel gate` asks for that."
            )
        if self.verdict == "fail":
            return "Mend the cause. Deleting, skipping or weakening a test does not pass the gate."
        return ""

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            **picked(self, _KEYS),
            "checks": [check.as_json() for check in self.checks],
            "findings": [finding.as_json() for finding in self.findings],
        }

    @classmethod
    def from_json(cls, data: Any) -> "Verdict":
        """Raises ValueError for anything that `as_json` cannot have written."""
        import pydantic

        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise ValueError(f"not a verdict of format {FORMAT}")
        try:
            fields = {key: data[key] for key in _KEYS}
            fields["checks"] = [CheckResult.from_json(check) for check in data["checks"]]
            fields["findings"] = [Finding.from_json(finding) for finding in data["findings"]]
        except (KeyError, TypeError) as error:
            raise ValueError(f"not a whole verdict: {error!r}") from None
        return pydantic.TypeAdapter(cls).validate_python(fields)
