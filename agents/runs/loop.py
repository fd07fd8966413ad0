"""The run loop. Each step is chosen from the stored state alone, so resuming is just going on."""

from casel.agents.runs import external_agent, jobs, merged, milestones, rollback, turn, waiting
from casel.agents.runs.responders import Responders
from casel.agents.runs.run import Run
from casel.agents.state import Stopped, Turn
from casel.agents.team import schedule
from casel.harness.text import count


def drive(run: Run, responders: Responders) -> None:
    """Work until the milestones are closed or something stops the run."""
    state = run.state
    state.stopped, state.detail, state.waiting = None, "", []
    run.save()
    try:
        while state.remaining or state.held:
            _step(run, responders)
            run.save()
        run.checkout.finish()
        external_agent.Clone(run).discard()
        milestones.settle_reviews(run)
        state.stopped, state.detail = "done", f"{count(len(state.milestones), 'milestone')} closed"
    except Stopped as stop:
        state.stopped, state.detail = stop.why, str(stop)
    finally:
        jobs.stop_all(run)
    waiting.note_stop(run)
    merged.note(run.repo, state, run.settings.milestone)
    run.save()
    data = {"stopped": state.stopped}
    run.log("run", state.stopped, "", "stopped", state.detail, data, step=state.revision)
    run.doing("")


def _step(run: Run, responders: Responders) -> None:
    state = run.state
    if state.turn:
        _finish_turn(run, responders, state.turn)
        return
    if waiting.apply_decision(run):
        return
    if not state.remaining:
        milestones.settle_reviews(run)
        waiting.wait(run)
        return
    if rollback.is_due(run):
        rollback.roll_back(run)
        return
    if waiting.switch_milestone(run):
        return
    _begin_milestone(run)
    _update_team(run, responders)
    if role := schedule.next_role(state, run.roles):
        turn.begin(run, responders, role)
    else:
        milestones.close(run)


def _finish_turn(run: Run, responders: Responders, stored: Turn) -> None:
    try:
        turn.finish(run, responders, stored)
    except Stopped as stop:
        if stop.why not in ("gave_up", "repeating"):
            raise
        if not (run.state.unheard or waiting.block(run)):
            raise


def _begin_milestone(run: Run) -> None:
    state = run.state
    if not state.work.begun:
        state.work.begun = True
        milestone = state.remaining[0].milestone
        run.log("milestone", milestone.id, "", "started", milestone.goal)


def _update_team(run: Run, responders: Responders) -> None:
    """The runtime decides who joins. A role that nobody plays never does."""
    state = run.state
    for role in run.roles.values():
        present, played = role.name in state.roles, responders.plays(role, state)
        if present and not played:
            state.roles.remove(role.name)
        elif played and not present and (reason := schedule.reason_to_join(role, state)):
            state.roles.append(role.name)
            run.log("role", role.name, role.name, "joined", reason)
