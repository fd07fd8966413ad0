"""Settings that keep git from running, unconfined, what a sandboxed command could have edited.

A filter or merge driver may load anything from the checkout, so it runs where it can write
nothing and reach nothing. Where that cannot be done it fails, and git fails with it: without its
filter, a file would be stored in the wrong form.
"""

import functools
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence

from casel.sandboxes import bwrap, debug, seatbelt
from casel.sandboxes.base import Mount
from casel.sandboxes.credentials import CREDENTIALS
from casel.sandboxes.folders import state_home
from casel.sandboxes.git import scripts
from casel.sandboxes.git.settings import Setting
from casel.sandboxes.git.variables import is_in_any

TRUST = "casel.trustedCommand"
# These load no code from the current folder.
_SELF_CONTAINED = (
    *("git-lfs", "git-crypt", "cat", "true", "false", "tr", "expand", "unexpand"),
    *("iconv", "gzip", "dos2unix", "unix2dos", "jq", "sed"),
)
_CONVERTS = re.compile(r"(filter|lfs\.extension)\..*\.(clean|smudge|process)")
_PROGRAM_VARIABLES = ("GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_PROXY_COMMAND")
_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", *bwrap.OWN_PROCESSES)
_READ_ONLY = "casel.sandboxes.runners.landlock.read_only"
_OURS = '"$TMPDIR/ours"'  # a merge driver's result, inside its sandbox
_TEMPORARY = "/casel-temporary-folder"  # stands for `$t` until the command line is quoted


