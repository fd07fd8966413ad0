"""What casel tells a person or an agent about how an action ended."""

from casel.harness.actions import Outcome
from casel.harness.journal.paths import is_tool_cache
from casel.harness.text import count, one_line


def messages_for(outcome: Outcome) -> list[str]:
    """What casel adds to a command's own output. Nothing, if it changed nothing."""
    changed = [change.path for change in outcome.changes if not is_tool_cache(change.path)]
    lines = []
    if outcome.status == "pending" and outcome.mode == "clarify":
        lines += [
            f"nothing ran: {outcome.reason}",
            f"a person can reply: casel answer {outcome.id} TEXT",
        ]
    elif outcome.status == "pending":
        lines += ["\n  ".join([f"held, as {_clause(outcome.reason)}", *outcome.at_stake])]
        lines += [
            f"nothing is changed until a person decides: casel approve|deny|show {outcome.id}"
        ]
    elif outcome.status == "committed" and changed:
        # After an install, the manifest and the lock file say more than the packages' files.
        first = sorted(changed, key=lambda path: path.count("/"))[:3]
        listed = ", ".join(one_line(path, 60) for path in first) + ", ..." * (len(changed) > 3)
        failed = "it failed, but " if outcome.exit_code else ""
        lines += [
            f"{failed}kept {count(len(changed), 'change')} ({listed}); casel undo {outcome.id}"
        ]
    elif outcome.status == "refused":
        lines += [f"refused: {outcome.reason}"]
    elif outcome.status != "committed" and (changed or not outcome.exit_code or outcome.timed_out):
        lines += ["\n  ".join([outcome.reason, *outcome.at_stake])]
    elif outcome.status in ("conflict", "unknown"):
        lines += [outcome.reason]
    return [*lines, *outcome.notes]


def _clause(reason: str) -> str:
    return reason if reason.startswith("it ") else f"it needs approval: {reason}"


def status_text(status: str) -> str:
    """A status for people, who take "committed" and "discarded" for git's words."""
    return {"committed": "done", "discarded": "not applied"}.get(status, status)
