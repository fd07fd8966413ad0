"""Put a ticket in the place of a command, for a host that applies its rules to the new text."""

import os
import re
import shlex

from casel.agents.hosts import held, ticket
from casel.agents.hosts.call import Call
from casel.agents.hosts.shell import note_for, only_reads
from casel.agents.hosts.ticket import Ticket
from casel.harness.actions import Action
from casel.harness.shell import syntax
from casel.harness.text import one_line
from casel.sandboxes.errors import RefusedError


def text_for(what: Ticket, token: str) -> str:
    """The original stays in it as dead code: the user's rules find it, and a person can read it."""
    start = shlex.join([*ticket.program(), "hook", "run", token])
    if what.follows_cd:
        start += f" && cd -P {shlex.quote(ticket.folder_link(token))}"
    return f"if false; then :\n{what.action.command}\n\nfi; {start}"


def without_asking(call: Call, action: Action, *, background: bool) -> str | None:
    """For a host whose hooks neither ask nor allow: what is held waits in casel.

    None leaves the command as it is. Raises RefusedError for one that must not run.
    """
    route = call.route(action)
    if route.mode in ("abstain", "approve", "clarify"):
        raise RefusedError(held.log(call, action, background=background))
    if problem := syntax_problem(action.command):
        raise RefusedError(f"bash cannot read this command: {problem}")
    if only_reads(route) and not call.is_confined():
        return None
    what = Ticket(call.root, action, background=background, note=note_for(call, action))
    return text_for(what, ticket.issue(what))


def is_rewritten(command: str) -> bool:
    """Whether it is, to the letter, what the hook has made of a command that is yet to run."""
    token = command[-24:]
    stored = ticket.tickets().get(token) if re.fullmatch("[0-9a-f]{24}", token) else None
    if not stored:
        return False
    what = Ticket.parse(stored)
    return not what.approves and command == text_for(what, token)


def mentions(command: str, *words: str) -> bool:
    return any(word in command and re.search(rf"\b{word}\b", command) for word in words)


def syntax_problem(command: str) -> str:
    """Only a complete script is sure to stay inside `if false`; a stray `fi` would get out."""
    if "\0" in command:
        return "it holds a NUL character"
    # Any other mistake leaves the `if` open, so that the host's shell runs nothing.
    could_close = mentions(command, "fi", "else", "elif") or "\\\n" in command or "<<" in command
    if not could_close and not syntax.parse(command.encode(errors="replace") + b"\n").has_error:
        return ""
    import subprocess

    done = subprocess.run(
        ["bash", "-n"],
        input=command,
        capture_output=True,
        errors="replace",
        env={"PATH": os.environ.get("PATH", os.defpath)},
    )
    if done.returncode and not done.stderr:
        return "a syntax error"
    return one_line(done.stderr, 300)
