"""The gate, for an agent that says it is done.

The rules are the workspace's own casel.toml, committed or not: an agent's change to it is held
for a person, so it is the person's.
"""

from casel.gates import trees
from casel.gates.gate import Gate
from casel.gates.verdicts import notes
from casel.gates.verdicts.verdict import Verdict
from casel.gates.verification.blame import after_gate
from casel.gates.verification.breaks import without_old_faults
from casel.harness.actions import Event
from casel.harness.settings.gate import Moment
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository

_REFS = "refs/casel/milestones"


def judge(ws: Workspace, when: Moment, base: str = "") -> Verdict:
    tree = trees.working_tree(ws.root)
    return Gate(ws).judge(tree, base or default_base(ws.root), when=when, rules=ws.settings)


def judge_turn(ws: Workspace, began: str) -> tuple[Verdict, str]:
    """Also a report of the faults that the tree `began` did not have. Without it, of all."""
    verdict = judge(ws, "turn")
    culprits = after_gate(ws, verdict, ws.settings)
    if verdict.verdict != "fail":
        return verdict, ""
    own = verdict
    if began and Repository(ws.root).objects.exists(began):
        before = Gate(ws).judge(began, verdict.base, when="turn", rules=ws.settings)
        own = without_old_faults(before, verdict)
    if not any(finding.level == "fail" for finding in own.findings):
        return verdict, ""
    return verdict, "\n".join([own.report(), *(culprit.line for culprit in culprits)])


def default_base(root: str) -> str:
    if trees.default_branches(root):
        return trees.resolve_base(root)
    return trees.resolve_base(root, "HEAD")


def close_milestone(ws: Workspace, name: str, role: str) -> Verdict:
    """Judge a milestone. One that passes becomes a commit on no branch, and the next one's base."""
    names = [milestone.id for milestone in ws.settings.milestone]
    if name not in names:
        raise UsageError(
            f"casel.toml has no milestone {name!r}; it has {', '.join(names) or 'none'}"
        )
    milestone = ws.settings.milestone[names.index(name)]
    repo, start = Repository(ws.root), default_base(ws.root)
    closed = (f"{_REFS}/{earlier}" for earlier in reversed(names[: names.index(name)]))
    base = next((ref for ref in closed if repo.history.is_ancestor(start, ref)), start)
    base, tree = trees.commit_of(ws.root, base), trees.working_tree(ws.root)
    verdict = Gate(ws).judge(tree, base, when="milestone", rules=ws.settings, milestone=milestone)
    if verdict.verdict == "pass":
        commit = repo.objects.commit(tree, [base], milestone.goal)
        repo.refs.update(f"{_REFS}/{name}", commit)
        notes.write(ws.root, verdict)
        data = {"milestone": name, "commit": commit}
        ws.journal.log(Event("milestone", name, role=role, status="closed", data=data))
    return verdict
