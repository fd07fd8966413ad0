"""One turn: get a reply, store it, and only then act on it."""

from casel.agents.models import replies
from casel.agents.runs import (
    budget,
    conversation,
    imports,
    prompt,
    proposals,
    recording,
    repetition,
    rollback,
    store,
    tools,
)
from casel.agents.runs.responders import Responders
from casel.agents.runs.run import Run
from casel.agents.state import Stopped, Turn
from casel.agents.team import schedule
from casel.agents.team.roles import FOUNDER, Role
from casel.harness.text import cut_middle, one_line

BAD_REPLIES = 3
_CHANGING = (
    replies.Write,
    replies.Edit,
    replies.Shell,
    replies.StartJob,
    replies.Files,
    replies.Patch,
)
_REPEATING = "[casel: this repeats earlier turns, with the same results. Try something else.]"


def begin(run: Run, responders: Responders, role: Role) -> None:
    state = run.state
    state.turn = responders.answer(run, role)
    answer = state.turn.answer
    budget.charge(state.usage, answer, responders.price(role))
    if role.name != FOUNDER:
        state.usage.side_tokens += answer.input_tokens + answer.output_tokens
    state.replies[role.name] = state.replies.get(role.name, 0) + 1


def finish(run: Run, responders: Responders, turn: Turn) -> None:
    """Act on the stored reply, from the first action that has no result yet."""
    state, role = run.state, run.roles[turn.role]
    reply = _accept(run, responders, turn)
    if reply is None:
        return
    untouched = not turn.results and not run.ws.outcome(run.id_for(0))
    if untouched and any(isinstance(action, _CHANGING) for action in reply.actions):
        rollback.snapshot(run)  # a person may have edited the files while the model thought
        run.save()
    for step in range(len(turn.results), len(reply.actions)):
        proposal = reply.actions[step]
        result = _perform(run, role, proposal, step, turn.halted)
        turn.results.append(result.text)
        turn.halted = turn.halted or result.halt
        if isinstance(proposal, replies.GiveUp) and result.halt:
            turn.gave_up = proposal.reason
        run.save()
    rollback.after_turn(run, [run.id_for(step) for step in range(len(reply.actions))])
    _count_turn(run, role, turn, reply)
    rounds = _remember(run, turn, reply)
    state.turn = None
    if turn.gave_up is not None and role.name == FOUNDER:
        raise Stopped("gave_up", f"the {role.name} gave up: {one_line(turn.gave_up, 400)}")
    if rounds >= repetition.ROUNDS:
        state.fingerprints.clear()
        last = ""
        if reply.note:
            last = f" ({one_line(reply.note, 300)})"
        raise Stopped("repeating", f"the same actions keep giving the same results{last}")


def _accept(run: Run, responders: Responders, turn: Turn) -> replies.Line | None:
    state, role, answer = run.state, run.roles[turn.role], turn.answer
    usage = {
        "model": responders.model(role),
        "input_tokens": answer.input_tokens,
        "output_tokens": answer.output_tokens,
        "cached_tokens": answer.cached_tokens,
        "reasoning_tokens": answer.reasoning_tokens,
        "cost": budget.cost_of(answer, responders.price(role)),
    }
    try:
        if answer.problem:
            raise replies.BadReply(answer.problem)
        if responders.model(role) or answer.calls:
            reply = replies.from_model(answer.text, answer.calls)
            reply.last = turn.last
        else:
            reply = replies.parse(answer.text, replies.Line)
    except replies.BadReply as error:
        said = "\n".join([answer.text, *(f"{c.name} {c.arguments}" for c in answer.calls)])
        facts = {**usage, "report": cut_middle(said, 4000)}
        run.log("turn", "a reply that ran nothing", role.name, "rejected", str(error), facts)
        state.turn = None
        state.bad_replies.append(str(error))
        conversation.add_unusable(run, turn, str(error))
        if len(state.bad_replies) >= BAD_REPLIES:
            del state.bad_replies[:-1]
            raise Stopped(
                "bad_replies", f"{BAD_REPLIES} unusable replies in a row; {error}"
            ) from None
        return None
    state.bad_replies.clear()
    summary = reply.note or f"turn {state.usage.turns}"
    facts = {**usage, "report": answer.output, "calls": [call.name for call in answer.calls]}
    run.log("turn", summary, role.name, "accepted", data=facts)
    if not turn.results:
        recording.append(run, role.name, reply)
    return reply


def _perform(
    run: Run, role: Role, proposal: replies.Proposal, step: int, halted: str
) -> tools.Result:
    if halted and not (halted == tools.NOT_CARRIED_OUT and isinstance(proposal, replies.Read)):
        summary: str = proposal.type
        if isinstance(proposal, replies.ToolUse):
            summary = tools.action_for(proposal).summary
        run.log("proposal", summary, role.name, "skipped", halted, step=step)
        return tools.Result(f"> {one_line(summary)}\n[skipped: {halted}]")
    if isinstance(proposal, replies.AgentFiles):
        return imports.import_agent_files(run, role, proposal, run.id_for(step))
    if isinstance(proposal, replies.ToolUse):
        return tools.use(run, role, proposal, run.id_for(step))
    if isinstance(proposal, replies.JobUse):
        return tools.use_job(run, proposal)
    return proposals.handle(run, role, proposal, step)


def _count_turn(run: Run, role: Role, turn: Turn, reply: replies.Line) -> None:
    if role.name == FOUNDER or turn.halted == proposals.PASS_OVER:
        return
    turns = run.state.work.turns
    turns[role.name] = turns.get(role.name, 0) + 1
    if turns[role.name] >= schedule.PASS_TURNS or reply.last:
        reason = f"it has had its {schedule.PASS_TURNS} turns"
        if turns[role.name] < schedule.PASS_TURNS:
            reason = "the roles beside the founder have used their share of the tokens"
        run.log("role", f"the pass of the {role.name} ends", role.name, "ended", reason)
        proposals.finish_pass(run, role, reason)


def _remember(run: Run, turn: Turn, reply: replies.Line) -> float:
    """Add the turn to what later prompts show, and say how often the run has repeated itself."""
    state, results = run.state, "\n".join(turn.results)
    # A claim in new words is no new work.
    work: list[tuple[object, str]] = []
    for action, text in zip(reply.actions, turn.results, strict=True):
        if isinstance(action, replies.Complete | replies.Done):
            work.append((action.type, ""))
        else:
            work.append((action, text))
    proposed = ascii([run.milestone, turn.role, *(action for action, _ in work)])
    seen = repetition.fingerprint(state.tree, proposed, "\n".join(result for _, result in work))
    state.fingerprints = [*state.fingerprints, seen][-repetition.MEMORY :]
    rounds = repetition.repeats(state.fingerprints)
    heading = f"## Turn {state.usage.turns}, {turn.role}\n{cut_middle(reply.note, 1500)}"
    remarks = [_REPEATING] if rounds else []
    prompt.keep_turn(state, "\n".join([heading, results, *remarks]))
    conversation.add_turn(run, turn, reply, remarks)
    # The founder must know what the others changed and were told, but not what they looked at.
    deeds = [
        text if isinstance(action, replies.Ask) else "\n".join(text.split("\n")[:2])
        for action, text in zip(reply.actions, turn.results, strict=True)
        if isinstance(action, (*_CHANGING, replies.Ask, replies.Done))
    ]
    if deeds and turn.role != FOUNDER:
        prompt.tell(state, FOUNDER, "\n".join([heading, *deeds]))
    state.recorded_bytes = (run.folder / store.RECORDING).stat().st_size
    return rounds