class Confinement:
    def __init__(
        self, settings: Sequence[Setting], folder: str, editable: Sequence[str], path: str
    ) -> None:
        """`path` is the PATH that git gets."""
        self._settings = settings
        self._folder = folder
        self._editable = editable
        self._path = path
        self._which = functools.cache(shutil.which)  # a filter names its program three times
        # A repository's own settings are within a command's reach, so they cannot grant trust.
        self._trusted = {
            setting.value
            for setting in settings
            if setting.key == TRUST.lower() and setting.scope in ("global", "system")
            if not is_in_any(setting.file, editable)
        }

    def overrides(self) -> Iterator[tuple[str, str]]:
        in_force = {setting.key: setting for setting in self._settings}
        for key, setting in in_force.items():
            if key.startswith("hook.") and key.endswith(".command"):
                yield key.removesuffix("command") + "enabled", "false"
            elif _CONVERTS.fullmatch(key) and not self._is_safe(setting.value):
                yield from self._filter(setting, in_force)
            elif re.fullmatch(r"merge\..*\.driver", key) and not self._is_safe(setting.value):
                yield key, self._merge_driver(setting.value)
            elif key.startswith("lfs.customtransfer.") and self.is_editable(setting):
                yield key, "false"
        yield from self._connections()

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """In place of those that name an editable program."""
        settings = (
            Setting("core.sshcommand", given.get(n, ""), "", "") for n in _PROGRAM_VARIABLES
        )
        return {
            name: _refusal(setting.value) if name == "GIT_SSH_COMMAND" else "false"
            for name, setting in zip(_PROGRAM_VARIABLES, settings, strict=True)
            if self.is_editable(setting)
        }

    def is_editable(self, setting: Setting) -> bool:
        """Whether it runs a file of a checkout, and the user has not vouched for it."""
        if setting.value in self._trusted:
            return False
        files = scripts.files_run_by(scripts.command_of(setting), self._folder)
        return any(is_in_any(file, self._editable) and os.path.exists(file) for file in files)

    def _connections(self) -> Iterator[tuple[str, str]]:
        """These need keys and the network, so they cannot be confined."""
        named = [s for s in self._settings if scripts.CONNECTS_OR_SIGNS.fullmatch(s.key)]
        if not (editable := list(filter(self.is_editable, named))):
            return
        for setting in named:
            if setting.key.startswith("credential."):
                # Helpers add up, and only an empty value takes the earlier ones away.
                if setting not in editable:
                    continue
                yield setting.key, ""
                others = (s for s in named if s.key.startswith("credential.") and s not in editable)
                yield from ((other.key, other.value) for other in others)
                yield setting.key, "!" + _refusal(setting.value)
            elif setting in editable:
                by_shell = setting.key.endswith("sshcommand")
                yield setting.key, _refusal(setting.value) if by_shell else "false"
                if setting.key.endswith(("pack", "gitproxy")):  # of these, git takes the first
                    yield "protocol.allow", "never"

    def _is_safe(self, command: str) -> bool:
        if not command or command in self._trusted:
            return True
        # Only one plain command: outside single quotes, nothing that a shell would act on.
        if not re.fullmatch(r"""(?:'[^']*'|"[^"$`\\]*"|[\w %/.,:=+@-])+""", command):
            return False
        program, *rest = shlex.split(command) or [""]
        name = os.path.basename(program)
        if name not in _SELF_CONTAINED:
            return False
        if name == "sed" and any(re.match(r"-\w*f|--f", word) for word in rest):
            return False
        if "/" in program:
            return not is_in_any(os.path.join(self._folder, program), self._editable)
        found = self._which(program)  # on the user's own PATH
        return not (found and is_in_any(os.path.abspath(found), self._editable))

    def _filter(self, setting: Setting, in_force: Mapping[str, Setting]) -> list[tuple[str, str]]:
        name, _, direction = setting.key.rpartition(".")
        if name.startswith("lfs."):  # git-lfs starts these with no shell
            return [(setting.key, "false")]
        if direction == "process":
            command = self._confined(shlex.quote(setting.value), setting.value, percent="%")
        else:
            command = self._confined(_with_names(setting.value, "f"), setting.value)
        required = in_force.get(f"{name}.required")
        if required and required.value.lower() in ("true", "yes", "on", "1"):
            return [(setting.key, command)]
        # git would go on after an optional filter's failure, which the sandbox may have caused.
        # Only one that is not installed is still passed over.
        found = [(f"{name}.required", "true")]
        if direction == "process":
            return [*found, (setting.key, command)]
        for other in ("clean", "smudge"):
            if not getattr(in_force.get(f"{name}.{other}"), "value", ""):
                found.append((f"{name}.{other}", "cat"))
        return [*found, (setting.key, f"{command}; s=$?; [ $s = 127 ] && exec cat; exit $s")]

    def _merge_driver(self, command: str) -> str:
        """It works on a copy of %A, and the result comes back on its standard output."""
        inner = re.sub("%.", lambda found: _OURS if found[0] == "%A" else found[0], command)
        script = f"cp %A {_OURS}; (\n{inner}\n) >&2; s=$?; cat {_OURS}; exit $s"
        confined = self._confined(_with_names(script, "PSXY"), command)
        return f"{confined} > %A.new; s=$?; mv %A.new %A; exit $s"

    def _confined(self, script: str, command: str, percent: str = "%%") -> str:
        """A command line for git's shell. `script` is one word of it; `percent` stands for %."""
        debug.log("git", "confining %s", command)
        refusal = _refusal(command).replace("%", percent)
        if sys.platform == "darwin":
            start, end = self._under_seatbelt(percent), ' rm -rf "$t";'
        elif program := bwrap.working_program(self._path):
            start, end = self._under_bubblewrap(program, command, percent), ""
        else:
            start, end = self._under_landlock(percent), ""
        return f"( {start} sh -c {script}; s=$?;{end} case $s in 0|127) exit $s;; esac; {refusal} )"

    def _under_seatbelt(self, percent: str) -> str:
        """With no /tmp of its own, it gets a new folder `$t`, whose path only the shell knows."""
        access = dict.fromkeys(_secrets(), "deny") | {_TEMPORARY: "write"}
        access |= dict.fromkeys(map(os.path.realpath, self._editable), "read")
        access[os.path.realpath(self._folder)] = "read"
        words = [*seatbelt.command_line(access, seatbelt.Reach()), "/usr/bin/env"]
        words += [f"TMPDIR={_TEMPORARY}", f"PATH={os.environ.get('PATH', '')}"]
        start = shlex.join(words).replace("%", percent).replace(_TEMPORARY, '"$t"')
        return f't=$(mktemp -d) && t=$(cd "$t" && pwd -P) || exit; {start}'

    def _under_landlock(self, percent: str) -> str:
        """That program fails where there is no Landlock either."""
        words = [sys.executable, "-EP", "-m", _READ_ONLY, "/run", *_secrets(), "--"]
        words += [*self._editable, "--", "env", f"PATH={os.environ.get('PATH', '')}"]
        return shlex.join(words).replace("%", percent)

    def _under_bubblewrap(self, program: str, command: str, percent: str) -> str:
        words = [program, *_ISOLATION, *bwrap.READ_ONLY_HOST, *self._mounts(command)]
        words += ["--setenv", "TMPDIR", "/tmp", "--setenv", "PATH", os.environ.get("PATH", "")]
        return shlex.join(words).replace("%", percent) + ' --ro-bind "$(pwd -P)" "$(pwd -P)"'

    def _mounts(self, command: str) -> Iterator[str]:
        """Hide credentials and casel's state. Show the checkouts, and programs under /tmp."""
        for path in ["/tmp", "/run", *_secrets()]:
            yield from bwrap.mount_options(Mount(path, path, "hide"))
        programs = [*os.get_exec_path(), *scripts.files_run_by(command, self._folder)]
        covered = [path for path in programs if path.startswith(("/tmp/", "/run/"))]
        yield from bwrap.readable_if_present([*covered, *self._editable])


def _secrets() -> list[str]:
    home = os.path.expanduser("~")
    named = (os.path.join(home, os.path.expandvars(name)) for name in CREDENTIALS.split())
    return list(filter(os.path.exists, map(os.path.realpath, [*named, state_home()])))


def _with_names(command: str, letters: str) -> str:
    """The command as one word for a shell, in which git's quoted file names stay quoted."""
    word = ""
    for piece in re.findall(r"(?s)%.|[^%]+|%", command):
        if piece[0] == "%" and piece[1:] and piece[1] in letters:
            word += f'"$(git rev-parse --sq-quote {piece} | cut -c2-)"'
        else:
            word += shlex.quote(piece)
    return word


def advice(command: str) -> str:
    return (
        f"casel does not run `{command}` outside a sandbox, as a command could have edited what it "
        f"runs. To allow it: git config --global --add {TRUST} {shlex.quote(command)}"
    )


def _refusal(command: str) -> str:
    return f"echo {shlex.quote(advice(command))} >&2; exit 1; :"
