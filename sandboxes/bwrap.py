"""The parts of a bubblewrap command line, shared by all code that starts one."""

import functools
import os
import subprocess
from collections.abc import Iterable, Sequence

from casel.sandboxes.base import Mount

READ_ONLY_HOST = ("--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev")
OWN_PROCESSES = ("--unshare-pid", "--proc", "/proc")
_BINDS = {
    "write": "--bind",
    "read": "--ro-bind",
    "copy": "--ro-bind",
    "device": "--dev-bind",
    "link": "--symlink",
}


def working_program(path: str | None = None) -> str | None:
    """bubblewrap, if it is on this PATH and may make namespaces. Each one is tried only once."""
    import shutil

    program = shutil.which("bwrap", path=path)
    return program if program and _starts(program) else None


@functools.cache
def _starts(program: str) -> bool:
    line = [program, "--dev-bind", "/", "/", *OWN_PROCESSES, "true"]
    try:
        return subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    except OSError:
        return False


def command_line(options: Sequence[str], cwd: str, argv: Sequence[str]) -> list[str]:
    return ["bwrap", "--die-with-parent", *options, "--chdir", cwd, "--", *argv]


def mount_options(mount: Mount) -> list[str]:
    """For a mount that needs no overlay."""
    source, target, access = mount.source, mount.target, mount.access
    if access in _BINDS:
        return [_BINDS[access], source, target]
    if os.path.exists(source) and not os.path.isdir(source):
        # Without --dev-bind, a device cannot be opened.
        return ["--dev-bind" if access == "hide" else "--ro-bind", os.devnull, target]
    if access == "hide":
        return ["--tmpfs", target]
    mode = "0444" if access == "lock" else "0555"
    return ["--perms", mode, "--tmpfs", target, "--remount-ro", target]


def readable_if_present(paths: Iterable[str]) -> list[str]:
    return [option for path in paths for option in ("--ro-bind-try", path, path)]
