"""Close a milestone on the gate's verdict, or send it back with the reason."""

from typing import Literal

from casel.agents.runs import commit_message, jobs, merged, rollback, waiting
from casel.agents.runs.run import Run
from casel.agents.state import Progress, Stopped, Work
from casel.agents.team import schedule
from casel.gates.gate import Gate
from casel.gates.verdicts import notes
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.verdict import Verdict
from casel.harness.settings.run import Milestone
from casel.harness.text import one_line


def close(run: Run) -> None:
    state, progress = run.state, run.state.remaining[0]
    jobs.stop_all(run)
    if rollback.snapshot(run):
        rollback.check(run)
        return
    if state.broken:
        _refuse(run, state.broken.partition("\n")[0], state.broken)
        return
    if marked := waiting.unresolved(run):
        reason = f"conflict markers are still in {listing(marked)}"
        _refuse(run, reason, reason)
        return
    if not state.work.asked_by:
        # The role that was to ask has left, so the founder's own request stands.
        state.work.asked_by = schedule.closers(state, run.roles)[0]
    if progress.is_follow_up and state.tree == run.repo.objects.tree_of(state.tip):
        progress.reason = "the agent found nothing to change"
        _end(run, progress, "closed", "")
        return
    run.doing(f"gate: milestone {progress.milestone.id}")
    verdict = _judge(run, progress, state.tree, state.tip)
    if verdict.verdict == "fail":
        _refuse(run, _findings(verdict), verdict.report())
    elif (
        verdict.verdict == "review"
        and run.settings.run.on_review == "wait"
        and not state.defers_reviews
    ):
        _log(run, progress, "review", _findings(verdict), verdict.report())
        run.wait_for(verdict.id)
    else:
        _commit(run, progress, verdict)


def _judge(run: Run, progress: Progress, tree: str, base: str) -> Verdict:
    ws = run.project.at(run.checkout.root, run.settings)
    verdict = Gate(ws).judge(
        tree,
        base,
        when="milestone",
        rules=run.settings,
        milestone=progress.milestone,
        run=run.state.id,
    )
    run.state.confined &= verdict.confined
    # Without the tests that passed, which would make each save as long as the suite.
    checks = tuple(
        c._replace(tests=tuple(c.having("failed", "flaky")[:20])) for c in verdict.checks
    )
    progress.verdict = verdict._replace(checks=checks, evidence=verdict.evidence[:50]).as_json()
    return verdict


def _refuse(run: Run, reason: str, report: str) -> None:
    _log(run, run.state.remaining[0], "refused", reason, report)
    schedule.send_back(run.state, run.roles, f"The gate refused to close it.\n{report}")


def _commit(run: Run, progress: Progress, verdict: Verdict) -> None:
    state, milestone = run.state, progress.milestone
    in_review = verdict.verdict == "review"
    trailers = [f"{merged.TRAILER}: {merged.mark_of(milestone)}", f"Casel-Run: {state.id}"]
    if in_review:
        progress.reason, progress.request = _findings(verdict), verdict.id
        trailers.append(f"Casel-Review: {verdict.id}")
    else:
        progress.reason = _why_closed(verdict, milestone)
    state.charge(progress)
    message = commit_message.write(progress, verdict, trailers)
    notes.write(run.project.root, verdict)
    progress.base = state.tip
    progress.commit = run.repo.objects.commit(state.tree, [run.checkout.head()], message)
    _end(run, progress, "review" if in_review else "closed", verdict.report())


def _end(run: Run, progress: Progress, status: Literal["review", "closed"], report: str) -> None:
    state = run.state
    progress.closed_by = state.work.asked_by
    state.charge(progress)
    _log(run, progress, status, progress.reason, report)
    progress.status = status  # only now, as an event names the first open milestone
    state.work, state.questions, state.edited_by_others = Work(), [], []
    state.built_on = ""
    waiting.release(state)
    rollback.mark_green(run)
    run.save()
    run.checkout.advance()


def settle_reviews(run: Run) -> None:
    """Close the milestones that were left for review, as far as a person has decided on them."""
    state = run.state
    for progress in state.milestones:
        if progress.status != "review":
            continue
        request = run.project.journal.request(progress.request)
        if request is None or request.state == "waiting":
            continue
        tree = run.repo.objects.tree_of(progress.commit)
        if request.state == "approved":
            notes.write(run.project.root, _judge(run, progress, tree, progress.base))
            progress.status = "closed"
        else:
            progress.status = "denied"
        progress.reason = f"a person {request.state} the review: {progress.reason}"
        _log(run, progress, progress.status, progress.reason, "")
    if denied := state.with_status("denied"):
        raise Stopped("denied", f"a person denied the review of {listing(denied)}")
    state.waiting = [each.request for each in state.milestones if each.status == "review"]
    if state.waiting:
        commands = ", ".join(f"`casel approve {name}`" for name in state.waiting)
        raise Stopped("waiting", f"review {listing(state.with_status('review'))}: {commands}")


def _why_closed(verdict: Verdict, milestone: Milestone) -> str:
    if verdict.approved:
        return f"a person approved the review: {_findings(verdict)}"
    if verdict.evidence:
        return f"the gate passed, and this passes only now: {listing(verdict.evidence, 3)}"
    return f'the gate passed, and the milestone sets evidence = "{milestone.evidence}"'


def _findings(verdict: Verdict) -> str:
    found = []
    for finding in sorted(verdict.findings, key=lambda finding: finding.level != "fail")[:3]:
        names = listing([*finding.tests, *finding.paths], 3)
        message = one_line(finding.message, 200).rstrip(".")
        if names:
            message += f" ({names})"
        elif finding.check:
            message = f"{one_line(finding.check, 60)}: {message}"
        found.append(message)
    return "; ".join(found)


def _log(run: Run, progress: Progress, status: str, reason: str, report: str) -> None:
    name = progress.milestone.id
    data = {"milestone": name, "commit": progress.commit, "report": report}
    run.log("milestone", name, run.state.work.asked_by, status, reason, data)
