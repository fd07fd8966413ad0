"""Whether a commit passed the gate: by the notes on its tree, or by judging it again."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from casel.gates import trees
from casel.gates.gate import Gate
from casel.gates.verdicts import notes
from casel.gates.verdicts.results import picked
from casel.gates.verdicts.verdict import Verdict
from casel.harness.settings import load
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository


class Verification(NamedTuple):
    verified: bool
    commit: str
    tree: str
    base: str
    reason: str

    def as_json(self) -> dict[str, object]:
        return picked(self, ("verified", "commit", "tree", "base", "reason"))


def trusted_branches(root: str, named: str | None) -> list[str]:
    """The branches in which a verdict's base must be."""
    if named:
        return [named]
    if found := trees.default_branches(root):
        return found
    raise UsageError("no default branch is here to compare with: fetch it, or name it with --base")


def by_notes(root: str, commit: str, trusted: Sequence[str]) -> Verification:
    tree = Repository(root).objects.tree_of(commit)
    tips = [trees.commit_of(root, name) for name in trusted]
    reason = "no verdict is noted on its tree; `casel verify --share` fetches the remote's"
    for note in notes.read(root, tree):
        if not (reason := _objection(root, note, commit, tips)):
            details = [f"checks: {', '.join(note.checks) or 'none applied'}"]
            details += ["a review was approved"] * bool(note.approved)
            details += ["not confined"] * (not note.confined)
            reason = f"a note says that it passed against {note.base[:10]} ({'; '.join(details)})"
            return Verification(True, commit, tree, note.base, reason)
    return Verification(False, commit, tree, "", reason)


def _objection(root: str, note: notes.Note, commit: str, tips: Sequence[str]) -> str:
    passed = f"it passed against {note.base[:10]}"
    history, objects = Repository(root).history, Repository(root).objects
    is_id = re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", note.base)
    if not is_id or not any(history.is_ancestor(note.base, tip) for tip in tips):
        return f"{passed}, which is not in the default branch as far as this clone has fetched it"
    # An old base has fewer tests and older rules than the one that the branch really left.
    fork = history.merge_base(commit, *tips)
    is_stale = fork not in ("", commit) and not history.is_ancestor(fork, note.base)
    if is_stale and objects.tree_of(fork) != objects.tree_of(note.base):
        return f"{passed}, which is older than {fork[:10]}, where it left the default branch"
    if note.when != "merge":
        rules = load.parse(objects.file_at(note.base, load.FILE) or b"")
        needed = {check.name for check in rules.check if "merge" in check.when}
        if not needed or not needed.issubset(note.checks):
            return "it passed as a milestone, without all the checks that a merge needs"
    return ""


def by_gate(ws: Workspace, commit: str, base: str, *, fresh: bool) -> Verdict:
    """Judge a commit, and note a pass."""
    verdict = Gate(ws).judge(Repository(ws.root).objects.tree_of(commit), base, fresh=fresh)
    notes.write(ws.root, verdict)
    return verdict


def base_for_rerun(root: str, commit: str, named: str | None) -> str:
    """A commit of the default branch would be its own base, so its first parent serves."""
    base = trees.resolve_base(root, named, commit)
    parents = Repository(root).history.parents(commit)
    return parents[0] if base == commit and parents else base
