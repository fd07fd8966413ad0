"""The one place that calls git."""

import os
import subprocess
from collections.abc import Mapping

from casel.sandboxes.errors import CaselError, UsageError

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


class GitError(CaselError):
    """git exited with a status that the caller did not expect."""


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
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise GitError(f"git {arguments[0]} failed: {cause}")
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


def own_folder(checkout: str) -> str:
    """Where the checkout's HEAD and index are. Reads files only, so it costs no process."""
    marker = os.path.join(checkout, ".git")
    return _pointer(marker, "gitdir: ") if os.path.isfile(marker) else marker


def common_folder(checkout: str) -> str:
    """Where the checkout's objects and refs are: outside it, for a linked worktree."""
    own = own_folder(checkout)
    marker = os.path.join(own, "commondir")
    return _pointer(marker, "") if os.path.isfile(marker) else own


def head(checkout: str) -> str:
    """The checkout's branch, as `refs/heads/NAME`, or its commit; empty without a repository."""
    try:
        with open(f"{own_folder(checkout)}/HEAD", "rb") as file:
            return os.fsdecode(file.read()).strip().removeprefix("ref: ")
    except OSError:
        return ""


def _pointer(file: str, prefix: str) -> str:
    with open(file, "rb") as source:
        target = os.fsdecode(source.read()).rstrip("\r\n").removeprefix(prefix)
    return os.path.realpath(os.path.join(os.path.dirname(file), target))
