"""What casel tells a person or an agent about how an action ended."""

from casel.harness.actions import Outcome, Request
from casel.harness.journal.paths import is_tool_cache, looks_built
from casel.harness.text import count, one_line


def messages_for(outcome: Outcome) -> list[str]:
    """What casel adds to a command's own output. Nothing, if it changed nothing."""
    lines = _about_status(outcome)
    has_ended = outcome.job == outcome.id and outcome.status != "running"
    if outcome.job and not has_ended:
        lines.append(f"it runs on as the job {outcome.job}: casel show|stop {outcome.job}")
    return [*lines, *outcome.notes]


def _about_status(outcome: Outcome) -> list[str]:
    id, status = outcome.id, outcome.status
    changed = [change.path for change in outcome.changes if not is_tool_cache(change.path)]
    reason = "\n  ".join([outcome.reason, *outcome.at_stake])
    if status == "pending" and outcome.mode == "clarify":
        return [f"nothing ran: {reason}", f"a person can reply: casel answer {id} TEXT"]
    if status == "pending":
        next_step = f"nothing is changed until a person decides: casel approve|deny|show {id}"
        return [f"held for approval: {reason}", next_step]
    if status == "refused":
        return [f"refused: {outcome.reason}"]
    if status == "committed":
        return [_applied(outcome, changed)] if changed else []
    if status == "running":
        return []
    only_failed = status == "discarded" and outcome.exit_code and not outcome.timed_out
    was_a_trial = not outcome.ran_in_place and not outcome.rejected
    if only_failed and was_a_trial and not all(map(looks_built, changed)):
        return [f"{reason}; `casel redo {id}` applies its changes"]
    return [] if only_failed and not changed else [reason]


def _applied(outcome: Outcome, paths: list[str]) -> str:
    # After an install, the manifest and the lock file say more than the packages' files.
    names = [one_line(path, 60) for path in sorted(paths, key=lambda path: path.count("/"))[:3]]
    if len(paths) > len(names):
        names.append("...")
    text = f"applied {count(len(paths), 'change')} ({', '.join(names)}); casel undo {outcome.id}"
    return f"it failed, but casel {text}" if outcome.exit_code else text


def next_step(request: Request) -> str:
    if request.kind == "question":
        return f"casel answer {request.id} TEXT"
    return f"casel approve {request.id}" if request.id else "casel pending"


def how_to_remember(request: Request | None) -> list[str]:
    """A line, if a rule could cover it."""
    destinations = [to for _, to in request.data.get("allow", ())] if request else []
    if not (request and destinations and all(destinations)):
        return []
    return [f"to be asked only once for calls of this kind: casel approve --always {request.id}"]


def status_text(status: str) -> str:
    """A status for people, who take "committed" and "discarded" for git's words."""
    return {"committed": "done", "discarded": "not applied"}.get(status, status)
