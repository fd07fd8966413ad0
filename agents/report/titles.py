"""What an event is about, for a run's progress and its report."""

from collections.abc import Mapping
from typing import Any

from casel.harness.actions import Event


def title(event: Event) -> str:
    """What an event is about, in words that stand without its kind."""
    if (event.kind, event.status) == ("milestone", "refused"):
        return f"close {event.summary}"
    if event.kind == "gate" and (checks := event.data.get("checks")):
        return ", ".join(map(_brief, checks))
    if event.kind == "turn" and (calls := event.data.get("calls")):
        return f"calls {', '.join(calls)}: {event.summary}"
    return event.summary


def _brief(check: Mapping[str, Any]) -> str:
    """Such as "tests: 1 failed, 2 passed", or "lint: passed"."""
    tests = check["tests"]
    order = ("failed", "flaky", "passed", "skipped")
    result = ", ".join(f"{tests[status]:,} {status}" for status in order if status in tests)
    if not result:
        result = "not run" if check["status"] == "skipped" else check["status"]
    if check["timed_out"]:
        result += " (timed out)"
    return f"{check['name']}: {result}"
