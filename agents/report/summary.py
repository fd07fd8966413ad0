"""The report as Markdown, short enough for the body of a pull request."""

from collections.abc import Iterable, Iterator, Sequence

from casel.agents.report.facts import Facts, Milestone, clock
from casel.agents.report.titles import title
from casel.gates.verdicts.ci import describe
from casel.gates.verdicts.markdown import table, words
from casel.gates.verdicts.plain_text import listing
from casel.harness.messages import next_step
from casel.harness.text import count

LIMIT = 60_000  # GitHub takes 65,536 characters


def render(facts: Facts) -> str:
    return joined(_parts(facts))


def joined(parts: Iterable[str]) -> str:
    """What matters most comes first, because the end is cut at the limit."""
    text = "\n\n".join(filter(None, parts)) + "\n"
    if len(text) > LIMIT:
        return text[:LIMIT].rpartition("\n")[0] + "\n\nThe rest is in `casel report`.\n"
    return text


def _parts(facts: Facts) -> Iterator[str]:
    state, usage = facts.state, facts.state.usage
    yield f"## Run {words(state.id)}: {state.headline}"
    if state.mission:
        yield f"Mission: {words(state.mission, 1000)}"
    why = "" if state.stopped == "done" else words(state.detail, 500)
    yield f"Status: **{facts.ending}**. {why}".rstrip()
    yield "\n".join(f"> - {words(caution, 600)}" for caution in facts.cautions)
    yield from section(
        "Waiting for a person",
        [f"{words(r.summary)}: {words(r.reason)} ({words(next_step(r))})" for r in facts.waiting],
    )
    yield from section(
        "Findings",
        [
            f"**{finding.level}** in {words(each.progress.milestone.id)}: "
            + words(describe(finding), 600)
            for each in facts.milestones
            if each.verdict
            for finding in each.verdict.findings
        ],
    )
    yield "### Milestones"
    head = ("Milestone", "Goal", "Status", "Verdict", "Evidence", "Commit")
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
    spent = count(usage.turns, "turn")
    if usage.tokens:
        spent += f", {count(usage.tokens, 'token')}"
    if usage.cost:
        spent += f", cost {usage.cost:.2f}"
    modes = ", ".join(f"{number} {mode}" for mode, number in facts.modes.items())
    yield f"{spent}, time {clock(usage.seconds)}. Actions: {words(modes) or 'none'}."
    yield table(
        ("Role", "Turns", "Actions", "Rejections", "Tokens", "Risk (sum of p·c)"),
        [
            (r.name, r.turns, r.actions, r.rejections, f"{r.tokens:,}", f"{r.risk:.2f}")
            for r in facts.roles
        ],
    )


def _row(milestone: Milestone) -> tuple[str, ...]:
    progress, verdict = milestone.progress, milestone.verdict
    result = evidence = ""
    if verdict:
        result, evidence = verdict.verdict, listing(verdict.evidence, 2)
        if verdict.approved:
            result += " (review approved)"
    return (
        progress.milestone.id,
        progress.milestone.goal,
        progress.status,
        result,
        evidence,
        progress.commit[:10],
    )


def section(title: str, items: Sequence[str], most: int = 10) -> Iterator[str]:
    if items:
        if len(items) > most:
            items = [*items[:most], f"and {len(items) - most:,} more"]
        yield f"### {title}"
        yield "\n".join(f"- {item}" for item in items)
