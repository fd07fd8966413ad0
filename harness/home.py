"""Where casel keeps its state, which workspace a folder belongs to, and who is calling."""

import os

from casel.sandboxes.errors import RefusedError, UsageError
from casel.sandboxes.files import is_within, path_key
from casel.sandboxes.folders import state_home as state_home
from casel.sandboxes.names import real_path

# Holds the device, inode and path of the state that a person's casel reads.
OUTER_HOME = "CASEL_OUTER_HOME"


def user_settings_file() -> str:
    return os.path.join(state_home(), "settings.toml")


def workspaces_folder() -> str:
    return os.path.join(state_home(), "workspaces")


def state_folder(root: str) -> str:
    """The folder of one workspace's journal, runs and verdicts."""
    return os.path.join(workspaces_folder(), path_key(root))


def find_root(start: str | os.PathLike[str] = ".") -> str:
    """The nearest folder that has a journal or a repository; so undo outlives `rm -rf .git`."""
    try:
        folder = first = real_path(os.fspath(start))
    except FileNotFoundError:  # an action deleted the shell's folder, and undo is to return it
        if not os.path.isabs(folder := os.environ.get("PWD", "")):
            raise UsageError("the current folder no longer exists: `cd` to the workspace") from None
        folder = first = os.path.realpath(os.path.join(folder, start))
    else:
        if not os.path.isdir(first):
            raise UsageError(f"{first} is not a folder")
    while not (os.path.lexists(f"{folder}/.git") or os.path.isdir(state_folder(folder))):
        if folder == "/":
            raise UsageError(f"{first} is not in a git repository: run `git init` there first")
        folder = os.path.dirname(folder)
    if is_within(os.path.realpath(os.path.expanduser("~")), folder):
        raise UsageError(
            f"the nearest repository, {folder}, holds your home folder and is no project: "
            "run `git init` in the project's own folder"
        )
    if is_within(state_home(), folder):
        raise UsageError(f"CASEL_HOME ({state_home()}) is inside the workspace: move it outside")
    return folder


def is_agent() -> bool:
    return bool(os.environ.get("CASEL_AGENT"))


def can_ask() -> bool:
    """Whether a person would find a request that is stored now.

    A sandbox hides the state. A casel that is started in there has one of its own, which ends
    with the command.
    """
    if not (outer := os.environ.get(OUTER_HOME)):
        return True
    identity, _, path = outer.partition(":/")
    is_chosen = "CASEL_HOME" in os.environ and state_home() != f"/{path}"  # as by a test suite
    return is_chosen or identity == _identity_of_state()


def outer_home() -> dict[str, str]:
    """For the environment of a command, which may start casel again."""
    own = f"{_identity_of_state()}:{state_home()}"
    return {OUTER_HOME: own if can_ask() else os.environ[OUTER_HOME]}


def _identity_of_state() -> str:
    try:
        found = os.stat(state_home())
    except OSError:
        return ""
    return f"{found.st_dev}:{found.st_ino}"


def require_person(what: str) -> None:
    if is_agent():
        raise RefusedError(f"{what} is for a person, and an agent is calling (CASEL_AGENT is set)")
