"""Show a run as it goes: a live panel on a terminal, plain lines anywhere else."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from casel.agents.report.titles import title
from casel.agents.state import RunState, Usage
from casel.harness.actions import Event
from casel.harness.journal.timeline import Journal
from casel.harness.text import count, one_line, printable, without_colours
from casel.sandboxes.base import Stream

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_COLOURS = {
    **dict.fromkeys(("pass", "closed", "joined"), "green"),
    **dict.fromkeys(("fail", "refused", "rejected", "conflict", "denied", "unknown"), "red"),
    **dict.fromkeys(("pending", "review", "sent_back", "skipped", "set_aside"), "yellow"),
}
_MARKS = {"open": "·", "review": "?", "closed": "✓", "denied": "✗"}
_ORDINARY = ("committed", "accepted", "discarded")
_SHOWN_MILESTONES = 7
_LONGEST_LINE = 2000  # bytes of an external agent's; the report has the start and the end of all


def columns(event: Event) -> tuple[str, str, str]:
    """Who, how and what. The reason is shown where something other than the usual happened."""
    what, is_unusual = one_line(title(event), 110), event.status not in _ORDINARY
    if is_unusual:
        what = f"{event.status.replace('_', ' ')}: {what}"
    if (is_unusual or event.kind == "rollback") and event.reason not in event.summary:
        what += f" ({one_line(event.reason, 200)})"
    if event.data.get("exit_code") and event.kind == "action":
        what += f" (exit status {event.data['exit_code']})"
    return one_line(event.role or "casel", 20), _how(event), what


def line(event: Event) -> str:
    return "{:<9} {:<9} {}".format(*columns(event))


def _how(event: Event) -> str:
    if event.kind == "gate" and event.data.get("when") == "turn":
        return "checks"
    if event.kind == "action" and event.mode:
        return event.mode
    return event.kind


def _style(event: Event) -> str:
    if (_how(event), event.status) in (("turn", "accepted"), ("checks", "pass")):
        return "dim"
    colour = "yellow" if event.kind == "rollback" else _COLOURS.get(event.status, "")
    if event.kind == "milestone":
        return f"{colour} bold"
    return colour


def spending(usage: Usage) -> str:
    minutes, seconds = divmod(round(usage.seconds), 60)
    parts = [count(usage.turns, "turn"), f"{minutes}:{seconds:02}"]
    if usage.tokens:
        parts.append(count(usage.tokens, "token"))
    if usage.cost:
        parts.append(f"cost {usage.cost:.4g}")
    return ", ".join(parts)


class Lines:
    """Prints each new event of the run on standard error."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._seen: int | None = None
        self._unfinished: dict[Stream, bytes] = {}

    def update(self, state: RunState, doing: str) -> None:
        events = list(self._journal.events(run=state.id, after=self._seen or 0))
        if self._seen is None:  # what came before the latest resume was shown at the time
            starts = [index for index, event in enumerate(events) if event.status == "resumed"]
            events = events[max(starts, default=0) :]
        for event in events:
            self._seen = event.number
            if (event.kind, event.status) == ("milestone", "started"):
                print(file=sys.stderr)
            if event.status != "stopped":
                self._print(event)

    def notify(self, text: str) -> None:
        print(f"casel: {printable(text)}", file=sys.stderr)

    def agent_output(self, stream: Stream, data: bytes) -> None:
        """Line by line, each behind a margin, so that none can pass for casel's or steer a log."""
        *lines, rest = re.split(rb"[\r\n]", self._unfinished.get(stream, b"") + (data or b"\n"))
        self._unfinished[stream] = rest[: _LONGEST_LINE + 1]
        texts = []
        for raw in filter(bytes.strip, lines):
            text = printable(without_colours(raw[:_LONGEST_LINE].decode(errors="replace")))
            texts.append(text.replace("##[", "## [") + ("…" if raw[_LONGEST_LINE:] else ""))
        if texts:
            self._print_output("\n".join(f"{'agent':<9} {'|':<9} {text}" for text in texts))

    def _print_output(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def _print(self, event: Event) -> None:
        print(line(event), file=sys.stderr)


class Panel(Lines):
    """The same lines in colour, above the milestones, the team and what is happening now."""

    def __init__(self, journal: Journal) -> None:
        from rich.console import Console
        from rich.spinner import Spinner

        super().__init__(journal)
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._spinner = Spinner("dots")
        self._live: Live | None = None

    def update(self, state: RunState, doing: str) -> None:
        from rich.live import Live

        super().update(state, doing)
        if not doing:  # the run has ended, or the person is about to be asked
            self.hide()
            return
        self._live = self._live or Live(
            console=self._console, transient=True, redirect_stdout=False
        )
        self._live.update(self._status(state, doing))
        self._live.start()

    def hide(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None  # started again, it would erase as many lines as it once had

    def _print(self, event: Event) -> None:
        from rich.table import Table
        from rich.text import Text

        who, how, what = columns(event)
        row = Table.grid(padding=(0, 1))
        row.add_column(width=9, style="cyan")
        row.add_column(width=9, style="dim")
        row.add_column(overflow="fold")
        row.add_row(Text(who), Text(how), Text(what, _style(event)))
        self._console.print(row)

    def _print_output(self, text: str) -> None:
        self._console.out(text, style="dim")

    def _status(self, state: RunState, doing: str) -> "RenderableType":
        from rich.console import Group
        from rich.panel import Panel as Box
        from rich.text import Text

        done = len(state.milestones) - len(state.remaining)
        first = max(min(done - 2, len(state.milestones) - _SHOWN_MILESTONES), 0)
        lines = []
        for index, each in list(enumerate(state.milestones))[first:][:_SHOWN_MILESTONES]:
            mark, style = _MARKS[each.status], _COLOURS.get(each.status, "dim")
            if index == done:
                mark, style = "▶", "bold"
            words = one_line(f"{mark} {each.milestone.id}: {each.milestone.goal}", 200)
            lines.append(Text(words, style, no_wrap=True, overflow="ellipsis"))
        lines.append(Text(one_line(f"roles: {', '.join(state.roles)}"), "cyan"))
        width = max(self._console.width - 4, 30)  # an echoed ^C must not start a new line
        self._spinner.update(text=Text(one_line(doing, width - 8)))
        title, spent = Text(f"run {state.id}"), Text(spending(state.usage))
        body = Group(*lines, self._spinner)
        return Box(body, title=title, subtitle=spent, border_style="dim", width=width)


@contextmanager
def watching(journal: Journal) -> Iterator[Lines]:
    if not sys.stderr.isatty():
        yield Lines(journal)
        return
    panel = Panel(journal)
    try:
        yield panel
    finally:
        panel.hide()
