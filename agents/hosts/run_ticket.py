"""`casel hook run`: run, in the host's shell, the command that a ticket names."""

import os

from casel.agents.hosts import held, ticket, working_folder
from casel.agents.hosts.call import session_store
from casel.gates.verification.edits import verified
from casel.harness.actions import Outcome
from casel.harness.workspace import Workspace
from casel.sandboxes.base import Listener
from casel.sandboxes.errors import RefusedError

_REPEAT = "if this is what the user wants, repeat the exact command: they will then be asked"


def execute(token: str, listener: Listener) -> Outcome:
    what = ticket.consume(token)
    ws, action = Workspace.open(what.root), what.action
    session = session_store(ws.root, action.trajectory)
    if what.confined and not ws.sandbox.runner.confined:
        session.take("confined")
        raise RefusedError("commands are no longer confined, so nothing ran: run this one again")
    if "apply_patch" in action.command:
        _show_codex()
    listener = working_folder.without_report(listener)
    if what.background:
        session.put("changed", True)
        outcome = _follow_job(ws, what, listener)
    elif what.approves:
        outcome = ws.approve(what.approves, listener=listener)
    else:
        prelude = working_folder.PRELUDE if what.follows_cd else ""
        outcome = ws.execute(action, keep_on_failure="always", listener=listener, prelude=prelude)
    held.remember(session, action, outcome)
    if what.follows_cd:
        start = os.path.join(ws.root, action.cwd)
        os.symlink(working_folder.final(start, outcome.stderr), ticket.folder_link(token))
    outcome = verified(ws, outcome)
    notes = list(outcome.notes)
    if what.note and outcome.exit_code is not None:
        notes.append(what.note)
    if what.can_ask and (outcome.status, outcome.mode) == ("pending", "approve"):
        notes.append(_REPEAT)
    return outcome._replace(notes=tuple(notes))


def _show_codex() -> None:
    """`apply_patch` is a link to Codex's program, which a sandbox shows only if it is on PATH."""
    from shutil import which

    if link := which("apply_patch"):
        os.environ["PATH"] += f":{os.path.dirname(os.path.realpath(link))}"


def _follow_job(ws: Workspace, what: ticket.Ticket, listener: Listener) -> Outcome:
    """To the host, this process is the command: it prints as the job does, and ends with it."""
    from casel.harness.jobs.follower import Follower

    follower = Follower(listener)
    if what.approves:
        outcome = ws.approve(what.approves, listener=listener, follower=follower)
    else:
        outcome = ws.execute(
            what.action,
            keep_on_failure="always",
            listener=listener,
            background=True,
            follower=follower,
        )
    if outcome.status != "running":
        return outcome
    if (status := follower.wait()) is not None:
        return outcome._replace(exit_code=status)
    # Opened anew, which records the end of a job whose supervisor was killed.
    return Workspace.open(ws.root).outcome(outcome.id) or outcome
