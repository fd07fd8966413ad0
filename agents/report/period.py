"""From the times or ids that a person types to a period of the journal."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from casel.harness.journal import prompts
from casel.harness.journal.ids import full_id
from casel.harness.journal.timeline import Journal
from casel.sandboxes.errors import UsageError

_SECONDS = {"m": 60, "h": 3600, "d": 86400}
_DAYS_AGO = {"today": 0, "yesterday": 1}


class Period(NamedTuple):
    start: float
    end: float  # the first moment that is not in it

    def holds(self, moment: float) -> bool:
        return self.start <= moment < self.end


def between(since: str, until: str, journals: Sequence[Journal], now: datetime) -> Period:
    """Without `since`, it starts with the day on which it ends."""
    end = _moment(until, journals, now, is_end=True) if until else math.inf
    if since:
        start = _moment(since, journals, now, is_end=False)
    else:
        last = datetime.fromtimestamp(max(end - 0.001, 0)) if until else now
        start = datetime.combine(last.date(), time()).timestamp()
    if start >= end:
        raise UsageError(f"--since {since or 'its day'} is not before --until {until}")
    return Period(start, end)


def _moment(text: str, journals: Sequence[Journal], now: datetime, *, is_end: bool) -> float:
    """A day as the end means the end of that day."""
    with suppress(ValueError, OverflowError):
        if ago := re.fullmatch(r"(\d{1,3})([mhd])", text):
            return now.timestamp() - int(ago[1]) * _SECONDS[ago[2]]
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
            clock = time.fromisoformat(text if text[2] == ":" else f"0{text}")
            return datetime.combine(now.date(), clock).timestamp()
        if re.match(r"\d{4}-\d\d-\d\d.", text):
            return datetime.fromisoformat(text).timestamp()
        if text in _DAYS_AGO or re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            day = now.date() - timedelta(_DAYS_AGO.get(text, 0))
            if text not in _DAYS_AGO:
                day = date.fromisoformat(text)
            return datetime.combine(day + timedelta(is_end), time()).timestamp()
    return _moment_of_id(text, journals, is_end=is_end)


def _moment_of_id(text: str, journals: Sequence[Journal], *, is_end: bool) -> float:
    """As for `undo --to`: just after it, or with `^` just before. A prompt's actions are in."""
    id = full_id(text.removesuffix("^"), *journals)
    for journal in journals if id else ():
        events = [e for e in journal.events(id=id) if e.kind not in ("undo", "redo", "rule")]
        if prompt := prompts.find(journal, id):
            later = journal.events(after=prompt.number) if is_end else ()
            times = [prompt.time, *(e.time for e in later if prompts.id_of(e) == id)]
        elif events:
            times = [next((e for e in events if e.data.get("applied")), events[0]).time]
        elif not (times := [event.time for event in journal.events(run=id)]):
            continue
        is_group = bool(prompt) or not events
        if text.endswith("^") or (is_group and not is_end):
            return min(times)
        return math.nextafter(max(times), math.inf)
    raise UsageError(
        f"{text!r} is neither an id from `casel log` nor a time, "
        "such as today, yesterday, 2h, 9:30, 2026-03-14 or 2026-03-14T09:30"
    )
