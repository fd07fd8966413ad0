"""Commands that outlive their call, such as dev servers.

A sandbox would hide their ports and later edits, and end them with the trial. So they run as they
are, and only with a person's consent.
"""

import shlex

from casel.agents.hosts.call import Call
from casel.agents.hosts.shell import is_plain
from casel.harness.actions import Action, Route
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


def is_allowed(call: Call, action: Action, route: Route) -> bool:
    """Whether allow rules name, word for word, all that the command starts."""
    if route.mode not in ("direct", "sandbox", "verify"):
        return False
    allowed = [shlex.split(rule.match) for rule in call.settings.rule if rule.then == "allow"]
    found = call.analyse(action)
    started = [
        list(top.words[top.words[0] == "nohup" :]) for top in found.typed if top.words[0] != "cd"
    ]
    at_home = all(is_within(top.scope.cwd, call.root) for top in found.typed)
    return is_plain(found) and at_home and bool(started) and all(one in allowed for one in started)
