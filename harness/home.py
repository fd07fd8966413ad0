"""Where casel keeps its state, which workspace a folder belongs to, and who is calling."""

import os

from casel.sandboxes.errors import RefusedError, UsageError
from casel.sandboxes.files import is_within, path_key
from casel.sandboxes.folders import state_home as state_home


def state_folder(root: str) -> str:
    """The folder of one workspace's journal, runs and verdicts."""
    return os.path.join(state_home(), "workspaces", path_key(root))


def find_root(start: str | os.PathLike[str] = ".") -> str:
    """The nearest folder that has a journal or a repository; so undo outlives `rm -rf .git`."""
    try:
        folder = first = os.path.realpath(start)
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


def require_person(what: str) -> None:
    if is_agent():
        raise RefusedError(f"{what} is for a person, and an agent is calling (CASEL_AGENT is set)")
