"""The report of a period as Markdown. It has no output or diff."""

import os
import time
from collections.abc import Iterator

from casel.agents.report.period_facts import PeriodFacts
from casel.agents.report.summary import joined, section
from casel.agents.report.titles import title
from casel.gates.verdicts.markdown import table, words
from casel.harness.messages import next_step, status_text
from casel.harness.text import count
from casel.harness.worktrees.find import Worktree

_MOST_GROUPS = 100
_MOST_FILES = 50


def render(facts: PeriodFacts) -> str:
    return joined(_parts(facts))


def headline(facts: PeriodFacts) -> str:
    name = os.path.basename(facts.worktrees[0].root)
    if not facts.groups:
        return f"Nothing happened in {name}"
    return f"{count(len(facts.actions), 'action')} in {name}"


def span(facts: PeriodFacts) -> str:
    """From the first event to the last, in local time."""
    times = [group.time for group in facts.groups] + [row.event.time for row in facts.rows]
    times = times or [facts.period.start, min(facts.period.end, time.time())]
    start, end = time.localtime(min(times)), time.localtime(max(times))
    whole = "%a %Y-%m-%d %H:%M"
    last = time.strftime("%H:%M %Z" if start[:3] == end[:3] else f"{whole} %Z", end)
    return f"{time.strftime(whole, start)} to {last}"


def _parts(facts: PeriodFacts) -> Iterator[str]:
    def place(worktree: Worktree) -> str:
        return f" ({worktree.name})" if len(facts.worktrees) > 1 or not worktree.is_here else ""

    yield f"## {words(headline(facts))}"
    changed = count(len(facts.files), "changed file")
    yield f"{span(facts)}: {count(len(facts.prompts), 'prompt')}, {changed}."
    yield from section(
        "Waiting for a person",
        [
            f"{words(r.summary + place(worktree))}: {words(r.reason)} ({words(next_step(r))})"
            for worktree, r in facts.waiting
        ],
    )
    yield from section(
        "Held or refused",
        [
            f"**{words(status_text(row.status).replace('_', ' '))}**: "
            f"{words(title(row.event), 120)} ({words(row.reason or row.event.kind)})"
            for row in reversed(facts.holds)
        ],
    )
    yield from section(
        "Hosts",
        [
            f"{words(host.name)}: {'blocked for' if host.is_blocked else 'reached by'} "
            + count(host.actions, "action")
            for host in facts.hosts
        ],
    )
    files = [f"{file.kind} {words(file.path + place(file.worktree))}" for file in facts.files]
    yield from section("Changed files", files, _MOST_FILES)
    if not (groups := [group for group in facts.groups if group.actions or group.prompt]):
        return
    yield "### Timeline"
    if earlier := groups[:-_MOST_GROUPS]:
        yield f"It leaves out the first {count(sum(g.actions for g in earlier), 'action')}."
    yield table(
        ("Time", "Prompt", "Actions", "Files", "Rewind to before it"),
        [
            (
                time.strftime("%m-%d %H:%M", time.localtime(group.time)),
                group.title[:200] + " (continued)" * group.is_continued + place(group.worktree),
                group.actions,
                len(group.paths),
                group.rewind or next((row.before for row in group.rows if row.before), ""),
            )
            for group in groups[-_MOST_GROUPS:]
        ],
    )
