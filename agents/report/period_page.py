"""The report of a period as one HTML page that needs no other file."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from casel.agents.report import markup
from casel.agents.report.period_facts import MOST_CHARACTERS, ChangedFile, PeriodFacts, Row
from casel.agents.report.period_summary import headline, span
from casel.harness.journal import changes
from casel.harness.text import cut_middle, fair_length

_ALL = 4_000_000  # characters of all outputs and diffs
_LEAST = 200  # of one
_MOST_FILES = 300
_MOST_HOLDS = 200
_OPEN_ROWS = 60  # the latest groups are open, up to about this many rows
_BARS = 96


class File(NamedTuple):
    changed: ChangedFile
    diff: str
    added: int
    removed: int


class Bar(NamedTuple):
    time: float
    rows: list[Row]


def render(facts: PeriodFacts) -> str:
    files = [_with_diff(file) for file in facts.files[:_MOST_FILES]]
    texts = [text for row in facts.rows for text in (row.output, row.diff)]
    room = _room([len(text) for text in (*texts, *(file.diff for file in files))])
    times = [row.event.time for row in facts.rows] or [time.time()]
    is_one_day = time.localtime(times[0])[:3] == time.localtime(times[-1])[:3]
    day = "" if is_one_day else "%m-%d "
    filters = {
        "cut": lambda text: cut_middle(text, room),
        "quoted": shlex.quote,
        "minute": _clock(f"{day}%H:%M"),
        "second": _clock(f"{day}%H:%M:%S"),
    }
    return markup.render(
        "period.html.j2",
        filters,
        facts=facts,
        headline=headline(facts),
        span=span(facts),
        files=files,
        holds=facts.holds[-_MOST_HOLDS:],
        bars=_bars(facts.rows),
        first_open=_first_open(facts),
        is_one_day=is_one_day,
    )


def _clock(form: str) -> Callable[[float], str]:
    return lambda seconds: time.strftime(form, time.localtime(seconds))


def _with_diff(file: ChangedFile) -> File:
    diff = "\n".join(changes.diff(file.worktree.journal.store, [edit]) for edit in file.edits)
    kinds = Counter(kind for kind, _ in markup.kinds_of_lines(diff))
    return File(file, cut_middle(diff, MOST_CHARACTERS), kinds["added"], kinds["removed"])


def _room(lengths: Sequence[int]) -> int:
    """The most that one text may take."""
    share = fair_length(lengths, _ALL)
    return _ALL if share is None else max(share, _LEAST)


def _bars(rows: Sequence[Row]) -> list[Bar]:
    """The rows, in equal spans of time. None for a period too short to have a shape."""
    if len(rows) < 20 or (seconds := rows[-1].event.time - rows[0].event.time) < 600:
        return []
    start = rows[0].event.time
    bars = [Bar(start + number * seconds / _BARS, []) for number in range(_BARS)]
    for row in rows:
        bars[min(int((row.event.time - start) / seconds * _BARS), _BARS - 1)].rows.append(row)
    return bars


def _first_open(facts: PeriodFacts) -> int:
    number, rows = len(facts.groups), 0
    while number and rows < _OPEN_ROWS:
        number -= 1
        rows += len(facts.groups[number].rows)
    return number
