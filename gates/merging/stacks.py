"""Hold a branch that passes only because an earlier branch weakened a test.

Such a weakening passes by itself while the code is still right. So later branches are also held
to the tests as they were: those of the same merge, and those that were stacked on it.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from casel.gates.checks.digests import digest
from casel.gates.gate import Gate
from casel.gates.merging.batches import Step, change_between, edited_tests
from casel.gates.regressions import regressions
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.verdict import Verdict
from casel.harness.actions import Request
from casel.harness.workspace import Workspace
from casel.sandboxes.git.repository import Repository

_STACKED = "stacked on edited tests"  # the journal's facts: (branch or commit, earlier target)


def remember(ws: Workspace, step: Step, old: str) -> None:
    """For the branches on top of this one, which may come in a later merge."""
    repository = Repository(ws.root)
    # It may have gained commits since they left it.
    first = repository.history.oldest_first(step.commit, [step.onto])[0]
    refs = repository.refs.all("refs/heads", "refs/remotes", containing=first)
    above = {name: ref.id for name, ref in refs.items() if ref.id != step.commit}
    if above and edited_tests(change_between(ws.root, step.onto, step.placed.result)):
        # By name it outlasts a rebase, and by commit a new name.
        names = [*(name.split("/", 2)[2] for name in above), *above.values()]
        hold_to(ws, names, old)


def hold_to(ws: Workspace, names: Iterable[str], old: str) -> None:
    """In later merges, these branches or commits must also pass the tests of `old`."""
    ws.journal.learn(_STACKED, {(name, old): "" for name in names})


def forget(ws: Workspace, branch: str) -> None:
    for key in ws.journal.facts(_STACKED, branch):
        ws.journal.forget(_STACKED, *key)


def earlier_targets(ws: Workspace, step: Step) -> Iterator[str]:
    if facts := ws.journal.facts(_STACKED):
        history = Repository(ws.root).history
        names = {step.branch, *history.oldest_first(step.commit, [step.onto])}
        for name, old in facts:
            if name in names and history.is_ancestor(old, step.onto):
                yield old


def broken_since(ws: Workspace, old: str, onto: str, tip: str, known: Collection[str]) -> list[str]:
    """The tests, as `old` had them, that pass on `onto` and fail on `tip`.

    `known` are tests and checks about which a person is asked anyway.
    """
    if old == onto or not edited_tests(change_between(ws.root, old, onto)):
        return []
    after = Gate(ws).replay(tip, old)
    if all(check.status != "failed" for check in after.checks):
        return []
    return sorted(set(regressions(Gate(ws).replay(onto, old), after)).difference(known))


def editors(root: str, steps: Sequence[Step], tests: list[str], verdict: Verdict) -> list[Step]:
    """Those that edited the files of these tests; if none did, those that edited any test code."""
    files = {case.file for check in verdict.checks for case in check.tests if case.id in tests}
    edits = {s: edited_tests(change_between(root, s.onto, s.placed.result)) for s in steps}
    return [s for s in steps if files.intersection(edits[s])] or [s for s in steps if edits[s]]


def review_of(ws: Workspace, step: Step, tests: list[str]) -> Request:
    reason = (
        f"{step.branch} passes only because an earlier branch edited tests; "
        f"as they were, these fail: {listing(tests)}"
    )
    name = digest(step.commit, tests)[:12]
    return ws.journal.ask(Request(name, "review", f"review of {step.branch}", reason))
