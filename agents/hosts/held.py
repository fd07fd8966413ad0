"""What a session remembers of its actions: a hold to ask the person about, and work to gate."""

from casel.agents.hosts.call import Call
from casel.agents.hosts.store import JsonStore
from casel.harness.actions import Action, Outcome
from casel.harness.text import count, one_line

SHOWN = 12


def remember(session: JsonStore, action: Action, outcome: Outcome) -> None:
    if outcome.status == "pending" and outcome.mode == "approve":
        session.put("held", [action.command, action.cwd, outcome.id])
    elif outcome.mode != "direct":
        session.take("held")  # It may have saved what was at stake, so a repeat is tried anew.
    # A pending change may be approved in another terminal, where no hook sees it.
    if outcome.changes or outcome.status == "pending":
        session.put("changed", True)


def log(call: Call, action: Action, *, background: bool = False) -> str:
    """For a route on which nothing runs: the pipeline stores any request. Returns what to say."""
    from casel.harness.messages import messages_for

    outcome = call.ws.execute(action, background=background)
    remember(call.session, action, outcome)
    return "\n".join(messages_for(outcome))


def held_outcome(call: Call, action: Action) -> Outcome | None:
    """The outcome of this same command, if it was just held and still waits."""
    held = call.session.get("held")
    if held is None or held[:2] != [action.command, action.cwd]:
        return None
    request = call.ws.journal.request(held[2])
    if request and request.state == "waiting":
        return call.ws.outcome(request.id)
    return None


def describe(outcome: Outcome) -> str:
    """What a person needs in order to decide, short enough for a prompt."""
    lines = [*outcome.at_stake, *(f"{change.kind} {change.path}" for change in outcome.changes)]
    shown = [f"  {one_line(line)}" for line in lines[:SHOWN]]
    if len(lines) > SHOWN:
        shown.append(f"  and {count(len(lines) - SHOWN, 'more line')}: `casel show {outcome.id}`")
    return "\n".join([one_line(outcome.reason, 600), *shown])
