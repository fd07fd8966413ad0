"""Commands that outlive their call, such as dev servers.

A sandbox would hide their ports and later edits, and end them with the trial. So they run as they
are, and only with a person's consent.
"""

import os
import shlex
from typing import NoReturn

from casel.agents.hosts.shell import is_plain, survey
from casel.harness.actions import Action, Event, Route
from casel.harness.workspace import Workspace
from casel.sandboxes.files import is_within

WARNING = "a background command runs outside the sandbox, and what it does cannot be undone"
ADVICE = (
    "Run it in the foreground if it ends by itself. For a server, ask the user to start it, "
    'or to name it in a [[rule]] of casel.toml with then = "allow".'
)


def has_ampersand(command: str) -> bool:
    """Whether it ends with the shell's `&`."""
    text = command.rstrip()
    return text.endswith("&") and not text.endswith(("&&", "\\&"))


def is_allowed(ws: Workspace, action: Action, route: Route) -> bool:
    """Whether allow rules name, word for word, all that the command starts."""
    if route.mode not in ("direct", "sandbox", "verify"):
        return False
    allowed = [shlex.split(rule.match) for rule in ws.settings.rule if rule.then == "allow"]
    found = survey(ws, action)
    started = [
        list(call.words[call.words[0] == "nohup" :]) for call in found.tops if call.words[0] != "cd"
    ]
    at_home = all(is_within(call.scope.cwd, ws.root) for call in found.tops)
    return is_plain(found) and at_home and bool(started) and all(one in allowed for one in started)


def become(ws: Workspace, action: Action) -> NoReturn:
    """Replace this process by the command, so that the host can watch and stop it."""
    event = Event("background", action.command, role=action.role, mode="direct", reason=WARNING)
    ws.journal.log(event)
    os.chdir(os.path.join(ws.root, action.cwd))
    os.execvpe("bash", ["bash", "-c", action.command], {**os.environ, "CASEL_AGENT": "1"})
