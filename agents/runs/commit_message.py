"""A milestone's commit message: what changed and why, the evidence, open findings and the cost."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from casel.agents.state import Progress
from casel.agents.team.roles import FOUNDER
from casel.gates.verdicts.ci import describe
from casel.gates.verdicts.verdict import Verdict
from casel.harness.text import count, one_line, printable

WIDTH = 72
_LISTED = 10
_TRAILER = re.compile(r"^(?=\s*(casel-\w+|[\w-]+-by|skip-checks):)", re.I | re.M)
_CLOSING = re.compile(
    r"\b((?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+)(?=(?:[\w.-]+/[\w.-]+)?#\d|GH-\d|https?:)",
    re.I,
)
_SKIPPING = re.compile(r"\[((?:skip|no)\s+(?:ci|actions)|(?:ci|actions)\s+skip)\]", re.I)


def subject(progress: Progress) -> str:
    """The founder's own, where its account starts as a commit message does; else the goal."""
    own, _ = _split(progress.accounts.get(FOUNDER, ""))
    return own or one_line(progress.milestone.goal.strip().partition("\n")[0], WIDTH)


def title(progress: Progress) -> str:
    """Of a pull request. A squash makes it the subject of a commit."""
    return _inert(subject(progress))


def accounts(progress: Progress) -> list[str]:
    """What the roles say of their changes, the founder first."""
    _, founders = _split(progress.accounts.get(FOUNDER, ""))
    others = [f"From the {r}: {text}" for r, text in progress.accounts.items() if r != FOUNDER]
    return [*filter(None, [founders]), *others]


def _split(account: str) -> tuple[str, str]:
    first, has_more, rest = account.partition("\n")
    if has_more and len(first) <= WIDTH and not first.endswith(":"):
        return one_line(first, WIDTH), rest.strip()
    return "", account


def open_findings(progress: Progress, verdict: Verdict | None) -> list[str]:
    found = [describe(finding) for finding in verdict.findings] if verdict else []
    if verdict and verdict.approved:
        found = [f"{text} (approved by a person)" for text in found]
    return [*found, *progress.objections]


def spending(turns: int, tokens: int, cost: float) -> str:
    parts = [count(turns, "turn")]
    if tokens:
        parts.append(count(tokens, "token"))
    if cost:
        parts.append(f"cost {cost:.2f}" if cost >= 0.01 else "cost under 0.01")
    return ", ".join(parts)


def write(progress: Progress, verdict: Verdict, trailers: Sequence[str]) -> str:
    # A task from an issue is its title, an empty line, and its body.
    parts = progress.milestone.goal.strip().split("\n\n", 1)
    heading, goal = subject(progress), "\n".join(one_line(part, 500) for part in parts)
    paragraphs = [_wrapped(text) for text in accounts(progress)]
    if goal != heading:
        paragraphs.append(_wrapped(f"Goal: {goal}"))
    passed = [check.name for check in verdict.checks if check.status == "passed"]
    paragraphs += [
        _list("Evidence, which passes only with this change:", verdict.evidence)
        or "Evidence: no test or command passes only with this change.",
        _list("Open findings:", open_findings(progress, verdict)),
        _wrapped(f"Checks that passed: {one_line(', '.join(passed), 400)}.")
        + f"\nSpent: {spending(progress.turns, progress.tokens, progress.cost)}.",
    ]
    return "\n\n".join(
        [_inert("\n\n".join([heading, *filter(None, paragraphs)])), "\n".join(trailers)]
    )


def _list(heading: str, items: Sequence[str]) -> str:
    lines = [f"- {one_line(item, 400)}" for item in items[:_LISTED]]
    if items[_LISTED:]:
        lines.append(f"- and {len(items) - _LISTED:,} more")
    return _wrapped("\n".join([heading, *lines])) if lines else ""


def _wrapped(text: str) -> str:
    return "\n".join(_filled(printable(text.replace("\r\n", "\n")).split("\n")))


def _filled(lines: Iterable[str]) -> Iterable[str]:
    for line in lines:
        indent = "  " if line.startswith(("- ", "* ")) else ""
        yield textwrap.fill(
            line, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )


def _inert(text: str) -> str:
    """Words of an agent or an issue must not close a milestone or an issue, sign, or skip CI."""
    text = _SKIPPING.sub(r"(\1)", _CLOSING.sub(r"\1issue ", text))
    return _TRAILER.sub("> ", text)
