"""A check that rewrote the files which it was to test."""

from collections.abc import Iterator

from casel.gates.checks.dependencies import LOCK_FILES
from casel.gates.contents import matcher
from casel.gates.verdicts.results import CheckResult, Finding


def findings(after: CheckResult, before: CheckResult | None) -> Iterator[Finding]:
    excused = set(before.altered if before else ())
    is_lock = matcher(LOCK_FILES)
    if paths := tuple(p for p in after.altered if p not in excused and not is_lock(p)):
        message = "it rewrote files of the tree, so it tested something else"
        yield Finding("altered", "review", message, after.name, paths=paths)
