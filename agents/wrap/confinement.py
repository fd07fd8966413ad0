"""The runner and the command for a whole agent. `wrap` and `run --confine` both start from here."""

import os
import shutil

from casel.agents.wrap import profiles
from casel.harness import home
from casel.harness.settings import Settings
from casel.harness.workspace import Workspace
from casel.sandboxes import backends
from casel.sandboxes.base import Command, Runner
from casel.sandboxes.errors import RefusedError


def runner_for(ws: Workspace) -> Runner:
    """The agent is installed on this machine, so a container's image does not have it."""
    is_chosen = ws.settings.sandbox.backend == "host"
    choice = backends.Choice("host" if is_chosen else "auto")
    runner = backends.open_sandbox(ws.folders, choice).runner
    if not runner.confined and not is_chosen:
        raise RefusedError(
            "nothing here can confine an agent, so it was not started; `casel doctor` has the "
            'remedy, and `backend = "host"` under [sandbox] runs it unconfined'
        )
    return runner


def confined(settings: Settings, command: Command, program: str, profile: str) -> Command:
    env = {"CASEL_AGENT": "1", **home.outer_home(), **command.env}
    policy = profiles.policy_for(settings, profile)
    return with_readable(command._replace(env=env, policy=policy), *_files_of(program))


def _files_of(program: str) -> list[str]:
    """It may be a loose file in the home folder, or one of npm's packages in a hidden folder."""
    if not (path := shutil.which(os.path.expanduser(program))):
        return []
    above, folder, _ = os.path.realpath(path).partition("/node_modules/")
    return [f"{above}/node_modules"] * bool(folder) + [os.path.abspath(path)]


def with_readable(command: Command, *paths: str) -> Command:
    readable = (*command.policy.readable, *paths)
    return command._replace(policy=command.policy._replace(readable=readable))


def without_profile(program: str) -> str:
    """What to tell a person whose agent has none."""
    name = os.path.basename(program)
    return (
        f"{name} has no profile, so it gets no model's host or key; for the usual ones, put "
        f'`include = ["models"]` under [profile."{name}"] in casel.toml'
    )
