"""Follow a workspace's hooks and settings to every file that git or an agent's host would use."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from casel.harness.effects import protected_names as names
from casel.harness.journal.paths import looks_built
from casel.sandboxes import git
from casel.sandboxes.files import is_within
from casel.sandboxes.git import scripts
from casel.sandboxes.git.repository import Repository
from casel.sandboxes.git.settings import Setting, source_files
from casel.sandboxes.names import folded

_HOOKS = (
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit"),
    *("prepare-commit-msg", "commit-msg", "post-commit", "pre-rebase", "post-checkout"),
    *("post-merge", "pre-push", "pre-receive", "update", "proc-receive", "post-receive"),
    *("post-update", "reference-transaction", "push-to-checkout", "pre-auto-gc", "post-rewrite"),
    *("sendemail-validate", "fsmonitor-watchman", "post-index-change", "p4-pre-submit"),
)
_COMMAND_KEYS = ("command", "bash", "apiKeyHelper", "notify")
_MOST_LINKS = 40  # as in the kernel
_MOST_BYTES = 200_000
_MOST_FOLDERS = 2000  # searched for nested repositories


class Search:
    def __init__(
        self,
        root: str,
        known_checkouts: Iterable[str],
        stamp: Callable[[str, bool], list[int] | None],
    ) -> None:
        """`stamp` is taken of each path before it is read."""
        self._take_stamp = stamp
        self._root = root
        self._editable = (root, git.common_folder(root))
        self._files: dict[str, str] = {}
        self._spelled: set[str] = set()  # the same files, in their own case
        self._folders: dict[str, str] = {}
        self._inodes: dict[str, str] = {}
        self._stamps: dict[tuple[str, bool], list[int] | None] = {}
        self._followed: set[tuple[str, str]] = set()
        candidates = {root, *known_checkouts, *_nested_checkouts(root)}
        self._checkouts = sorted(c for c in candidates if os.path.lexists(f"{c}/.git"))
        self._protect(f"{root}/casel.toml", names.RULES)
        self._stamp(f"{root}/.git")
        if root in self._checkouts:
            self._git(root)
        self._agents(root)
        self._of_root = list(self._files)
        for checkout in set(self._checkouts) - {root}:
            self._git(checkout)
            self._agents(checkout)

    @property
    def found(self) -> dict[str, Any]:
        """Paths are absolute, and as keys `folded`."""
        return {
            "checkouts": self._checkouts,
            "files": self._files,
            "spelled": sorted(self._spelled),
            "of_root": self._of_root,
            "folders": self._folders,
            "inodes": self._inodes,
            "stamps": [[*key, seen] for key, seen in self._stamps.items()],
        }

    def _git(self, checkout: str) -> None:
        self._stamp(f"{checkout}/.git")
        own, common = git.own_folder(checkout), git.common_folder(checkout)
        self._stamp(f"{common}/config")
        settings = _all_settings(checkout)
        for file in source_files(settings, own, common):
            self._protect(file, names.GIT_SETTINGS)
        for command in filter(None, map(scripts.command_of, settings)):
            self._command(command, checkout, names.GIT_PROGRAM)
        named = [os.path.expanduser(s.value) for s in settings if s.key == "core.hookspath"]
        for folder in [f"{common}/hooks", *names.HOOK_FOLDERS, *filter(None, named)]:
            for name in _HOOKS:
                hook = os.path.join(checkout, folder, name)
                self._script(hook, checkout, names.GIT_HOOK, names.HOOK_SCRIPT)

    def _agents(self, checkout: str) -> None:
        files = [f"{checkout}/{name}" for name in names.AGENT_FILES]
        for folder in names.AGENT_FOLDERS:
            files += self._files_under(f"{checkout}/{folder}")
        if checkout == self._root:
            claude = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
            codex = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
            files += [f"{claude}/settings.json", f"{codex}/config.toml", f"{codex}/hooks.json"]
            files += [f"{checkout}/.codex/config.toml", f"{checkout}/.codex/hooks.json"]
        for file in files:
            real = self._protect(file, names.AGENT_SETTINGS)
            if not file.endswith("/tasks.json"):  # a person starts those
                for command in _commands_in(_text(real), file):
                    self._command(command, checkout, names.AGENT_PROGRAM)

    def _files_under(self, folder: str) -> Iterator[str]:
        for parent, _, files in os.walk(self._protect(folder, names.AGENT_SETTINGS)):
            self._stamp(parent, whole=True)
            yield from (f"{parent}/{name}" for name in files)

    def _command(self, text: str, checkout: str, what: str, script: str = "") -> None:
        for file in scripts.files_run_by(text, checkout, script):
            self._script(file, checkout, what, what)

    def _script(self, file: str, checkout: str, what: str, what_it_runs: str) -> None:
        """Protect a program and, if it is a shell script, those that it starts in turn."""
        real = self._protect(file, what)
        is_ours = what == names.GIT_HOOK or is_within(real, self._root)
        if is_ours and (real, checkout) not in self._followed:
            self._followed.add((real, checkout))
            if _is_shell(text := _text(real), real):
                self._command(text, checkout, what_it_runs, script=file)

    def _protect(self, path: str, what: str) -> str:
        """Note each link and folder on the way to `path`, and the file itself. Returns that."""
        real, links, exists = "/", 0, True
        parts = [part for part in reversed(path.split("/")) if part not in ("", ".")]
        while parts and links < _MOST_LINKS:
            step = os.path.normpath(os.path.join(real, parts.pop()))
            seen = self._stamp(step) if exists else None
            exists = seen is not None
            if seen and stat.S_ISLNK(seen[0]):
                self._note(self._files, step, what)
                target, links = os.readlink(step), links + 1
                parts += [part for part in reversed(target.split("/")) if part not in ("", ".")]
                if target.startswith("/"):
                    real = "/"
            else:
                self._note(self._folders if parts else self._files, step, what)
                real = step
        if folded(real) in self._files:
            self._spelled.add(real)
        with suppress(OSError, ValueError):
            found = os.lstat(real)
            if stat.S_ISREG(found.st_mode) and found.st_nlink > 1:
                self._inodes[f"{found.st_dev}:{found.st_ino}"] = what
        return real

    def _note(self, table: dict[str, str], path: str, what: str) -> None:
        # Of git's settings, some keys may change. A file that is anything else too may not.
        is_new = table.get(folded(path), names.GIT_SETTINGS) == names.GIT_SETTINGS
        if is_new and any(is_within(path, folder) for folder in self._editable):
            table[folded(path)] = what

    def _stamp(self, path: str, whole: bool = False) -> list[int] | None:
        if (path, whole) not in self._stamps:
            self._stamps[path, whole] = self._take_stamp(path, whole)
        return self._stamps[path, whole]


def _all_settings(checkout: str) -> list[Setting]:
    """With those of includes whose condition does not hold yet, as for another branch."""
    config = Repository(checkout, hot_path=True).config
    try:
        settings = config.all()
    except git.GitError:  # then git runs nothing there either
        return []
    read = {os.path.realpath(setting.file) for setting in settings if setting.file}
    for setting in settings:
        if setting.included and (real := os.path.realpath(setting.included)) not in read:
            read.add(real)
            with suppress(git.GitError):
                if os.path.isfile(real):
                    settings += config.in_file(setting.included)
    return settings


def _nested_checkouts(root: str) -> Iterator[str]:
    """The nearest ones. One that lies deeper is searched once a file in it is edited."""
    folders = [root]
    for folder in (f for n, f in enumerate(folders) if n < _MOST_FOLDERS):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name == ".git":
                    yield folder
                elif entry.is_dir(follow_symlinks=False) and not looks_built(entry.name):
                    folders.append(entry.path)


def _text(file: str) -> str:
    with suppress(OSError, ValueError):
        if os.path.isfile(file):
            with open(file, "rb") as source:
                return source.read(_MOST_BYTES).decode("utf-8-sig", "surrogateescape")
    return ""


def _is_shell(text: str, file: str) -> bool:
    if text.startswith("#!"):
        return any(word.endswith("sh") for word in text.partition("\n")[0].split())
    return "\0" not in text and os.path.splitext(file)[1] in ("", ".sh", ".bash")


def _commands_in(text: str, file: str) -> Iterator[str]:
    """The command lines of the hooks and servers in an agent's settings."""
    import json
    import shlex
    import tomllib

    try:
        values = [tomllib.loads(text) if file.endswith(".toml") else json.loads(text)]
    except (ValueError, RecursionError):
        return
    for value in values:
        if isinstance(value, list):
            values += value
        elif isinstance(value, dict):
            values += value.values()
            arguments = value["args"] if isinstance(value.get("args"), list) else []
            for command in map(value.get, _COMMAND_KEYS):
                if isinstance(command, list):
                    yield shlex.join(map(str, command))
                elif isinstance(command, str):
                    yield f"{command} {shlex.join(map(str, arguments))}"
