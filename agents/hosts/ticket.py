"""A command on its way from the hook to the host's shell.

The rewritten command names a ticket, which only the hook can write and which is used once. So the
command is never quoted, and what a person approved in the host's prompt cannot be forged.
"""

import os
import sys
from typing import NamedTuple

from casel.agents.hosts.notes import Notes
from casel.harness.actions import Action
from casel.harness.home import state_home
from casel.sandboxes.errors import CaselError, RefusedError


class Ticket(NamedTuple):
    root: str
    action: Action
    approves: str = ""  # the waiting request that the host's prompt showed
    background: bool = False  # runs as it is: no sandbox and no undo
    follows_cd: bool = False
    can_ask: bool = False  # the host would put a hold to the person
    confined: bool = False  # the hook spared it a prompt because it would be
    remark: str = ""  # for the agent, once it has run


def tickets() -> Notes:
    return Notes(os.path.join(state_home(), "tickets"))


def issue(ticket: Ticket) -> str:
    token = os.urandom(12).hex()
    tickets().put(token, {**ticket._asdict(), "action": ticket.action._asdict()})
    return token


def redeem(token: str) -> Ticket:
    try:
        fields = tickets().take(token)
    except OSError as error:
        raise CaselError(
            f"casel's state is out of reach ({error.strerror}), so nothing ran. casel cannot work "
            "inside the host's own sandbox: the user must turn that off for Claude Code; for "
            "Codex, run `casel install codex` again and leave out --ephemeral and --ignore-rules"
        ) from None
    if fields is None:
        raise RefusedError("this ticket is used up or unknown: run the original command again")
    return Ticket(**{**fields, "action": Action(**{**fields["action"], "paths": ()})})


def folder_link(token: str) -> str:
    """Points to the folder in which the ticket's command ended."""
    return tickets().path(f"{token}-folder")


def program() -> list[str]:
    """The words that start this very casel, whatever the host's PATH."""
    if os.path.basename(sys.argv[0]) == "casel":
        return [os.path.abspath(sys.argv[0])]
    return [sys.executable, "-P", "-m", "casel.cli"]
