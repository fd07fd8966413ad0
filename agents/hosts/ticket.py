"""A command on its way from the hook to the host's shell.

The rewritten command names a ticket, which only the hook can write and which is used once. So the
command is never quoted, and what a person approved in the host's prompt cannot be forged.
"""

import os
import sys
from typing import Any, NamedTuple

from casel.agents.hosts.store import JsonStore
from casel.harness.actions import Action
from casel.harness.home import state_home
from casel.sandboxes.errors import CaselError, RefusedError

_ACTION_KEYS = ("command", "cwd", "on_host", "role", "trajectory", "turn")
_OLD_MODULE = "casel.harness.cli"
MODULES = ("casel.cli", _OLD_MODULE)  # what `python -m` may name in a user's hooks


class Ticket(NamedTuple):
    root: str
    action: Action
    approves: str = ""  # the waiting request that the host's prompt showed
    background: bool = False  # a job, which the host watches and stops as a task of its own
    follows_cd: bool = False
    can_ask: bool = False  # the host would put a hold to the person
    confined: bool = False  # the hook skipped the host's prompt, so it must run confined
    note: str = ""  # for the agent, once it has run

    def dump(self) -> dict[str, Any]:
        return {
            "root": self.root,
            "action": {key: getattr(self.action, key) for key in _ACTION_KEYS},
            "approves": self.approves,
            "background": self.background,
            "follows_cd": self.follows_cd,
            "can_ask": self.can_ask,
            "confined": self.confined,
            "remark": self.note,
        }

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> "Ticket":
        return cls(
            root=stored["root"],
            action=Action(**{key: stored["action"][key] for key in _ACTION_KEYS}),
            approves=stored["approves"],
            background=stored["background"],
            follows_cd=stored["follows_cd"],
            can_ask=stored["can_ask"],
            confined=stored["confined"],
            note=stored["remark"],
        )


def tickets() -> JsonStore:
    return JsonStore(os.path.join(state_home(), "tickets"))


def issue(ticket: Ticket) -> str:
    token = os.urandom(12).hex()
    tickets().put(token, ticket.dump())
    return token


def consume(token: str) -> Ticket:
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
    return Ticket.parse(fields)


def folder_link(token: str) -> str:
    """Points to the folder in which the ticket's command ended."""
    return tickets().path(f"{token}-folder")


def program() -> list[str]:
    """The words that start this very casel, whatever the host's PATH."""
    if os.path.basename(sys.argv[0]) == "casel":
        return [os.path.abspath(sys.argv[0])]
    # The rule that `install` wrote for Codex matches only the module that its hooks name.
    started_as = getattr(sys.modules["__main__"].__spec__, "name", "")
    return [sys.executable, "-P", "-m", _OLD_MODULE if started_as == _OLD_MODULE else "casel.cli"]
