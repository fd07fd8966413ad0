"""Ask a person to review a change. The answer holds for as long as the change is the same.

A change is the same on another base if git, merging the reviewed tree onto that base, makes
exactly the tree in question, and the gate finds nothing there that the person was not shown.
"""

import json

from casel.gates.checks.digests import digest
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.results import Finding
from casel.gates.verdicts.verdict import Verdict
from casel.harness.actions import Request
from casel.harness.notify.start import announce
from casel.harness.workspace import Workspace
from casel.sandboxes.git.repository import Repository

_SHOWN = "review findings"  # the journal's facts: what each request showed
_PRECEDENCE = ("denied", "approved", "waiting")


def settled(ws: Workspace, verdict: Verdict, *, by_flag: bool = False, ask: bool = True) -> Verdict:
    """What a `review` comes to. If nobody has been asked yet, and `ask`, somebody now is."""
    request = _request_for(ws, verdict)
    if request:
        verdict = verdict._replace(id=request.id)
    if request and request.state == "denied":
        denial = Finding("denied", "fail", "a person turned down the review of this change")
        return verdict._replace(verdict="fail", findings=(denial, *verdict.findings))
    if request and request.state == "approved":
        return verdict._replace(verdict="pass", approved="person")
    if by_flag:
        return verdict._replace(verdict="pass", approved="flag")
    if ask and verdict.can_be_approved:
        if not request:
            _store(ws, verdict)
        announce(ws.journal, ws.root, verdict.id)
    return verdict


def _store(ws: Workspace, verdict: Verdict) -> None:
    reason = "; ".join(
        f"{finding.message} ({listing([*finding.tests, *finding.paths]) or finding.kind})"
        for finding in verdict.findings
    )
    data = {"tree": verdict.tree, "base": verdict.base, "report": verdict.report()}
    ws.journal.learn(_SHOWN, {(verdict.id,): json.dumps(sorted(_points(ws.root, verdict)))})
    summary = f"review of tree {verdict.tree[:10]}"
    ws.journal.ask(Request(verdict.id, "review", summary, reason, data))


def _points(root: str, verdict: Verdict) -> set[str]:
    """Each changed path, and each test or path of a finding. Lines and messages may shift."""
    differences = Repository(root).objects.differences(verdict.base, verdict.tree)
    return {digest(difference.path)[:12] for difference in differences} | {
        digest(finding.kind, finding.check, name)[:12]
        for finding in verdict.findings
        for name in (*finding.tests, *finding.paths) or [""]
    }


def _request_for(ws: Workspace, verdict: Verdict) -> Request | None:
    exact = ws.journal.request(verdict.id)
    if (exact and exact.state != "waiting") or verdict.when == "turn":
        return exact
    points, found = _points(ws.root, verdict), []
    for (name,), text in ws.journal.facts(_SHOWN).items():
        shown = set(json.loads(text))
        # An approval covers a part of what it showed. A refusal may have been of the other part.
        request = ws.journal.request(name) if points <= shown else None
        if request and (request.state == "approved" or points == shown):
            found.append(request)
    found.sort(key=lambda request: _PRECEDENCE.index(request.state))
    return next((request for request in found if _is_same(ws.root, request, verdict)), exact)


def _is_same(root: str, request: Request, verdict: Verdict) -> bool:
    objects, base, tree = Repository(root).objects, request.data["base"], request.data["tree"]
    if base == verdict.base:
        return bool(tree == verdict.tree)
    if not (objects.exists(base) and objects.exists(tree)):
        return False
    merged = objects.merge_trees(base, verdict.base, tree)
    return merged.is_clean and merged.tree == verdict.tree
