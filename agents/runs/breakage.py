"""How far a broken tree is from the last green one, and whether a turn has brought it closer."""

import re
from collections.abc import Set

from casel.agents.state import Breakage
from casel.gates.verdicts.verdict import Verdict

# As compilers, linters and tracebacks name a place: a.go:3, a.ts(3,1), "a.py", line 3.
_PLACE = re.compile(r"""(?<![\w.-])([\w.-]{1,200}\.\w{1,8})(?::|\(|", line |:\[)\d""")
_KEPT = 200


def measure(green: Verdict, now: Verdict) -> Breakage:
    """A test that is deleted or skipped is as lost as one that fails."""
    failed = [check for check in now.checks if check.status == "failed"]
    texts = [check.output for check in failed]
    texts += [case.message for check in failed for case in check.having("failed")[:_KEPT]]
    places = [name for text in texts for name in _PLACE.findall(text)]
    distance = (len(_passing(green) - _passing(now)), len(places))
    return Breakage(distance=distance, best=distance, blamed=sorted(set(places))[:_KEPT])


def _passing(verdict: Verdict) -> set[tuple[str, str]]:
    checks = {(check.name, "") for check in verdict.checks if check.status == "passed"}
    return checks | {(c.name, t.id) for c in verdict.checks for t in c.having("passed", "flaky")}


def after(before: Breakage, now: Breakage, changed: Set[str], tries: int) -> tuple[Breakage, int]:
    """What is known after a turn that changed these paths, and the tries that are now spent.

    A new best starts the count again. A turn that is only closer than the one before is free,
    and so is one that clears a file of blame for the first time: a tool that stops at its first
    error shows no other sign of progress. Going to and fro still uses the tries up.
    """
    names = {path.rpartition("/")[2] for path in changed}
    cleared = names.intersection(before.blamed).difference(now.blamed, before.cleared)
    has_moved_on = cleared and now.distance[0] <= before.distance[0]
    if now.distance < before.best:
        tries = 1
    elif not (now.distance < before.distance or has_moved_on):
        tries += 1
    known = {"best": min(before.best, now.distance), "cleared": sorted({*before.cleared, *cleared})}
    return now.model_copy(update=known), tries
