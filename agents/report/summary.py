"""The report as Markdown, short enough for the body of a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from casel.agents.report.facts import Facts, Milestone, clock
from casel.agents.report.titles import title
from casel.agents.runs import budget, commit_message
from casel.gates.verdicts.ci import describe
from casel.gates.verdicts.markdown import table, words
from casel.gates.verdicts.plain_text import listing
from casel.harness.actions import Request
from casel.harness.messages import next_step

LIMIT = 60_000  # GitHub takes 65,536 characters


def render(facts: Facts, on_github: bool = False) -> str:
    """`on_github`, a person steers the run by comments, and has no terminal."""
    return joined(_parts(facts, on_github))


def status(facts: Facts, on_github: bool) -> str:
    state, usage = facts.state, facts.state.usage
    # Those details end in a command for a terminal.
    is_plain = state.stopped in ("done", "waiting") or (
        on_github and state.stopped in budget.LIMITS
    )
    why = "" if is_plain or not state.detail else f" ({words(state.detail, 500)})"
    spent = commit_message.spending(usage.turns, usage.tokens, usage.cost)
    if state.source.agent:
        spent += ", and whatever the external agent spent"
    return f"Status: **{facts.ending}**{why}. Spent: {spent}; time {clock(usage.seconds)}."


def joined(parts: Iterable[str]) -> str:
    """What matters most comes first, because the end is cut at the limit."""
    text = "\n\n".join(filter(None, parts)) + "\n"
    if len(text) > LIMIT:
        return text[:LIMIT].rpartition("\n")[0] + "\n\nThe rest is in `casel report`.\n"
    return text


def _parts(facts: Facts, on_github: bool) -> Iterator[str]:
    state, slash = facts.state, "/" if on_github else ""
    yield f"## Run {words(state.id)}: {state.headline}"
    if state.mission:
        yield f"Mission: {words(state.mission, 1000)}"
    yield status(facts, on_github)
    yield "\n".join(f"> - {words(caution, 600)}" for caution in facts.cautions)
    waiting = [f"{_request(each)} (`{slash}{next_step(each)}`)" for each in facts.waiting]
    yield from section("Waiting for a person", waiting)
    yield from section("Open findings", [text for m in facts.milestones for text in _findings(m)])
    if committed := [each for each in facts.milestones if each.progress.commit]:
        yield "### What changed"
        for each in committed:
            yield from _change(each)
    yield "### Milestones"
    head = ("Milestone", "Goal", "Status", "Verdict", "Commit")
    yield table(head, map(_row, facts.milestones))
    decisions = [event for event in facts.events if event.kind == "decision"]
    yield from section("Decisions", [f"{words(e.role)}: {words(e.summary)}" for e in decisions])
    yield from section(
        "Rejections",
        [
            ": ".join(words(part) for part in (e.role or e.kind, title(e), e.reason) if part)
            for e in facts.rejections
        ],
    )
    yield "### Risk and spend"
    modes = ", ".join(f"{number} {mode}" for mode, number in facts.modes.items())
    yield f"Actions: {words(modes) or 'none'}."
    yield table(
        ("Role", "Turns", "Actions", "Rejections", "Tokens", "Risk (sum of p·c)"),
        [
            (r.name, r.turns, r.actions, r.rejections, f"{r.tokens:,}", f"{r.risk:.2f}")
            for r in facts.roles
        ],
    )


def _request(request: Request) -> str:
    if request.reason == request.summary:
        return words(request.summary)
    return f"{words(request.summary)}: {words(request.reason)}"


def _findings(milestone: Milestone) -> Iterator[str]:
    progress, verdict = milestone.progress, milestone.verdict
    name = words(progress.milestone.id)
    for finding in verdict.findings if verdict else ():
        approved = ", approved by a person" if verdict and verdict.approved else ""
        yield f"**{finding.level}** in {name}{approved}: {words(describe(finding), 600)}"
    for objection in progress.objections:
        yield f"**objection** in {name}: {words(objection, 1000)}"


def _change(milestone: Milestone) -> Iterator[str]:
    progress, verdict = milestone.progress, milestone.verdict
    yield f"#### {words(commit_message.subject(progress))} ({progress.commit[:10]})"
    # An agent's own words are quoted: nothing has checked them.
    texts = "\n\n".join(commit_message.accounts(progress))
    paragraphs = filter(str.strip, re.split(r"\n\s*\n|\n(?=- )", texts))
    yield "\n>\n".join(f"> {words(paragraph, 3000)}" for paragraph in paragraphs)
    evidence = "no test or command passes only with this change"
    if verdict and verdict.evidence:
        evidence = f"passes only with this change: {listing(verdict.evidence, 10)}"
    passed = [c.name for c in verdict.checks if c.status == "passed"] if verdict else []
    rows = {
        "Files": listing(milestone.paths, 20),
        "Evidence": evidence,
        "Checks that passed": listing(passed, 20),
        "Spent": commit_message.spending(progress.turns, progress.tokens, progress.cost),
    }
    if not progress.turns:  # an earlier version did not count them
        del rows["Spent"]
    yield "\n".join(f"- **{name}:** {words(text, 2500)}" for name, text in rows.items() if text)


def _row(milestone: Milestone) -> tuple[str, ...]:
    progress, verdict = milestone.progress, milestone.verdict
    result = ""
    if verdict:
        result = verdict.verdict
        if verdict.approved:
            result += " (review approved)"
    return (
        progress.milestone.id,
        progress.milestone.goal.strip().partition("\n\n")[0],
        progress.status,
        result,
        progress.commit[:10],
    )


def section(title: str, items: Sequence[str], most: int = 10) -> Iterator[str]:
    if items:
        if len(items) > most:
            items = [*items[:most], f"and {len(items) - most:,} more"]
        yield f"### {title}"
        yield "\n".join(f"- {item}" for item in items)
