"""Proposals that reach the workspace. Each becomes an action of the pipeline."""

from typing import NamedTuple

from casel.agents.models import replies
from casel.agents.runs import budget, jobs, prompt
from casel.agents.runs.run import Run
from casel.agents.team.roles import FOUNDER, Role
from casel.gates.verdicts.plain_text import listing
from casel.harness.actions import Action, Outcome
from casel.harness.journal.paths import is_tool_cache
from casel.harness.text import cut_middle, one_line

NOT_CARRIED_OUT = "an earlier action was not carried out"
_OUTPUT, _PAGE = 10_000, 20_000  # characters of a command's output, and of a file
_LEAST = 1000  # of either, for a side role that has used up its share
_JOB_NAMES = 20  # that a run remembers
_STATUS = {
    "running": "running",
    "pending": "waiting",
    "refused": "rejected",
    "conflict": "conflict, and nothing was changed",
    "unknown": "outcome unknown: it was cut off, and is not run again",
}


class Result(NamedTuple):
    text: str  # what the agent is told
    halt: str = ""  # why the reply's remaining actions are skipped


def action_for(proposal: replies.ToolUse) -> Action:
    match proposal:
        case replies.Read():
            return Action("read", path=proposal.path, line=max(proposal.line or 1, 1))
        case replies.Write():
            return Action("write", path=proposal.path, content=proposal.content)
        case replies.Edit():
            return Action("edit", path=proposal.path, old=proposal.old, content=proposal.new)
        case replies.Shell() | replies.StartJob():
            return Action(command=proposal.command)
        case replies.Ask():
            return Action("ask", content=proposal.question)


def use(run: Run, role: Role, proposal: replies.ToolUse, name: str) -> Result:
    action, limits = action_for(proposal), run.settings.run
    left = budget.seconds_left(run.state.usage, limits)
    if left <= 0:
        raise budget.out_of_time(limits)
    if isinstance(proposal, replies.StartJob):
        return _start_job(run, role, proposal, action._replace(id=name))
    timeout = min(limits.command_timeout, left + 1)
    outcome = run.execute(action._replace(id=name), role, run.permit(role), timeout)
    prompt.note_answer(run.state, action, outcome)
    room = _room(run, _OUTPUT)
    if isinstance(proposal, replies.Read):
        room = _room(run, _PAGE)
        outcome = outcome._replace(stdout=_page(outcome.stdout, action.line, room - 200))
    return result_of(action, outcome, room)


def _start_job(run: Run, role: Role, proposal: replies.StartJob, action: Action) -> Result:
    names = run.state.jobs
    if names.get(proposal.name) in jobs.running(run):
        refusal = "a job of that name is running"
        return result_of(action, Outcome(action.id, "abstain", "refused", refusal), 0)
    outcome = run.execute(action, role, run.permit(role), None, background=True)
    names.pop(proposal.name, None)
    names[proposal.name] = outcome.job or outcome.id
    run.state.jobs = dict([*names.items()][-_JOB_NAMES:])
    return result_of(action, outcome, _room(run, _OUTPUT))


def use_job(run: Run, proposal: replies.JobUse) -> Result:
    action, id = (
        Action(command=f"{proposal.type} {proposal.name}"),
        run.state.jobs.get(proposal.name, ""),
    )
    if isinstance(proposal, replies.StopJob) and id in jobs.running(run):
        run.ws.stop(id)
    if not (outcome := run.ws.outcome(id)):
        return Result(f"> {one_line(action.summary, 300)}\n[no job has that name]")
    return result_of(action, outcome, _room(run, _OUTPUT))


def _room(run: Run, most: int) -> int:
    state, limits = run.state, run.settings.run
    if state.turn and state.turn.role != FOUNDER:
        left = budget.side_room(state.usage, limits) - sum(map(len, state.turn.results))
        most = int(min(most, max(left, _LEAST)))
    return min(most, prompt.room(state, limits) // 6)


def _page(text: str, first: int, room: int) -> str:
    """Whole lines of `text`, which starts at the line `first`, and where to go on."""
    if len(text) <= room:
        return text
    shown, newline, _ = text[:room].rpartition("\n")
    if not newline:
        return f"{text[:room]}\n[line {first} is longer: use a command for the rest of it]"
    last = first + shown.count("\n")
    return f"{shown}\n[these are lines {first} to {last}: read on with line {last + 1}]"


def result_of(action: Action, outcome: Outcome, room: int) -> Result:
    # A read or a command did its job even if it changed nothing; a write did not.
    failed = bool(outcome.exit_code) and action.kind != "command"
    stopped = failed or outcome.status in ("refused", "conflict", "unknown", "pending")
    facts, halt = [_STATUS.get(outcome.status, "")], ""
    if outcome.timed_out:
        facts.append("timed out, and nothing was applied")
    elif outcome.exit_code is not None and action.kind == "command":
        facts.append(f"exit status {outcome.exit_code}")
    if outcome.job and outcome.job != outcome.id:
        facts.append("it left processes running")
    if stopped or (outcome.status == "discarded" and outcome.changes):
        facts.append(outcome.reason)
    if stopped:
        halt = NOT_CARRIED_OUT
    elif outcome.mode == "clarify":
        facts.append("nothing ran; the person answered")
        halt = "it was written before the person's answer"
    if paths := [change.path for change in outcome.changes if not is_tool_cache(change.path)]:
        label = "changed" if outcome.status == "committed" else "not applied"
        facts.append(f"{label}: {listing(paths)}")
    head = "; ".join(filter(None, [*facts, *outcome.notes])) or "done"
    output = cut_middle("\n".join(filter(None, [outcome.stdout, outcome.stderr])), room)
    text = f"> {one_line(action.summary, 300)}\n[{cut_middle(head, 1500)}]\n{output}".rstrip()
    return Result(text, halt)
