"""Tests that the agent cannot read. It learns only their names and results."""

from collections.abc import Iterator
from pathlib import Path

from casel.gates.verdicts.results import CheckResult, Finding, function_of
from casel.harness.home import state_home
from casel.sandboxes.errors import UsageError


def folder_of(name: str) -> Path:
    """In casel's own state, which every sandbox hides."""
    folder = Path(state_home(), "holdout", name)
    if not any(map(Path.is_file, folder.rglob("*"))):
        raise UsageError(f"the rules ask for holdout tests, and {folder} holds none")
    return folder


def findings(held: dict[str, CheckResult], seen: dict[str, CheckResult]) -> Iterator[Finding]:
    """`seen` are the same checks without the holdout files."""
    ran = False
    for name, result in held.items():
        visible = seen.get(name)
        known = {case.id: case.status for case in visible.tests} if visible else {}
        own = [case for case in result.tests if known.get(case.id) != case.status]
        ran = ran or bool(own) or not result.report
        # A parameter in a test's name would give the input away.
        names = {
            f"{case.id.partition('::')[0]}::{function_of(case.name)}": None
            for case in own
            if case.status == "failed" or (case.status == "skipped" and case.id not in known)
        }
        # Flaky tests have passed once, and a tolerated failure explains a status that is not 0.
        broke = result.exit_code and not (visible and visible.having("failed"))
        if names or broke or result.problem or result.timed_out:
            ran = True
            yield Finding("holdout", "fail", "holdout tests do not pass", name, tuple(names))
    if not ran:
        yield Finding("holdout", "fail", "no check ran any of the holdout tests")
