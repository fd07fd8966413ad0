"""Name what the sandbox withheld from a command, and the setting that gives it back.

A hint rests on a measurement wherever there is one, so it does not depend on the exit status or on
where the output went. A command that met no limit gets none.
"""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from itertools import islice

from casel.sandboxes.base import Command, Result
from casel.sandboxes.files import is_within, with_parents
from casel.sandboxes.runners import environment
from casel.sandboxes.runners.connections import Connections
from casel.sandboxes.runners.mentions import Mentions, words_in
from casel.sandboxes.runners.mounts import FileSystem
from casel.sandboxes.runners.policy_mounts import expanded
from casel.sandboxes.system import system

_MAX_OF_A_KIND = 3
_MAX_PATHS = 200
# Told that there is no network, these tools try no connection that could be counted.
_OFFLINE_ERRORS = ("enotcached", "network was disabled", "connectivity is disabled", "offline mode")
_LOGIN_ERRORS = ("401", "403", "e404", "unauthorized", "forbidden", "authenticat", "username for")
_READ_ONLY_ERRORS = ("ead-only file system", "EROFS", "could not write config")
_DENIED_ERRORS = ("permission denied", "eacces", "operation not permitted", "eperm")
_SIGNING_ERRORS = ("failed to sign", "failed to write commit object", "unable to sign the tag")
_STANDARD_DEVICES = (
    *("null", "zero", "full", "random", "urandom", "tty", "stdin", "stdout", "stderr", "fd"),
    *("pts", "ptmx", "shm", "core", "mqueue"),
)
# Their settings are shown already, or mean nothing to a script.
_NOT_SETTINGS = ("bash", "sh", "zsh", "git", "python", "node", "env")


def with_hints(
    command: Command,
    result: Result,
    files: FileSystem,
    env: Mapping[str, str],
    connections: Connections,
) -> Result:
    """`env` is what the command was given."""
    hints = _Hints(command, result, files)
    kinds = (
        hints.not_applied(),
        hints.network(connections),
        hints.signing(),
        hints.read_only_paths(),
        hints.hidden_by_the_user(),
        hints.hidden_paths(),
        hints.only_in_private_tmp(),
        hints.removed_secrets(),
        hints.withheld_variables(env),
        hints.privileges(),
    )
    notes = [note for kind in kinds for note in islice(kind, _MAX_OF_A_KIND)]
    if notes and result.exit_code:
        notes.append("or ask to run it outside the sandbox, with `casel exec --host`")
    return result.with_notes(*files.notes, *notes)


def with_unconfined_hints(command: Command, result: Result, env: Mapping[str, str]) -> Result:
    """A plain process has only variables withheld from it."""
    notes = [*islice(_Evidence(command, result).withheld_variables(env), _MAX_OF_A_KIND)]
    if command.policy.hide:
        notes.append("`hide` under [sandbox] has no effect, because the command was not confined")
    return result.with_notes(*notes)


class _Evidence:
    """What a command names, and what it reported as errors."""

    def __init__(self, command: Command, result: Result) -> None:
        self._command = command
        self._failed = result.exit_code != 0
        self._named = Mentions(command)
        # The output of a command that went well is data, unless its errors were sent there.
        self._errors = result.stderr[-8000:]
        if self._failed or any(join in self._named.text for join in ("2>&1", "|&")):
            self._errors += f"\n{result.stdout[-8000:]}"
        self._lower_errors = self._errors.lower()

    def _says(self, *phrases: str) -> bool:
        return any(phrase in self._lower_errors for phrase in phrases)

    def withheld_variables(self, env: Mapping[str, str]) -> Iterator[str]:
        for name in environment.withheld(env):
            if self._uses(name, env):
                what = f"the login in {name}" if name in env else name
                yield f'{what} is withheld; `env = ["{name}"]` under [sandbox] passes it'

    def _uses(self, name: str, env: Mapping[str, str]) -> bool:
        named = self._named
        if name in env and self._says(*_LOGIN_ERRORS):
            return True
        if len(name) < 3 or not any(name in t for t in (named.text, named.scripts, self._errors)):
            return False
        word = rf"(?<!\w){re.escape(name)}(?!\w)"
        if re.search(rf"{word}=", named.text) and f"${name}" not in named.text.replace("${", "$"):
            return False  # the command sets it
        # In the command itself it may be what `grep` looks for, so it must be read as a variable.
        read = rf"(?i:\$[{{(]?|env(iron)?(\.get|\.var|::var)?\W{{1,3}}|env \| grep \W?){word}"
        if re.search(read, named.text):
            return True
        if environment.is_harmless(name, os.environ[name], ""):
            return False  # a path of the host, for which an image may have its own
        return bool(re.search(word, f"{named.scripts}\n{self._errors}"))


