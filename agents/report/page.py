"""A run's report as one HTML page that needs no other file."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from casel.agents.report import facts as reading
from casel.agents.report import markup
from casel.agents.report.facts import Facts
from casel.harness.actions import Event
from casel.harness.text import cut_middle
from casel.harness.workspace import Workspace

_EACH = 8000  # characters of one diff or output
_ALL = 5_000_000  # of all of them; a longer run gives each less


class Row(NamedTuple):
    event: Event
    rejected: bool
    output: str
    diff: str


def render(ws: Workspace, facts: Facts) -> str:
    return markup.render(
        "page.html.j2",
        {"clock": reading.clock, "risk": reading.risk},
        facts=facts,
        state=facts.state,
        rows=list(_rows(ws, facts)),
        started=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(facts.state.started)),
    )


def _rows(ws: Workspace, facts: Facts) -> Iterator[Row]:
    room = max(min(_EACH, _ALL // (2 * len(facts.events) + 1)), 200)
    rejected = {event.number for event in facts.rejections}
    final = {action.number for action in facts.actions}
    for event in facts.events:
        output, diff = str(event.data.get("report", "")), ""
        if event.number in final and (outcome := ws.outcome(event.id)):
            parts = (outcome.stdout, outcome.stderr, *outcome.at_stake, *outcome.notes)
            output = "\n".join(part.rstrip("\n") for part in parts if part)
            diff = ws.diff(event.id) if outcome.changes else ""
        yield Row(event, event.number in rejected, cut_middle(output, room), cut_middle(diff, room))
