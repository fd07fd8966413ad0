"""The files that git reads because of the user's settings."""

import marshal
import os
import zlib
from contextlib import suppress

from casel.sandboxes.base import SandboxPolicy
from casel.sandboxes.files import path_key, write_file
from casel.sandboxes.folders import Folders
from casel.sandboxes.git.folders import common_folder, own_folder
from casel.sandboxes.git.variables import settings_from_variables

_PATH_SETTINGS = (
    *("core.hookspath", "core.excludesfile", "core.attributesfile", "commit.template"),
    *("init.templatedir", "blame.ignorerevsfile", "mailmap.file", "diff.orderfile"),
    *("gpg.ssh.allowedsignersfile", "gpg.ssh.revocationfile", "http.sslcainfo", "http.sslcapath"),
)
# A file with none of these names no other file and does not sign, so git need not read it for us.
_WORTH_PARSING = (b"include", b"sign", b"~", b"$home", b" /", b"=/", b'"/', b"!/", b"../")
TOKEN_WORDS = (b"@", b"header", b"token", b"pass", b"secret", b"key")


def may_use_credentials(policy: SandboxPolicy) -> bool:
    """A command that gets git's stored passwords, such as `git fetch`, gets its tokens too."""
    return "~/.git-credentials" in policy.readable


class GitSettings:
    """Every include counts, whatever its condition: a command may enter another repository."""

    def __init__(self, folders: Folders) -> None:
        self.files: dict[str, bytes] = {}  # the settings files, apart from the repository's own
        self.paths: list[str] = []  # hooks, templates, scripts and the like
        self.values: dict[str, str] = {}  # the last value of each setting that was parsed
        self.may_have_tokens = False  # in the repository's own
        self._folders = folders
        config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self._read(os.environ.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"))
        if "GIT_CONFIG_GLOBAL" in os.environ:
            self._read(os.environ["GIT_CONFIG_GLOBAL"])
        else:
            self._read(f"{config_home}/git/config")
            self._read(os.path.expanduser("~/.gitconfig"))
        common = common_folder(folders.root)
        for path in (f"{common}/config", f"{own_folder(folders.root)}/config.worktree"):
            self._read(path)
            content = self.files.pop(path, b"").lower()
            self.may_have_tokens |= any(word in content for word in TOKEN_WORDS)
        for key, value in settings_from_variables():
            self._add(key.lower(), value, "/")
        self.paths.append(f"{common}/hooks")  # they may be links to hidden files

    def _read(self, path: str) -> None:
        if path in self.files or not os.path.isabs(path) or not os.path.isfile(path):
            return
        with suppress(PermissionError), open(path, "rb") as file:
            self.files[path] = content = file.read()
            if any(word in content.lower() for word in _WORTH_PARSING):
                for key, value in self._parsed(path, content):
                    self._add(key, value, os.path.dirname(path))

    def _add(self, key: str, value: str, folder: str) -> None:
        self.values[key] = value
        path = os.path.expanduser(value)
        if key.startswith(("include.", "includeif.")):
            self._read(os.path.normpath(os.path.join(folder, path)))
        elif key in _PATH_SETTINGS or (key == "user.signingkey" and value.endswith(".pub")):
            self.paths.append(os.path.join(self._folders.root, path))
        elif key.startswith(("alias.", "filter.", "diff.", "merge.", "core.", "hook.")):
            words = (word.strip("!\"';") for word in value.replace("$HOME", "~").split())
            programs = (os.path.expanduser(word) for word in words if word.startswith(("~", "/")))
            self.paths += [p for p in programs if os.path.isfile(p) and os.access(p, os.X_OK)]

    def _parsed(self, path: str, content: bytes) -> list[tuple[str, str]]:
        """Starting git would cost more than the rest of the sandbox, so its answer is stored."""
        cache = os.path.join(self._folders.make("git-settings"), path_key(path))
        version = (len(content), zlib.crc32(content), zlib.adler32(content))
        with suppress(FileNotFoundError, EOFError, ValueError), open(cache, "rb") as file:
            known, stored = marshal.loads(file.read())
            if known == version:
                return list(stored)
        settings = _ask_git(path)
        write_file(cache, marshal.dumps((version, settings)))
        return settings


def _ask_git(path: str) -> list[tuple[str, str]]:
    from casel.sandboxes.git.process import GitError
    from casel.sandboxes.git.repository import Repository
    from casel.sandboxes.runners.secrets import is_secret

    try:
        settings = Repository("/", hot_path=True).config.in_file(path)
    except GitError:
        return []  # the command's own git will say what is wrong with it
    return [(s.key, s.value) for s in settings if not is_secret(s.key, s.value) or _is_path(s.key)]


def _is_path(key: str) -> bool:
    return key in _PATH_SETTINGS or key.endswith((".path", ".signingkey"))