class _Hints(_Evidence):
    def __init__(self, command: Command, result: Result, files: FileSystem) -> None:
        super().__init__(command, result)
        self._files = files
        self._table = files.table
        self._errors = files.table.with_real_home(self._errors)

    def _short(self, path: str) -> str:
        if path.startswith(f"{self._files.root}/"):
            return path.removeprefix(f"{self._files.root}/")
        if is_within(path, self._files.home):
            return "~" + path.removeprefix(self._files.home)
        return path

    def _setting(self, name: str, path: str) -> str:
        quoted = self._short(path).replace("\\", "\\\\").replace('"', '\\"')
        return f'`{name} = ["{quoted}"]` under [sandbox]'

    def not_applied(self) -> Iterator[str]:
        by_folder: dict[str, str] = {}
        for path in self._files.not_applied:
            by_folder.setdefault(self._tool_folder(path), path)
        for folder, path in by_folder.items():
            yield (
                f"{self._short(path)} was changed in the sandbox only, and that is not applied; "
                f"{self._setting('writable', folder)} makes such writes real"
            )

    def _tool_folder(self, path: str) -> str:
        """The entry of the home folder, or of a folder that all tools share, that holds `path`."""
        shared = [self._files.home + end for end in ("", "/.config", "/.local", "/.local/share")]
        return next(
            (above for above in with_parents(path) if os.path.dirname(above) in shared), path
        )

    def network(self, connections: Connections) -> Iterator[str]:
        policy = self._command.policy
        if policy.network or policy.services:
            return
        if connections.unroutable or self._says(*_OFFLINE_ERRORS):
            limit = "has no network but its HTTP proxy" if policy.proxy else "has no network"
            yield f"the sandbox {limit}; `network = true` under [sandbox] opens it"
        # A command that waits for its own server is refused at first, too.
        if connections.refused and (self._failed or not connections.accepted):
            yield from self._host_ports()

    def _host_ports(self) -> Iterator[str]:
        closed = system.listening_ports() - set(self._command.policy.ports)
        text = "\n".join((self._named.text, self._named.scripts, self._errors))
        named = sorted(closed & set(map(int, re.findall(r"\b\d{2,5}\b", text))))
        if closed or not self._table.over_host:
            ports = ", ".join(map(str, named)) or "PORT"
            yield (
                "a connection to localhost was refused, and the host's services are out of reach; "
                f"`ports = [{ports}]` under [sandbox] relays them"
            )

    def signing(self) -> Iterator[str]:
        settings = self._files.git.values
        signs = settings.get("commit.gpgsign", "no").lower() in ("", "true", "yes", "on", "1")
        was_silenced = (
            self._failed and "git commit" in self._named.text and not self._errors.strip()
        )
        if not self._says(*_SIGNING_ERRORS) and not (signs and was_silenced):
            return
        key = os.path.expanduser(settings.get("user.signingkey", ""))
        if settings.get("gpg.format") != "ssh":
            keys = os.environ.get("GNUPGHOME", "~/.gnupg")
            agent = f"/run/user/{os.getuid()}/gnupg"
            sockets = self._setting("sockets", agent if os.path.isdir(agent) else keys)
            remedy = f'`writable = ["{self._short(keys)}"]` with {sockets}'
        elif os.path.isfile(key) and not key.endswith(".pub"):
            remedy = self._setting("readable", key)
        elif not os.environ.get("SSH_AUTH_SOCK") and key.endswith(".pub"):
            remedy = self._setting("readable", key.removesuffix(".pub"))
        else:
            remedy = self._setting("sockets", "$SSH_AUTH_SOCK")
        yield f"git could not sign, because your signing key is hidden; {remedy} lets it"

    def read_only_paths(self) -> Iterator[str]:
        """The kernel counts no refused writes, so this one starts from the error's text."""
        lines = [
            line
            for line in self._errors.splitlines()
            if any(words in line for words in _READ_ONLY_ERRORS) or self._is_refused_write(line)
        ]
        if not lines:
            return
        paths = [p for line in lines for p in self._named.paths(line) if not self._is_hidden(p)]
        for path in filter(self._table.copies.__contains__, paths):
            yield f"{self._short(path)} cannot be changed from the sandbox; use `casel exec --host`"
            return
        for path in self._files.missing_writable:
            if any(is_within(other, path) for other in paths):
                yield f"{self._short(path)} is `writable` but does not exist; create it first"
                return
        outside = [path for path in paths if not self._table.in_view(path)]
        if outside or self._failed or "|" in self._named.text:
            folder = "PATH"
            if outside:
                folder = next(filter(os.path.isdir, with_parents(outside[-1])), outside[-1])
            yield f"only the workspace can be changed; {self._setting('writable', folder)} opens it"

    def _is_refused_write(self, line: str) -> bool:
        """Without mounts, the error is the one that a file's own mode would cause."""
        if self._table.can_mount or not any(words in line.lower() for words in _DENIED_ERRORS):
            return False
        for path in self._named.paths(line):
            there = next(filter(os.path.exists, with_parents(path)), "/")
            if not self._table.in_view(path) and os.access(there, os.W_OK):
                return self._table.shows(path) or not os.path.exists(path)
        return False

    def _is_hidden(self, path: str) -> bool:
        return any(is_within(path, hidden) for hidden in self._files.hidden)

    def hidden_by_the_user(self) -> Iterator[str]:
        if not self._files.hidden:
            return
        words = words_in("\n".join((self._named.text, self._named.scripts, self._errors)))
        names = {name for word in words for name in word.split("/")}
        for path in self._files.hidden:
            if os.path.basename(path) in names:
                shown = self._short(path)
                yield f"{shown} can be neither read nor changed: `hide` under [sandbox] lists it"

    def hidden_paths(self) -> Iterator[str]:
        """Those that it names, which exist on the host and not in the sandbox."""
        named = self._named
        paths = [*named.paths(named.text), *named.paths(named.scripts)]
        is_denied = not self._table.can_mount and self._says(*_DENIED_ERRORS)
        if is_denied or self._says("no such", "not found", "cannot", "can't", "enoent", "connect"):
            paths += named.paths(self._errors)
        if self._failed and self._says("unauthorized", "authentication failed"):
            paths.append(f"{self._files.home}/.netrc")
        if self._failed:
            for program in sorted(named.programs.difference(_NOT_SETTINGS)):
                names = (f".{program}", f".{program}rc", f".config/{program}")
                paths += [f"{self._files.home}/{name}" for name in names if program[:1].isalpha()]
        for path in islice(dict.fromkeys(paths), _MAX_PATHS):
            if setting := self._setting_that_shows(path):
                yield f"{self._short(path)} is hidden; {self._setting(setting, path)} shows it"

    def _setting_that_shows(self, path: str) -> str | None:
        table = self._table
        if self._is_hidden(path) or not os.path.exists(path):
            return None
        real, mode = os.path.realpath(path), os.stat(path).st_mode
        if table.in_view(path):
            # A view has no working copy of a socket.
            is_copy = table.view[0].access == "copy" or table.view[0].source != table.view[0].target
            is_listed = path in expanded(self._command.policy.sockets, self._files.root)
            if stat.S_ISSOCK(mode) and is_copy and not is_listed:
                return "sockets"
            return None
        if path.startswith("/dev/"):
            if path.split("/")[2] in _STANDARD_DEVICES or table.covering(path):
                return None
            return "devices"
        if stat.S_ISSOCK(mode) and self._files.is_behind_overlay(real):
            return "sockets"
        if table.shows(real) or table.shows(path) or path in table.copies or real in table.copies:
            return None
        if stat.S_ISSOCK(mode):
            return "sockets"
        if not table.over_host and not is_within(path, self._files.home):
            return None  # the image has system files of its own
        private = table.private_path(path)
        if private and os.path.lexists(private):
            return None
        if table.in_view(real) or is_within(real, self._files.state_home):
            return None
        return "readable"

    def only_in_private_tmp(self) -> Iterator[str]:
        """Runs, containers and earlier versions of casel have a /tmp of their own."""
        text = f"{self._named.text}\n{self._errors}"
        if not self._command.temporary or "/tmp/" not in text or not self._errors:
            return
        for path in dict.fromkeys(self._named.paths(text)):
            kept = self._files.private_tmp + path.removeprefix("/tmp")
            if path.startswith("/tmp/") and os.path.lexists(kept) and not os.path.lexists(path):
                yield (
                    f"{path} was written while /tmp was private, and lies at {kept}; "
                    "copy it from there with `casel exec --host`"
                )

    def removed_secrets(self) -> Iterator[str]:
        text = self._named.text
        for path, programs in self._files.without_secrets.items():
            is_used = bool(self._named.programs.intersection(programs.split()))
            lists_it = "config" in text and any(w in text for w in ("list", " -l", "token", "auth"))
            lists_it |= "remote -v" in text or "get-url" in text
            is_named = path in self._named.paths(text) or f" {self._short(path)}" in text
            if is_named or (is_used and (lists_it or self._says(*_LOGIN_ERRORS))):
                yield (
                    f"{self._short(path)} is shown without its passwords and tokens; "
                    f"{self._setting('readable', path)} shows it whole"
                )

    def privileges(self) -> Iterator[str]:
        is_denied = self._failed and self._says("permission denied", "eacces")
        if is_denied and os.getuid() == 0 and self._table.can_mount and not self._files.hidden:
            yield "root has no privileges in the sandbox, so a file's mode and owner bind it"
