"""The one place that calls git: `Repository`, with one module for each group of operations.

Invariant: no call runs a hook, or runs unconfined a program that a sandboxed command could have
edited. None signs or uses the user's identity unless it says so.
"""

import os
import subprocess
from collections.abc import Mapping

from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.folders import common_folder as common_folder
from casel.sandboxes.git.folders import own_folder as own_folder
from casel.sandboxes.git.process import GitError as GitError
from casel.sandboxes.git.refs import head as head

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "tag.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_ENVIRONMENT = {
    "GIT_AUTHOR_NAME": "casel",
    "GIT_AUTHOR_EMAIL": "casel@localhost",
    "GIT_COMMITTER_NAME": "casel",
    "GIT_COMMITTER_EMAIL": "casel@localhost",
    "GIT_NO_REPLACE_OBJECTS": "1",  # `git replace` could swap the content behind any id
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}


def call(
    folder: str, *arguments: str, data: bytes = b"", env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run git free of inherited GIT_* variables, hooks and signing. Any status is returned."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        return subprocess.run(
            ["git", "-C", folder, *settings, *arguments],
            input=data,
            capture_output=True,
            env={**inherited, **_ENVIRONMENT, **(env or {})},
        )
    except FileNotFoundError:
        raise UsageError("git is not on PATH: install it") from None


def raw(
    folder: str, *arguments: str, data: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    """The output of a git command that must succeed."""
    done = call(folder, *arguments, data=data, env=env)
    if done.returncode:
        raise GitError(arguments[0], done.stderr)
    return done.stdout


def git(
    folder: str, *arguments: str, data: bytes = b"", env: Mapping[str, str] | None = None
) -> str:
    """The output as text, without its last line end."""
    return os.fsdecode(raw(folder, *arguments, data=data, env=env)).removesuffix("\n")


def records(
    folder: str, *arguments: str, data: bytes = b"", env: Mapping[str, str] | None = None
) -> list[str]:
    """The NUL-separated output of a command that was given `-z`."""
    return os.fsdecode(raw(folder, *arguments, data=data, env=env)).split("\0")[:-1]
