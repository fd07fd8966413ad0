"""Start one git command: with no hook, no signing, and no editable program unconfined."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from casel.sandboxes import debug
from casel.sandboxes.errors import CaselError, UsageError
from casel.sandboxes.files import Stamp, stamp_of_settings
from casel.sandboxes.git import folders
from casel.sandboxes.git.settings import LIST, Setting, settings_in, source_files
from casel.sandboxes.git.variables import callers_settings, editable_folders, for_git, for_settings

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "tag.gpgSign=false",
    "log.showSignature=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
# These only read refs, objects and lists of names, so no filter or driver can start.
_START_NO_PROGRAM = frozenset(
    (
        *("rev-parse", "rev-list", "cat-file", "ls-tree", "ls-files", "diff-tree", "merge-base"),
        *("for-each-ref", "show-ref", "symbolic-ref", "check-ignore", "log", "config"),
    )
)
_FOREIGN = "it belongs to another user. Add it to `safe.directory` in your git settings"
_MISSING = "git is not on PATH: install it"
_CONFIG_VARIABLES = (
    *("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
)
_FILTER_ECHOES = ("error: external filter '( ", "error: cannot feed the input to external")
_MOST_KNOWN = 64
_known_settings: dict[str, tuple[dict[str, Stamp | None], list[Setting]]] = {}


class GitError(CaselError):
    """git exited with a status that the caller did not expect."""

    def __init__(self, command: str, stderr: bytes) -> None:
        lines = stderr.decode(errors="replace").strip().split("\n")
        # git repeats a failed filter's command, which for a confined one is long and says nothing.
        self.cause = "\n".join(line for line in lines if not line.startswith(_FILTER_ECHOES))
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
    as_user: bool = False  # with the user's identity, and the variables that reach a remote
    lock: int | None = None  # a descriptor that git holds until it ends, even if casel is killed

    def using(self, *settings: str, **variables: str) -> "Git":
        return self._replace(
            variables={**self.variables, **variables}, settings=self.settings + settings
        )

    def run(self, *arguments: str, data: bytes = b"") -> Finished:
        """Any status is returned."""
        editable = self.editable_folders()
        variables = {**for_git(editable, as_user=self.as_user), **self.variables}
        settings = callers_settings(as_user=self.as_user)
        if self.hot_path:
            variables["GIT_NO_LAZY_FETCH"] = "1"
        # Off the hot path, any command may fetch a missing object, and so start ssh or a helper.
        may_start_programs = arguments[0] not in _START_NO_PROGRAM or not self.hot_path
        if may_start_programs and arguments[0] != "config":
            from casel.sandboxes.git.confinement import Confinement

            try:
                in_force = self.user_settings()
            except GitError as error:  # the command itself would fail in the same way
                return Finished(128, b"", error.cause.encode())
            confinement = Confinement(in_force, self.folder, editable, variables["PATH"])
            settings += confinement.overrides()
            variables |= confinement.variables(variables)
        variables |= for_settings(settings)
        flags = [word for setting in _SETTINGS + self.settings for word in ("-c", setting)]
        with debug.timed("git", "git %s in %s", debug.Words(arguments), self.folder):
            return self._finish(["git", "-C", self.folder, *flags, *arguments], variables, data)

    def _finish(self, argv: list[str], variables: dict[str, str], data: bytes) -> Finished:
        # With a lock, git is out of Ctrl-C's reach: stopped half way, it leaves its own locks.
        shielded = self.lock is not None
        options = {"pass_fds": [self.lock], "start_new_session": True} if shielded else {}
        start = _by_subprocess if self.hot_path else _by_gitpython
        with start(argv, variables, options) as process:
            try:
                stdout, stderr = process.communicate(data)
            except BaseException:
                if not shielded:
                    process.terminate()  # which lets git remove its lock files
                process.wait()
                raise
        if process.returncode == 127 and b"env: " in stderr[:20]:
            raise UsageError(_MISSING)
        # A command can still be tried there, as in a folder with no repository.
        if process.returncode == 128 and b"safe.directory" in stderr and not self.hot_path:
            raise UsageError(f"git refuses {self.folder}: {_FOREIGN}")
        return Finished(process.returncode, stdout, stderr)

    def editable_folders(self) -> list[str]:
        own = self.variables.get("GIT_DIR") or folders.own_folder(self.folder)
        return editable_folders(self.folder, own)

    def user_settings(self) -> list[Setting]:
        """In git's order, without casel's own. Cached until one of their files changes."""
        own = self.variables.get("GIT_DIR") or folders.own_folder(self.folder)
        variables = [os.environ.get(name) for name in _CONFIG_VARIABLES]
        key = repr((self.folder, own, variables, callers_settings(as_user=self.as_user)))
        if (known := _known_settings.get(key)) and known[0] == _stamps(known[0]):
            return known[1]
        finished = self.run(*LIST)
        if finished.status:
            raise GitError("config", finished.stderr)
        listed = settings_in(os.fsdecode(finished.stdout).split("\0")[:-1], self.folder)
        found = listed[: len(listed) - len(_SETTINGS + self.settings)]
        # HEAD decides `includeIf "onbranch:..."`; a bare repository is its own folder.
        files = source_files(found, own, folders.common_folder_of(own))
        files |= {f"{own}/HEAD", f"{own}/reftable/tables.list", f"{self.folder}/config"}
        if len(_known_settings) > _MOST_KNOWN:
            _known_settings.clear()
        # Below a checkout's top, git names the repository's file from another folder.
        if all(os.path.exists(setting.file) for setting in found if setting.file):
            _known_settings[key] = (_stamps(files), found)
        return found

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
        if finished.status:
            return ""
        return os.fsdecode(finished.stdout).removesuffix("\n")


def terminated(words: Sequence[str], end: str) -> bytes:
    """Input for `--stdin`."""
    return os.fsencode("".join(word + end for word in words))


def _stamps(files: Iterable[str]) -> dict[str, Stamp | None]:
    return {file: stamp_of_settings(file) for file in files}


@contextmanager
def _by_gitpython(
    argv: list[str], variables: dict[str, str], options: dict[str, Any]
) -> Iterator["subprocess.Popen[bytes]"]:
    if "git" not in sys.modules:
        _import_gitpython(variables["PATH"])
    import git

    # GitPython can add variables, but cannot take any away.
    if unwanted := [n for n in os.environ if n.startswith("GIT_") and n not in variables]:
        argv = ["/usr/bin/env", *(f"-u{name}" for name in unwanted), *argv]
    try:
        started = git.Git("/").execute(
            argv, subprocess.PIPE, as_process=True, env=variables, **options
        )
    except git.GitCommandNotFound:
        raise UsageError(_MISSING) from None
    with started.proc as process:
        yield process


def _import_gitpython(path: str) -> None:
    """As it is imported, it runs the first `git` on PATH, which must not be a checkout's."""
    usual, os.environ["PATH"] = os.environ.get("PATH", os.defpath), path
    try:
        __import__("git")
    except ImportError:
        raise UsageError(_MISSING) from None
    finally:
        os.environ["PATH"] = usual


def _by_subprocess(
    argv: list[str], variables: dict[str, str], options: dict[str, Any]
) -> "subprocess.Popen[bytes]":
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    try:
        return subprocess.Popen(argv, env=inherited | variables, **pipes, **options)
    except FileNotFoundError:
        raise UsageError(_MISSING) from None
