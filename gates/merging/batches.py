"""Which branches may be judged as one change. None may be able to cover for another."""

from collections.abc import Sequence
from typing import NamedTuple

from casel.gates.contents import Contents
from casel.gates.gate import Gate
from casel.gates.merging.styles import Placed
from casel.gates.review.change import Change
from casel.gates.rules import rules_for
from casel.gates.source.tests import bodies
from casel.gates.verdicts.verdict import Verdict
from casel.harness.workspace import Workspace
from casel.sandboxes.git.repository import Repository


class Step(NamedTuple):
    """One branch, on top of those before it."""

    branch: str
    commit: str
    onto: str
    placed: Placed


def change_between(root: str, base: str, tip: str) -> Change:
    old, new = Contents.of(root, base), Contents.of(root, tip)
    return Change(old, new, rules_for(root, tip, base).settings.gate.tests)


def edited_tests(change: Change) -> list[str]:
    """The base's tests, and their helpers and settings, that the change edits or deletes."""
    return [p for p in change.paths if p in change.base.entries and change.is_replayed(p)]


def needs_own_verdict(ws: Workspace, step: Step) -> bool:
    """Another branch could hide its findings, or it could turn another's tests off."""
    change = change_between(ws.root, step.onto, step.placed.result)
    if any(map(change.is_setting, change.paths)):
        return True
    for path in edited_tests(change):
        old, new = (bodies(side.source(path)) for side in (change.base, change.candidate))
        if path not in change.candidate.entries or old.keys() - new.keys():
            return True
    return bool(Gate(ws).preview(change.candidate.tree, step.onto))


def reworks(root: str, step: Step, earlier: Sequence[Step]) -> bool:
    """Whether it is stacked on one of them and edits the same file, and so could undo a part."""
    history, objects = Repository(root).history, Repository(root).objects

    def paths(each: Step) -> set[str]:
        return {change.path for change in objects.differences(each.onto, each.placed.result)}

    own = paths(step)
    for other in earlier:
        if not own.isdisjoint(paths(other)):
            shared = history.merge_base(step.commit, other.commit)
            if shared and not history.is_ancestor(shared, earlier[0].onto):
                return True
    return False


def edits_shared_test_code(root: str, verdict: Verdict) -> bool:
    """A helper that one branch weakens could let another's new test pass."""
    with_tests = {case.file for check in verdict.checks for case in check.tests}
    return not with_tests.issuperset(edited_tests(change_between(root, verdict.base, verdict.tree)))
