"""Who joins, and who acts next. Pure functions of the run's state.

A milestone is a sequence of passes over the same work: the founder builds, the assistants add to
it, and the reviewer sees it last. A design question interrupts, and a refusal starts again.
"""

from collections.abc import Mapping

from casel.agents.state import RunState
from casel.agents.team.roles import FOUNDER, Role
from casel.harness.text import count

PASS_TURNS = 10  # for any role but the founder, whom only the budgets stop
SEND_BACKS = 2


def reason_to_join(role: Role, state: RunState) -> str | None:
    """The threshold that the run has reached for this role, if any."""
    if role.joins is None:
        return "it is there from the start"
    joins, left, total = role.joins, len(state.remaining), len(state.milestones)
    done = total - left
    if joins.files is not None and len(state.written) >= joins.files:
        return f"{count(joins.files, 'file')} written"
    if joins.milestones is not None and done >= joins.milestones:
        return f"{count(done, 'milestone')} closed"
    if joins.share is not None and done >= joins.share * total:
        return f"{done} of {total} milestones closed"
    if joins.questions is not None and len(state.questions) >= joins.questions:
        return f"{count(len(state.questions), 'design question')} raised"
    if joins.remaining is not None and left <= joins.remaining:
        return "the last milestone begins" if left == 1 else f"{left} milestones remain"
    return None


def team(state: RunState, roles: Mapping[str, Role]) -> list[Role]:
    return [role for role in roles.values() if role.name in state.roles]


def closers(state: RunState, roles: Mapping[str, Role]) -> list[str]:
    """Who may ask to close the present milestone."""
    present = team(state, roles)
    last = [role.name for role in present if role.closes == "last" and len(state.remaining) == 1]
    return last or [role.name for role in present if role.closes == "all"]


def next_role(state: RunState, roles: Mapping[str, Role]) -> Role | None:
    """Whose turn it is. None when the passes are over, and the gate is next."""
    present, work = team(state, roles), state.work
    for role in present:
        if role.duty == "decide" and state.questions:
            return role
    if FOUNDER not in work.passed:
        return roles[FOUNDER]
    if state.broken or (state.remaining[0].is_follow_up and not work.changed):
        return None
    for role in sorted(present, key=lambda role: role.duty == "review"):
        # Nobody else can write what a role owns, or ask for a close that is left to it.
        needed = role.owns or role.name in closers(state, roles)
        if role.duty != "decide" and role.name not in work.passed and (work.changed or needed):
            return role
    return None


def end_pass(state: RunState, role: Role) -> None:
    state.work.turns.pop(role.name, None)
    if role.duty == "decide":
        state.questions.clear()
    else:
        state.work.passed.append(role.name)


def send_back(state: RunState, roles: Mapping[str, Role], feedback: str) -> None:
    """Return the work to the founder. Those who only add to it need no second pass."""
    work = state.work
    once = [r.name for r in roles.values() if r.duty == "assist" and r.closes == "none"]
    work.passed = [name for name in work.passed if name in once]
    work.turns, work.asked_by, work.feedback = {}, "", feedback
