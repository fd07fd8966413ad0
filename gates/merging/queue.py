"""Test branches as merged, each on top of the good ones before it. No branch is moved here."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from casel.gates.merging import verify
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.verdict import Verdict
from casel.harness.actions import Request
from casel.harness.notify.start import announce
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository


class Entry(NamedTuple):
    branch: str
    commit: str
    status: Literal["passed", "contained", "review", "failed"]
    reason: str
    onto: str  # the commit that it was tested on
    result: str = ""  # the merge, where it passed
    verdict: Verdict | None = None
    reviews: tuple[str, ...] = ()  # the requests that a person must approve first


class Queue(NamedTuple):
    into: str
    old: str
    new: str  # the last merge that passed; `old` if none did
    entries: tuple[Entry, ...]

    @property
    def merge_commits(self) -> list[str]:
        """Those that casel made, oldest first. A fast-forward makes none."""
        made = {e.onto: e for e in self.entries if e.result}
        found, tip = [], self.old
        while entry := made.get(tip):
            if (tip := entry.result) != entry.commit:
                found.append(tip)
        return found

    def having(self, *statuses: str) -> list[str]:
        return [entry.branch for entry in self.entries if entry.status in statuses]


def build(
    ws: Workspace, into: str, old: str, branches: Mapping[str, str], tell: Callable[[Entry], None]
) -> Queue:
    new, entries = old, {}
    for branch, commit in branches.items():
        entry = entries[branch] = _try(ws, into, new, branch, commit)
        new = entry.result or new
        if entry.status != "review":
            tell(entry)
    # A review holds for one tree, so ask about the one that the next merge will make.
    for branch, entry in entries.items():
        if entry.status == "review":
            if entry.onto != new:
                entries[branch] = _try(ws, into, new, branch, entry.commit)
                new = entries[branch].result or new
            tell(entries[branch])
    return Queue(into, old, new, tuple(entries.values()))


def _try(ws: Workspace, into: str, onto: str, branch: str, commit: str) -> Entry:
    entry = Entry(branch, commit, "failed", "", onto)
    if Repository(ws.root).history.is_ancestor(commit, onto):
        return entry._replace(status="contained", reason="nothing to merge")
    result, problem = _merged(ws.root, onto, commit, f"Merge branch '{branch}' into {into}")
    if problem:
        return entry._replace(reason=problem)
    requests = _reviews_of_runs(ws, onto, commit)
    if denied := [request.summary for request in requests if request.state == "denied"]:
        return entry._replace(reason=f"a review of its run was denied: {listing(denied)}")
    verdict = verify.by_gate(ws, result, onto, fresh=False)
    entry = entry._replace(verdict=verdict, reason=verdict.report())
    if verdict.verdict == "fail":
        return entry
    reviews = [request.id for request in requests if request.state != "approved"]
    for review in reviews:
        announce(ws.journal, ws.root, review)
    if reviews:
        entry = entry._replace(reason=f"its run left {listing(reviews)} for review\n{entry.reason}")
    if verdict.verdict == "review":
        reviews.append(verdict.id)
    if reviews:
        return entry._replace(status="review", reviews=tuple(reviews))
    return entry._replace(status="passed", result=result)


def _merged(root: str, onto: str, commit: str, message: str) -> tuple[str, str]:
    """The commit that has both, or else why there is none."""
    repository = Repository(root)
    history = repository.history
    if history.is_ancestor(onto, commit):
        return commit, ""
    if not history.merge_base(onto, commit):
        if history.is_shallow():
            raise UsageError("this shallow clone lacks the merge base: run `git fetch --unshallow`")
        return "", "it shares no history with the target"
    merged = repository.objects.merge(onto, commit)
    if not merged.is_clean:
        return "", f"it conflicts in {listing(merged.conflicts)}"
    # The same parents give the same commit, so stored verdicts and approvals hold on a second try.
    time = history.latest_time(onto, commit)
    return repository.objects.commit(merged.tree, [onto, commit], message, time), ""


def _reviews_of_runs(ws: Workspace, onto: str, commit: str) -> list[Request]:
    """What runs committed under `on_review = "continue"`. Another machine's is asked anew."""
    commits = Repository(ws.root).history.with_trailer("Casel-Review", commit, since=onto)
    reason = "a run committed this without the review that it needs"
    return [
        ws.journal.ask(Request(name, "review", f"{found.short_id} {found.subject}", reason))
        for found in commits
        for name in " ".join(found.trailers).split()
    ]
