"""What an event is about, for a run's progress and its report."""

import re
from itertools import takewhile

from casel.harness.actions import Event


def title(event: Event) -> str:
    """What an event is about, in words that stand without its kind."""
    if (event.kind, event.status) == ("milestone", "refused"):
        return f"close {event.summary}"
    if event.kind != "gate":
        return event.summary
    # The lines under the report's headline, one for each check.
    lines = str(event.data.get("report", "")).splitlines()[1:]
    checks = [text.strip() for text in takewhile(lambda text: text[:1] == " ", lines)]
    return ", ".join(map(_brief, checks)) or event.summary


def _brief(check: str) -> str:
    """Of "tests: failed (1 failed, 2 passed; 0.3 s)", only "tests: 1 failed, 2 passed"."""
    counted = re.sub(r"\w+ \((\d[^;()]*); [\d.]+ s\)$", r"\1", check)
    return re.sub(r" \(exit status \d+; [\d.]+ s\)$", "", counted)
