"""Run a command under bubblewrap."""

import functools
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing

from casel.sandboxes.base import Command, Mount, Result
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import remove_tree
from casel.sandboxes.folders import Folders
from casel.sandboxes.network.gateway import Gateway
from casel.sandboxes.runners import process
from casel.sandboxes.runners.connections import Connections, Counters
from casel.sandboxes.runners.environment import inherited
from casel.sandboxes.runners.hints import with_hints
from casel.sandboxes.runners.mount_table import MountTable
from casel.sandboxes.runners.mounts import FileSystem, homes, private_folders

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
_BINDS = {
    "write": "--bind",
    "read": "--ro-bind",
    "copy": "--ro-bind",
    "device": "--dev-bind",
    "link": "--symlink",
}
_OWN_PROCESSES = ("--unshare-pid", "--proc", "/proc")
_OPEN_HOST = ("--dev-bind", "/", "/", *_OWN_PROCESSES)


class StartError(CaselError):
    """The sandbox could not be built, so the command did not run."""

    def __init__(self, cause: str) -> None:
        self.obstacle = f"the sandbox did not start ({cause})"
        super().__init__(f"{self.obstacle}; see `casel doctor`")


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


class Bubblewrap:
    confined = True
    platform = f"{sys.platform}-{os.uname().machine}"

    def __init__(self, folders: Folders, overlays: str) -> None:
        """`overlays` says who mounts them: "bwrap", "unshare", or "" for nobody."""
        self._folders = folders
        self._overlays = overlays

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        with ExitStack() as stack:
            gateway = stack.enter_context(closing(Gateway(command, self._folders)))
            if not gateway.is_isolated:
                gateway.listen_on_host()
            env = gateway.environment(_environment(command))
            layers, scratch = stack.enter_context(private_folders(self._folders))
            table = MountTable(scratch, mounts, over_host=True)
            files = FileSystem(self._folders, command, env, table)
            files.lay_over_host(layers, has_overlays=bool(self._overlays))
            with files.mounted() as mounts:
                result, connections = self._start(command, gateway, env, mounts, scratch)
            result = gateway.added_to(result._replace(reached_out=command.may_reach_out))
            return with_hints(command, result, files, env, connections)

    def _start(
        self,
        command: Command,
        gateway: Gateway,
        env: dict[str, str],
        mounts: list[Mount],
        scratch: str,
    ) -> tuple[Result, Connections]:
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
        wait, go = os.pipe()
        options += ["--json-status-fd", str(report), "--block-fd", str(wait)]
        # bubblewrap sets PWD to this, and a shell keeps the links in it.
        line = _command_line(options, command.env.get("PWD", command.cwd), command.argv)
        if premounted:
            line = ["unshare", "-Urm", "sh", "-c", _MOUNT_FIRST, "sh", *premounted, "--", *line]
        with open(status, "rb") as reports:
            with open(go, "wb"):  # the command starts when this is closed
                with open(report, "wb"), open(wait, "rb"):
                    child = process.start(line, "/", env, command, [report, wait])
                try:
                    first = _first_process(reports.readline())
                    counters = Counters(first)
                    if first and gateway.ports:
                        _open_ports(gateway, first)
                except BaseException:
                    os.killpg(child.pid, signal.SIGKILL)  # or it would run with nobody watching
                    child.communicate()
                    raise
            with closing(counters):
                # All processes inside die with the first one.
                result = process.finish(child, command, child.kill, confined=True)
                connections = counters.read()
            os.set_blocking(status, False)
            ran = b"exit-code" in (reports.read() or b"")
        if not ran and not result.timed_out:
            raise StartError(" ".join(result.stderr.split())[-400:])
        return result, connections

    def _options(self, mount: Mount, layer: str, premounted: list[str]) -> list[str]:
        source, target = mount.source, mount.target
        if mount.access != "copy" or os.path.isfile(source):
            return _bind_options(mount)
        if os.path.isdir(source) and not self._overlays:
            return _bind_options(mount)
        upper, work = os.path.join(layer, "upper"), os.path.join(layer, "work")
        if not os.path.isdir(work):
            os.makedirs(upper, exist_ok=True)
            os.mkdir(work)
        if not os.path.isdir(source):
            return ["--bind", upper, target]
        if self._overlays == "bwrap":
            return ["--overlay-src", source, "--overlay", upper, work, target]
        remove_tree(lower := os.path.join(layer, "lower"))
        os.symlink(source, lower)
        os.makedirs(merged := os.path.join(layer, "merged"), exist_ok=True)
        premounted.append(layer)
        return ["--bind", merged, target]


def _first_process(report: bytes) -> int | None:
    """None if bubblewrap ended before it made one."""
    return int(json.loads(report)["child-pid"]) if report.endswith(b"\n") else None


def _open_ports(gateway: Gateway, pid: int) -> None:
    from casel.sandboxes.network.namespace import listen_in

    try:
        gateway.serve(listen_in(pid, gateway.ports))
    except OSError as error:
        gateway.note(f"no host and no port could be opened to the sandbox: {error.strerror}")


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
        "TMPDIR": "/tmp",
        "UV_LINK_MODE": "copy",  # its cache is another file system here
        **command.env,
    }
