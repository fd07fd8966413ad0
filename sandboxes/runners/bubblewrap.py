"""Run a command under bubblewrap."""

import functools
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from casel.sandboxes.base import Command, Mount, Result
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import remove_tree, slot
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners import process
from casel.sandboxes.runners.environment import OFFLINE, inherited
from casel.sandboxes.runners.mounts import homes, host_mounts

# bubblewrap has overlays from 0.11 on. For older ones they are mounted first, in a namespace of
# their own. Each layer's folder has a link `lower`, so no path needs escaping.
_MOUNT_FIRST = """
while [ "$1" != -- ]; do
  cd "$1" && mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr o merged ||
    exit
  shift
done
shift
exec "$@"
"""
_OWN_PROCESSES = ("--unshare-pid", "--proc", "/proc")
_OPEN_HOST = ("--dev-bind", "/", "/", *_OWN_PROCESSES)


class StartError(CaselError):
    """The sandbox could not be built, so the command did not run."""


def with_mounts(argv: Sequence[str], cwd: str, mounts: Sequence[Mount]) -> list[str] | None:
    """A command line that runs `argv` with the host open as usual, apart from `mounts`.

    It is for a program that needs the user's network, keys and files, such as an agent. Start it
    like any other command line; its children end with it. None if bubblewrap does not work here.

        mounts = [Mount(root, root, "read"), Mount(state, state, "hide"), Mount(clone, clone)]
        line = with_mounts(argv, clone, mounts) or argv

    `with_mounts(["true"], "/", []) is not None` tells whether it works; that is tried only once.
    """
    if not _starts():
        return None
    options = [option for mount in mounts for option in _bind_options(mount)]
    return _command_line([*_OPEN_HOST, *options], cwd, argv)


@functools.cache
def _starts() -> bool:
    try:
        line = _command_line(_OPEN_HOST, "/", ["true"])
        return subprocess.run(line, capture_output=True).returncode == 0
    except OSError:
        return False


def _command_line(options: Sequence[str], cwd: str, argv: Sequence[str]) -> list[str]:
    return ["bwrap", "--die-with-parent", *options, "--chdir", cwd, "--", *argv]


def _bind_options(mount: Mount) -> list[str]:
    """For a mount that needs no overlay."""
    if mount.access == "write":
        return ["--bind", mount.source, mount.target]
    if mount.access != "hide":
        return ["--ro-bind", mount.source, mount.target]
    if os.path.exists(mount.target) and not os.path.isdir(mount.target):
        return ["--dev-bind", os.devnull, mount.target]
    return ["--tmpfs", mount.target]


class Bubblewrap:
    confined = True
    platform = f"{sys.platform}-{os.uname().machine}"

    def __init__(self, folders: Folders, overlays: str) -> None:
        """`overlays` says who mounts them: "bwrap", "unshare", or "" for nobody."""
        self._folders = folders
        self._overlays = overlays

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        with ExitStack() as stack:
            # Two mounts cannot share a layer, so commands that overlap get layers of their own.
            layers = stack.enter_context(slot(os.path.join(self._folders.sandbox, "caches")))
            stack.callback(remove_tree, scratch := os.path.join(layers, "scratch"))
            remove_tree(scratch)
            shown = [mount.target for mount in mounts]
            mounts = [*host_mounts(self._folders, layers, command.policy, shown[:1]), *mounts]
            argv, relay = list(command.argv), None
            if command.policy.ports and not _has_network(command):
                from casel.sandboxes.network.relay import relayed

                python = os.path.realpath(sys.executable)
                relay = stack.enter_context(relayed(command.policy.ports, python))
                argv, mounts = relay.prefix + argv, [*mounts, relay.mount]
            result = self._start(command, argv, mounts, scratch)
        used_port = relay is not None and relay.used.is_set()
        result = result._replace(reached_out=used_port or command.may_reach_out)
        if result.exit_code:
            from casel.sandboxes.runners.hints import explained

            return explained(command, result, shown)
        return result

    def _start(
        self, command: Command, argv: list[str], mounts: list[Mount], scratch: str
    ) -> Result:
        options, premounted = _isolation(command), list[str]()
        for number, mount in enumerate(mounts):
            layer = mount.layer or os.path.join(scratch, str(number))
            options += self._options(mount, layer, premounted)
        hidden = {mount.target for mount in mounts if mount.access == "hide"}
        replaced = {mount.target for mount in mounts if mount.access != "hide"}
        for home in homes():
            if home in hidden - replaced:
                options += ["--remount-ro", home]
        status, report = os.pipe()
        line = _command_line([*options, "--json-status-fd", str(report)], command.cwd, argv)
        if premounted:
            line = ["unshare", "-Urm", "sh", "-c", _MOUNT_FIRST, "sh", *premounted, "--", *line]
        with open(status, "rb") as reports:
            with open(report, "wb"):
                child = process.start(line, "/", _environment(command), command, [report])
            # All processes inside die with the first one.
            result = process.finish(child, command, child.kill, confined=True)
            os.set_blocking(status, False)
            ran = b"exit-code" in (reports.read() or b"")
        if not ran and not result.timed_out:
            cause = " ".join(result.stderr.split())[-400:]
            raise StartError(f"the sandbox did not start ({cause}); see `casel doctor`")
        return result

    def _options(self, mount: Mount, layer: str, premounted: list[str]) -> list[str]:
        source, target = mount.source, mount.target
        if mount.access != "copy" or os.path.isfile(source):
            return _bind_options(mount)
        if os.path.isdir(source) and not self._overlays and not mount.layer:
            return _bind_options(mount)
        upper, work = os.path.join(layer, "upper"), os.path.join(layer, "work")
        if not os.path.isdir(work):
            os.makedirs(upper, exist_ok=True)
            os.mkdir(work)
        if not os.path.isdir(source):
            return ["--bind", upper, target]
        if not self._overlays:
            # A cache that cannot be overlaid starts empty, but keeps the programs in it.
            programs = os.path.join(source, "bin")
            return ["--bind", upper, target, "--ro-bind-try", programs, f"{target}/bin"]
        if self._overlays == "bwrap":
            return ["--overlay-src", source, "--overlay", upper, work, target]
        remove_tree(lower := os.path.join(layer, "lower"))
        os.symlink(source, lower)
        os.makedirs(merged := os.path.join(layer, "merged"), exist_ok=True)
        premounted.append(layer)
        return ["--bind", merged, target]


def _has_network(command: Command) -> bool:
    return command.policy.network or command.policy.services


def _isolation(command: Command) -> list[str]:
    # A reader of the host's processes must see them.
    processes = () if command.policy.services else _OWN_PROCESSES
    return [
        *("--unshare-user", "--unshare-ipc", "--unshare-uts"),
        *("--uid", str(os.getuid()), "--gid", str(os.getgid()), "--cap-drop", "ALL"),
        *([] if _has_network(command) else ["--unshare-net"]),
        *("--ro-bind", "/", "/", "--dev", "/dev", *processes),
    ]


def _environment(command: Command) -> dict[str, str]:
    return {
        **inherited(command),
        **({} if _has_network(command) else OFFLINE),
        "TMPDIR": "/tmp",
        "UV_LINK_MODE": "copy",  # its cache is another file system here
        **command.env,
    }
