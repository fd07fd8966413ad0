"""The report as one HTML page that needs no other file."""

import base64
import hashlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from casel.agents.report import facts as reading
from casel.agents.report.facts import Facts
from casel.agents.report.titles import title
from casel.harness.actions import Event
from casel.harness.messages import next_step, status_text
from casel.harness.text import count, cut_middle, one_line, printable
from casel.harness.workspace import Workspace

_EACH = 8000  # characters of one diff or output
_ALL = 5_000_000  # of all of them; a longer run gives each less


class Row(NamedTuple):
    event: Event
    rejected: bool
    output: str
    diff: str


def render(ws: Workspace, facts: Facts) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        clock=reading.clock,
        counted=count,
        next_step=next_step,
        one_line=one_line,
        risk=reading.risk,
        status_text=status_text,
        title_of=title,
    )
    script = templates.get_template("filters.js.j2").render()
    return templates.get_template("page.html.j2").render(
        facts=facts,
        state=facts.state,
        rows=list(_rows(ws, facts)),
        started=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(facts.state.started)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _visible(value: object) -> Markup:
    """Control characters and direction marks could make one command read like another."""
    return value if isinstance(value, Markup) else escape(printable(str(value)))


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
