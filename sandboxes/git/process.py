"""Start one git command, free of the caller's GIT_* variables, hooks and signing."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from casel.sandboxes import debug
from casel.sandboxes.errors import CaselError, UsageError
from casel.sandboxes.git.variables import safe_directories

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "tag.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_VARIABLES = {
    "GIT_AUTHOR_NAME": "casel",
    "GIT_AUTHOR_EMAIL": "casel@localhost",
    "GIT_COMMITTER_NAME": "casel",
    "GIT_COMMITTER_EMAIL": "casel@localhost",
    "GIT_NO_REPLACE_OBJECTS": "1",  # `git replace` could swap the content behind any id
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_FOREIGN = "it belongs to another user. Add it to `safe.directory` in your git settings"
_MISSING = "git is not on PATH: install it"


class GitError(CaselError):
    """git exited with a status that the caller did not expect."""

    def __init__(self, command: str, stderr: bytes) -> None:
        self.cause = stderr.decode(errors="replace").strip()
        super().__init__(f"git {command} failed: {' '.join(self.cause.split())}")

    @property
    def first_line(self) -> str:
        return self.cause.partition("\n")[0].removeprefix("error: ")


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes


class Git(NamedTuple):
    """How to start git in one folder. Only the modules beside this one use it."""

    folder: str
    variables: Mapping[str, str] = {}
    settings: tuple[str, ...] = ()  # as for `git -c`
    hot_path: bool = False  # importing GitPython would double the time of `casel exec`

    def using(self, *settings: str, **variables: str) -> "Git":
        return self._replace(
            variables={**self.variables, **variables}, settings=self.settings + settings
        )

    def run(self, *arguments: str, data: bytes = b"") -> Finished:
        """Any status is returned."""
        variables = {**_VARIABLES, **self.variables}
        settings = _SETTINGS + safe_directories() + self.settings
        flags = [word for setting in settings for word in ("-c", setting)]
        argv = ["git", "-C", self.folder, *flags, *arguments]
        # GitPython can add variables, but cannot take any away.
        if unwanted := [n for n in os.environ if n.startswith("GIT_") and n not in variables]:
            argv = ["/usr/bin/env", *(f"-u{name}" for name in unwanted), *argv]
        with debug.timed("git", "%s in %s", arguments, self.folder):
            start = _by_subprocess if self.hot_path else _by_gitpython
            finished = start(argv, variables, data)
        if finished.status == 127 and unwanted:
            raise UsageError(_MISSING)
        # A command can still be tried there, as in a folder with no repository.
        if finished.status == 128 and b"safe.directory" in finished.stderr and not self.hot_path:
            raise UsageError(f"git refuses {self.folder}: {_FOREIGN}")
        return finished

    def output(self, *arguments: str, data: bytes = b"") -> bytes:
        """Raises GitError unless the command succeeds."""
        finished = self.run(*arguments, data=data)
        if finished.status:
            raise GitError(arguments[0], finished.stderr)
        return finished.stdout

    def text(self, *arguments: str, data: bytes = b"") -> str:
        return os.fsdecode(self.output(*arguments, data=data)).removesuffix("\n")

    def records(self, *arguments: str, data: bytes = b"") -> list[str]:
        """The NUL-separated output of a command that was given `-z`."""
        return os.fsdecode(self.output(*arguments, data=data)).split("\0")[:-1]

    def text_or_empty(self, *arguments: str) -> str:
        """For a command whose failure means that there is no such thing."""
        finished = self.run(*arguments)
        return "" if finished.status else os.fsdecode(finished.stdout).removesuffix("\n")


def terminated(words: Sequence[str], end: str) -> bytes:
    """Input for `--stdin`."""
    return os.fsencode("".join(word + end for word in words))


def _by_gitpython(argv: list[str], variables: dict[str, str], data: bytes) -> Finished:
    try:
        import git
    except ImportError:  # GitPython looks for git as it is imported
        raise UsageError(_MISSING) from None

    started = git.Git("/").execute(argv, subprocess.PIPE, as_process=True, env=variables)
    stdout, stderr = started.communicate(data)
    return Finished(started.returncode, stdout, stderr)


def _by_subprocess(argv: list[str], variables: dict[str, str], data: bytes) -> Finished:
    try:
        done = subprocess.run(argv, input=data, capture_output=True, env=os.environ | variables)
    except FileNotFoundError:
        raise UsageError(_MISSING) from None
    return Finished(done.returncode, done.stdout, done.stderr)
