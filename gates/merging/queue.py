"""Test branches together, and halve a batch that does not pass. No branch is moved here.

A batch can only pass. Whatever stops a branch comes from a verdict on that branch alone, against
the good ones before it.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from casel.gates.gate import Gate
from casel.gates.merging import batches, stacks, styles
from casel.gates.merging.batches import Step
from casel.gates.review.flakes import Doubt, doubts_in
from casel.gates.verdicts import notes
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.verdict import Verdict
from casel.harness.actions import Request
from casel.harness.notify.start import announce
from casel.harness.workspace import Workspace
from casel.sandboxes.git.repository import Repository

_FAILURES = ("failed", "exit", "flaky")  # the kinds of findings that a flake can cause


class Plan(NamedTuple):
    into: str
    old: str  # the commit to build on
    local: str  # the local target, which differs from `old` only for a push
    branches: Mapping[str, str]  # the commit of each, in order
    style: styles.Style = "merge"
    has_unpushed: bool = False  # `local` has commits that `old` lacks; they are judged first


class Entry(NamedTuple):
    branch: str
    commit: str
    status: Literal["passed", "contained", "review", "failed"]
    reason: str
    verdict: Verdict | None = None
    reviews: tuple[str, ...] = ()  # the requests that a person must approve first
    batch: tuple[str, ...] = ()  # the branches that the verdict is about


class Queue(NamedTuple):
    into: str
    old: str
    new: str  # the last commit that passed; `old` if none did
    entries: tuple[Entry, ...]
    made: tuple[str, ...] = ()  # the commits that casel made at the end of `new`, oldest first

    def having(self, *statuses: str) -> list[str]:
        return [entry.branch for entry in self.entries if entry.status in statuses]


def build(ws: Workspace, plan: Plan, progress: Callable[[str], None]) -> Queue:
    return _Builder(ws, plan, progress).build()


class _Builder:
    def __init__(self, ws: Workspace, plan: Plan, progress: Callable[[str], None]) -> None:
        self._ws, self._plan, self._progress = ws, plan, progress
        self._history = Repository(ws.root).history
        self._commits = dict(plan.branches)
        if plan.has_unpushed:
            self._commits = {plan.into: "", **plan.branches} | {plan.into: plan.local}
        self._passed: list[Step] = []
        self._entries: dict[str, Entry] = {}
        self._doubts: dict[str, set[Doubt]] = defaultdict(set)
        self._held: dict[str, Entry] = {}  # they weaken a test and break its code between them

    @property
    def _tip(self) -> str:
        return self._passed[-1].placed.result if self._passed else self._plan.old

    def build(self) -> Queue:
        held = -1
        while held != len(self._held):  # one that had passed may be among them
            held, self._passed, self._entries = len(self._held), [], dict(self._held)
            self._take_all([branch for branch in self._commits if branch not in self._held])
        made: tuple[str, ...] = ()
        for step in self._passed:
            made = (*made, *step.placed.made) if step.placed.made else ()
            if (verdict := self._entries[step.branch].verdict) and not verdict.approved:
                stacks.remember(self._ws, step, self._plan.old)
        entries = tuple(self._with_carrier(self._entries[branch]) for branch in self._commits)
        return Queue(self._plan.into, self._plan.old, self._tip, entries, made)

    def _take_all(self, branches: list[str]) -> None:
        if self._plan.has_unpushed:
            into = self._plan.into
            self._take([branch for branch in branches if branch == into])
            branches = [branch for branch in branches if branch != into]
            if (status := self._entries[into].status) != "passed":
                reason = f"not tested, as the unpushed commits of {into} did not pass"
                self._entries |= {b: Entry(b, self._commits[b], status, reason) for b in branches}
                return
        self._take(branches)

    def _take(self, branches: Sequence[str], *, is_bad: bool = False) -> None:
        """With `is_bad`, they are known not to pass together."""
        while branches:
            steps = self._next_batch(branches)
            placed = [step for step in steps if step.placed.result]
            if len(placed) > 1:
                self._take_batch(steps, placed, is_bad and len(steps) == len(branches))
            else:
                # What comes after it depends on whether it passes.
                steps = steps[: steps.index(placed[0]) + 1] if placed else steps
                for step in steps:
                    self._take_one(step)
            branches, is_bad = branches[len(steps) :], False

    def _next_batch(self, branches: Sequence[str]) -> list[Step]:
        steps, placed = list[Step](), list[Step]()
        for branch in branches:
            step = self._place(branch, placed[-1].placed.result if placed else self._tip)
            if step.placed.result:
                is_alone = len(branches) == 1 or self._needs_own_verdict(step)
                if placed and (is_alone or batches.reworks(self._ws.root, step, placed)):
                    break
                if is_alone:
                    return [*steps, step]
                placed.append(step)
            steps.append(step)
        return steps

    def _place(self, branch: str, onto: str) -> Step:
        plan, root, commit = self._plan, self._ws.root, self._commits[branch]
        if plan.has_unpushed and branch == plan.into:
            return Step(branch, commit, onto, styles.keep(root, onto, branch, commit))
        return Step(
            branch, commit, onto, styles.place(root, onto, branch, commit, plan.into, plan.style)
        )

    def _needs_own_verdict(self, step: Step) -> bool:
        is_open = any(request.state != "approved" for request in self._reviews_of_runs(step))
        return is_open or batches.needs_own_verdict(self._ws, step)

    def _take_batch(self, steps: list[Step], placed: list[Step], is_bad: bool) -> None:
        names, start = [step.branch for step in steps], len(self._passed)
        failures: set[Doubt] = set()
        if not is_bad:
            verdict = self._judge(placed)
            if self._vouches_for_each(verdict, placed):
                for step in steps:
                    self._accept(step, verdict, placed)
                return
            is_bad = verdict.verdict == "fail"
            failures = doubts_in(verdict.findings, *_FAILURES)
            self._doubt(names, doubts_in(verdict.findings, "flaky"))
        middle = steps.index(placed[len(placed) // 2])
        self._take(names[:middle])
        self._take(names[middle:], is_bad=is_bad and self._all_passed(names[:middle]))
        # No branch is to blame: either the failure was a rare flake, or the passes were luck.
        if self._all_passed(names) and self._doubt(names, failures):
            del self._passed[start:]
            self._take(names)

    def _vouches_for_each(self, verdict: Verdict, steps: Sequence[Step]) -> bool:
        if verdict.verdict != "pass" or batches.edits_shared_test_code(self._ws.root, verdict):
            return False
        return not self._broken_earlier_tests(steps, verdict)

    def _all_passed(self, branches: Sequence[str]) -> bool:
        entries = (self._entries[branch] for branch in branches)
        return all(entry.status == "passed" or not entry.verdict for entry in entries)

    def _doubt(self, branches: Sequence[str], doubts: set[Doubt]) -> bool:
        """Have these tests tried more often with these branches. True if that is new."""
        is_new = any(doubts - self._doubts[branch] for branch in branches)
        for branch in branches:
            self._doubts[branch] |= doubts
        return is_new

    def _judge(self, steps: Sequence[Step]) -> Verdict:
        self._progress(f"testing {listing([step.branch for step in steps])}")
        doubts = set[Doubt]().union(*(self._doubts[step.branch] for step in steps))
        return Gate(self._ws).judge(
            steps[-1].placed.result, steps[0].onto, branches=len(steps), doubts=doubts
        )

    def _accept(self, step: Step, verdict: Verdict | None, batch: Sequence[Step]) -> None:
        entry = Entry(step.branch, step.commit, "failed", step.placed.reason)
        if step.placed.is_contained:
            entry = entry._replace(status="contained")
        elif step.placed.result and verdict:
            names = tuple(each.branch for each in batch)
            entry = Entry(step.branch, step.commit, "passed", verdict.report(), verdict, (), names)
            self._passed.append(step)
            if step == batch[-1]:
                notes.write(self._ws.root, verdict)
        self._entries[step.branch] = entry

    def _take_one(self, step: Step) -> None:
        if not step.placed.result:
            self._accept(step, None, [])
        elif (entry := self._judged_alone(step)).status == "passed":
            self._accept(step, entry.verdict, [step])
        else:
            self._entries[step.branch] = entry
            for review in entry.reviews:
                announce(self._ws.journal, self._ws.root, review)

    def _judged_alone(self, step: Step) -> Entry:
        entry = Entry(step.branch, step.commit, "failed", "")
        requests = self._reviews_of_runs(step)
        if denied := [request.summary for request in requests if request.state == "denied"]:
            return entry._replace(reason=f"a review of its run was denied: {listing(denied)}")
        verdict = self._judge([step])
        # The gate reruns failed tests, but not a check that gives only an exit status.
        if self._doubt([step.branch], doubts_in(verdict.findings, "exit")):
            verdict = self._judge([step])
        entry = entry._replace(verdict=verdict, reason=verdict.report(), batch=(step.branch,))
        if verdict.verdict == "fail":
            for doubts in self._doubts.values():  # the others are cleared of these
                doubts.difference_update(doubts_in(verdict.findings, *_FAILURES))
            return entry
        reviews = [request.id for request in requests if request.state != "approved"]
        if reviews:
            reason = f"its run left {listing(reviews)} for review"
            entry = entry._replace(reason=f"{reason}\n{entry.reason}")
        if verdict.verdict == "review":
            reviews.append(verdict.id)
        entry = entry._replace(status="review" if reviews else "passed", reviews=tuple(reviews))
        if tests := self._broken_earlier_tests([step], verdict):
            return self._held_for(entry, step, tests, verdict)
        return entry

    def _broken_earlier_tests(self, steps: Sequence[Step], verdict: Verdict) -> list[str]:
        verdicts = [verdict, *(self._entries[step.branch].verdict for step in self._passed)]
        findings = [finding for each in verdicts if each for finding in each.findings]
        known = {name for finding in findings for name in finding.tests or [finding.check]}
        targets = {self._plan.old}.union(*(stacks.earlier_targets(self._ws, s) for s in steps))
        onto, tip = steps[0].onto, steps[-1].placed.result
        broken = (stacks.broken_since(self._ws, old, onto, tip, known) for old in targets)
        return sorted(set[str]().union(*broken))

    def _held_for(self, entry: Entry, step: Step, tests: list[str], verdict: Verdict) -> Entry:
        """The branches that edited those tests wait with it, unless they have landed."""
        request = stacks.review_of(self._ws, step, tests)
        if request.state == "approved":
            return entry
        stacks.hold_to(self._ws, [step.branch, step.commit], self._plan.old)
        held = entry._replace(status="review", reason=request.reason, reviews=(request.id,))
        if request.state == "denied":
            held = held._replace(status="failed", reason=f"denied: {request.reason}", reviews=())
        for lower in stacks.editors(self._ws.root, self._passed, tests, verdict):
            self._held[lower.branch] = held._replace(
                branch=lower.branch, commit=lower.commit, verdict=None, batch=()
            )
        if held.reviews:
            held = held._replace(reviews=(*entry.reviews, request.id))
        self._held[entry.branch] = held
        return held

    def _with_carrier(self, entry: Entry) -> Entry:
        """Say so where a branch that is left out comes in with one that is stacked on it."""
        if entry.status in ("review", "failed"):
            for step in self._passed:
                if self._history.is_ancestor(entry.commit, step.commit):
                    carried = f"its commits come in with {step.branch}, which passes with them"
                    return entry._replace(reason=f"{carried}; by itself:\n{entry.reason}")
        return entry

    def _reviews_of_runs(self, step: Step) -> list[Request]:
        """What runs committed under `on_review = "continue"`. Another machine's is asked anew."""
        commits = self._history.with_trailer("Casel-Review", step.commit, since=step.onto)
        reason = "a run committed this without the review that it needs"
        journal = self._ws.journal
        return [
            journal.ask(Request(name, "review", f"{found.short_id} {found.subject}", reason))
            for found in commits
            for name in " ".join(found.trailers).split()
        ]
