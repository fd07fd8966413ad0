"""Proposals that change the run itself, and no file. The runtime accepts or rejects each."""

from typing import NamedTuple

from casel.agents.models import replies
from casel.agents.runs.run import Run
from casel.agents.runs.tools import Result
from casel.agents.team import schedule
from casel.agents.team.roles import FOUNDER, Role
from casel.harness.text import cut_middle, one_line

PASS_OVER = "the pass was over"
_IN_PROMPT = 12  # decisions and open questions in the prompt; the timeline has them all


class Decision(NamedTuple):
    kind: str  # of its event
    summary: str
    status: str = "accepted"
    reason: str = ""
    ends_turn: bool = False


def handle(run: Run, role: Role, proposal: replies.Control, step: int) -> Result:
    kind, summary, status, reason, ends_turn = _decide(run, role, proposal)
    report = cut_middle(summary, 20_000) if len(summary) > 200 else ""
    run.log(kind, summary, role.name, status, reason, {"report": report}, step)
    decision = f"{status}: {reason}" if reason else status
    return Result(f"> {one_line(summary, 300)}\n[{decision}]", PASS_OVER if ends_turn else "")


def _decide(run: Run, role: Role, proposal: replies.Control) -> Decision:
    state = run.state
    match proposal:
        case replies.Decide():
            entry = f"{role.name}: {one_line(proposal.decision, 400)}"
            state.decisions = [*state.decisions, entry][-_IN_PROMPT:]
            return Decision("decision", proposal.decision)
        case replies.Raise():
            if role.duty == "decide":
                return Decision("question", proposal.question, "rejected", "it is yours to decide")
            state.questions = [*state.questions, one_line(proposal.question, 400)][-_IN_PROMPT:]
            return Decision("question", proposal.question)
        case replies.ProposeRole():
            return _propose(run, proposal)
        case replies.Review():
            return _review(run, role, proposal)
        case replies.Complete():
            run.note_account(role, proposal.summary)
            return _complete(run, role, f"complete {run.milestone}: {proposal.summary}".strip(": "))
        case replies.Done():
            run.note_account(role, proposal.summary)
            return _done(run, role, f"done: {proposal.summary}".strip(": "))
        case replies.GiveUp():
            if role.name != FOUNDER:
                finish_pass(run, role, proposal.reason)
            return Decision("proposal", f"give up: {proposal.reason}", ends_turn=True)


def _propose(run: Run, proposal: replies.ProposeRole) -> Decision:
    summary = f"bring in the {proposal.role}: {proposal.reason}"
    wanted = run.roles.get(proposal.role)
    if wanted is None:
        return Decision("role", summary, "rejected", f"the roles are {', '.join(run.roles)}")
    if wanted.name in run.state.roles:
        return Decision("role", summary, "rejected", "it has joined already")
    if threshold := schedule.reason_to_join(wanted, run.state):
        return Decision("role", summary, reason=f"{threshold}; it joins if a model plays it")
    return Decision("role", summary, "rejected", "the run has not reached its threshold")


def _review(run: Run, role: Role, review: replies.Review) -> Decision:
    work, summary = run.state.work, review.comments or "no comments"
    if role.duty != "review":
        return Decision("review", summary, "rejected", f"the {role.name} does not review")
    if not review.accept and work.sent_back < schedule.SEND_BACKS:
        work.sent_back += 1
        feedback = f"The {role.name} sent it back:\n{cut_middle(summary, 4000)}"
        schedule.send_back(run.state, run.roles, feedback)
        return Decision("review", summary, "sent_back", ends_turn=True)
    schedule.end_pass(run.state, role)
    if review.accept:
        _object(run, role, "")
        return Decision("review", summary, ends_turn=True)
    _object(run, role, f"objects: {one_line(summary, 1000)}")
    return Decision("review", summary, "rejected", "it was sent back twice already", ends_turn=True)


def _object(run: Run, role: Role, words: str) -> None:
    """Replace what is open from this reviewer. What another has found stays."""
    progress, own = run.state.remaining[0], f"the {role.name} "
    progress.objections = [text for text in progress.objections if not text.startswith(own)]
    if words:
        progress.objections.append(own + words)


def _complete(run: Run, role: Role, summary: str) -> Decision:
    closers = schedule.closers(run.state, run.roles)
    if role.name in closers:
        run.state.work.asked_by = role.name
        schedule.end_pass(run.state, role)
        return Decision("proposal", summary, ends_turn=True)
    if role.name == FOUNDER:
        schedule.end_pass(run.state, role)
        reason = f"handed to the {closers[0]} role"
        return Decision("proposal", summary, reason=reason, ends_turn=True)
    reason = f"the {role.name} may not close this milestone; the {closers[0]} may"
    reason += f". End your pass with `{'review' if role.duty == 'review' else 'done'}`"
    return Decision("proposal", summary, "rejected", reason)


def _done(run: Run, role: Role, summary: str) -> Decision:
    if role.name == FOUNDER:
        return Decision("proposal", summary, "rejected", "the founder ends a pass with `complete`")
    finish_pass(run, role, summary)
    return Decision("proposal", summary, ends_turn=True)


def finish_pass(run: Run, role: Role, words: str) -> None:
    """End a pass in which the role did not ask to close the milestone."""
    state = run.state
    if role.name in schedule.closers(state, run.roles) and not state.work.asked_by:
        feedback = f"The {role.name} did not ask to close it: {cut_middle(words, 4000)}"
        schedule.send_back(state, run.roles, feedback)
    else:
        schedule.end_pass(state, role)
    if role.duty == "review":
        _object(run, role, f"gave no verdict ({one_line(words, 1000)})")
