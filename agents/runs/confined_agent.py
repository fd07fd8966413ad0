"""An external agent under `--confine`: in its clone, with what `casel wrap` would open to it."""

import os
import re
import shlex
from contextlib import suppress

from casel.agents.wrap import confinement, profiles
from casel.harness.workspace import Workspace
from casel.sandboxes.base import Command, Mount, Result
from casel.sandboxes.runners.policy_mounts import hidden_paths


def describe(ws: Workspace, agent: str) -> str:
    """Fails if it cannot be confined, or if its profile is wrong."""
    if not confinement.runner_for(ws).confined:
        return "the agent works in a private clone, but nothing confines it: the backend is `host`"
    profile = profiles.name_for(ws.settings, program := _program(agent))
    profiles.policy_for(ws.settings, profile)
    if not profile:
        return f"the agent is confined to a private clone; {confinement.without_profile(program)}"
    return f"the agent is confined to a private clone, with what the profile {profile} opens"


def run(clone: Workspace, project: str, command: Command) -> Result:
    """`project` is the user's checkout. CASEL_HOME in `command` is for casel's hook in there."""
    profile = profiles.name_for(clone.settings, program := _program(command.argv[-1]))
    command = confinement.confined(clone.settings, command, program, profile)
    # The agent's own script may be in the checkout. What `hide` lists is hidden there too.
    hide = (*command.policy.hide, *hidden_paths(command.policy, project))
    command = command._replace(policy=command.policy._replace(hide=hide))
    os.makedirs(state := command.env["CASEL_HOME"], 0o700, exist_ok=True)
    runner = confinement.runner_for(clone)
    mounts = [Mount(clone.root, clone.root), Mount(state, state)]
    return runner.run(confinement.with_readable(command, project), mounts)


def _program(shell_text: str) -> str:
    """Its first word that sets no variable."""
    with suppress(ValueError):
        for word in shlex.split(shell_text):
            if not re.match(r"\w+=", word):
                return word
    return "bash"
