"""A verdict as text that an agent can act on."""

from collections.abc import Sequence

from casel.gates.verdicts.results import CheckResult, Finding
from casel.harness.text import count, cut_middle, first_few, one_line, printable

LIMIT = 4000
_NAMES = 8
_MESSAGES = 5


def render(
    headline: str,
    checks: Sequence[CheckResult],
    findings: Sequence[Finding],
    notes: Sequence[str],
    advice: str,
) -> str:
    """Findings come first and whole; messages and output share the room that is left."""
    head = [headline, *(f"  {summary(check)}" for check in checks)]
    findings = sorted(findings, key=lambda finding: finding.level != "fail")
    head += [line for finding in findings for line in _finding(finding)]
    head += [f"note: {one_line(note, 300)}" for note in notes]
    top = cut_middle(printable("\n".join(head)), LIMIT // 2)
    failed = [check for check in checks if check.status == "failed"][:3]
    room = (LIMIT - len(top) - len(advice)) // max(len(failed), 1) - 10
    return "\n\n".join(filter(None, [top, *(_details(check, room) for check in failed), advice]))


def summary(check: CheckResult) -> str:
    if check.status == "skipped":
        return f"{check.name}: not run"
    tally = [
        f"{len(cases):,} {status}"
        for status in ("failed", "flaky", "passed", "skipped")
        if (cases := check.having(status))
    ]
    ending = f"exit status {check.exit_code}"
    if check.timed_out:
        ending = "timed out"
    return f"{check.name}: {check.status} ({', '.join(tally) or ending}; {check.seconds:.1f} s)"


def listing(names: Sequence[str], most: int = _NAMES) -> str:
    return first_few([*map(one_line, names[:most]), *names[most:]], most)


def _finding(finding: Finding) -> list[str]:
    where = f"{finding.check}: " if finding.check else ""
    lines = [f"{finding.level}: {where}{one_line(finding.message, 400)}"]
    if finding.names:
        lines.append(f"  {listing(finding.names)}")
    if finding.remedy:
        lines.append(f"  to settle it: {one_line(finding.remedy, 300)}")
    return lines


def _details(check: CheckResult, room: int) -> str:
    cases = [case for case in check.having("failed", "flaky") if case.message]
    each = room * 2 // 3 // max(min(len(cases), _MESSAGES), 1)
    parts = []
    for case in cases[:_MESSAGES]:
        location = f" ({case.file}:{case.line})" if case.file and case.line else ""
        title = f"--- {one_line(case.id + location, 160)}"
        parts.append(f"{title}\n{cut_middle(printable(case.message), max(each - 200, 80))}")
    if len(cases) > _MESSAGES:
        parts.append(f"--- and {count(len(cases) - _MESSAGES, 'more failing test')}")
    title = f"--- end of the output of `{one_line(check.command, 100)}`"
    left = room - sum(len(part) + 1 for part in parts) - len(title) - 1
    if (output := printable(check.output).strip()) and left > 80:
        if cases:  # their messages have said most of it
            left = min(left, 800)
        parts.append(f"{title}\n{_ending(output, left)}")
    return "\n".join(parts)[:room]


def _ending(text: str, limit: int) -> str:
    """The last whole lines that fit, or the end of one long line."""
    if len(text) <= limit:
        return text
    return text[-limit:].split("\n", 1)[-1]
