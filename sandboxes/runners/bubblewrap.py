"""Run a command under bubblewrap."""

import json
import os
import signal
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from casel.sandboxes import bwrap
from casel.sandboxes.base import HOST_PLATFORM, Command, Mount, Result
from casel.sandboxes.errors import StartError
from casel.sandboxes.files import is_within, remove_tree
from casel.sandboxes.folders import Folders
from casel.sandboxes.network.gateway import Gateway
from casel.sandboxes.protections import Protection
from casel.sandboxes.runners import job_namespaces, process
from casel.sandboxes.runners.connections import Connections, Counters
from casel.sandboxes.runners.environment import inherited
from casel.sandboxes.runners.hints import with_hints
from casel.sandboxes.runners.job_namespaces import Member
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
# The other processes end with the first one. It gives them a moment, and reports any that stay.
_FIRST_PROCESS = """
exec {{stderr}}>&2 2>/dev/null
SHLVL=$((SHLVL - 1)) "$@" 2>&$stderr {{stderr}}>&- {report}>&-
status=$?
for _ in 1 2 3 4 5; do kill -0 -1 || exit $status; sleep 0.02; done
echo >&{report}
exit $status
"""
_OPEN_HOST = ("--dev-bind", "/", "/", *bwrap.OWN_PROCESSES)


def with_mounts(argv: Sequence[str], cwd: str, mounts: Sequence[Mount]) -> list[str] | None:
    """A command line that runs `argv` with the host open as usual, apart from `mounts`.

    It is for a program that needs the user's network, keys and files, such as an agent. Start it
    like any other command line; its children end with it. None if bubblewrap does not work here.

        mounts = [Mount(root, root, "read"), Mount(state, state, "hide"), Mount(clone, clone)]
        line = with_mounts(argv, clone, mounts) or argv

    `with_mounts(["true"], "/", []) is not None` tells whether it works; that is tried only once.
    """
    if not bwrap.working_program():
        return None
    options = [option for mount in mounts for option in bwrap.mount_options(mount)]
    return bwrap.command_line([*_OPEN_HOST, *options], cwd, argv)


class Bubblewrap:
    confined = True
    can_mount = True
    unenforced: frozenset[Protection] = frozenset({"resources"})
    platform = HOST_PLATFORM

    def __init__(self, folders: Folders, overlays: str) -> None:
        """`overlays` says who mounts them: "bwrap", "unshare", or "" for nobody."""
        self._folders = folders
        self._overlays = overlays

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        if not self._overlays:
            command = command._replace(temporary=())
        mounts = [mount for mount in mounts if not _is_needless(mount, command)]
        try:
            return self._run(command, mounts)
        except StartError as error:
            # It lists the host's mounts, and fails if one goes meanwhile, as a container's does.
            if "mount" not in str(error).lower():
                raise
            return self._run(command, mounts)

    def _run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        with ExitStack() as stack:
            gateway = stack.enter_context(closing(Gateway(command, self._folders)))
            if not gateway.is_isolated:
                gateway.listen_on_host()
            env = gateway.environment(_environment(command))
            layers, scratch = stack.enter_context(private_folders(self._folders))
            table = MountTable(scratch, mounts, over_host=True)
            files = FileSystem(self._folders, command, env, table)
            files.lay_over_host(layers, has_overlays=bool(self._overlays))
            member = None
            if command.joins_jobs:
                joining = job_namespaces.joined(self._folders, with_network=gateway.is_isolated)
                member = stack.enter_context(joining)
            if member:
                files.show_sockets_of(member.keeper)
            with files.mounted() as mounts:
                options, premounted = self._mount_options(mounts, scratch)
                launch = _launch(command, options, premounted, member)
                result, connections = _start(command, launch, gateway, env)
            result = gateway.added_to(result._replace(reached_out=command.may_reach_out))
            return with_hints(command, result, files, env, connections)

    def _mount_options(self, mounts: list[Mount], scratch: str) -> tuple[list[str], list[str]]:
        """And the layers that must be mounted before bubblewrap starts."""
        options: list[str] = []
        premounted: list[str] = []
        for number, mount in enumerate(mounts):
            layer = mount.layer or os.path.join(scratch, str(number))
            options += self._options(mount, layer, premounted)
        hidden = {mount.target for mount in mounts if mount.access == "hide"}
        replaced = {mount.target for mount in mounts if mount.access != "hide"}
        for home in homes():
            if home in hidden - replaced:
                options += ["--remount-ro", home]
        return options, premounted

    def _options(self, mount: Mount, layer: str, premounted: list[str]) -> list[str]:
        source, target = mount.source, mount.target
        if mount.access != "copy" or os.path.isfile(source):
            return bwrap.mount_options(mount)
        if os.path.isdir(source) and not self._overlays:
            return bwrap.mount_options(mount)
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


def _is_needless(mount: Mount, command: Command) -> bool:
    """The `.git` of a worktree in /tmp shows anyway, and a mount would forbid removing it."""
    is_marker = mount.access == "read" and mount.target.endswith("/.git")
    shown = (one.target for one in command.temporary if one.source == one.target)
    return is_marker and any(is_within(mount.target, folder) for folder in shown)


class _Launch(NamedTuple):
    prefix: list[str]  # the programs that prepare for bubblewrap
    options: list[str]
    member: Member | None


def _launch(
    command: Command, mount_options: list[str], premounted: list[str], member: Member | None
) -> _Launch:
    policy = command.policy
    options = ["--unshare-ipc", "--unshare-uts", *bwrap.READ_ONLY_HOST]
    if member:
        prefix, unshare = member.prefix, "-m"
        options += member.options
    else:
        prefix, unshare = [], "-Urm"
        options += ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
        if not policy.services:  # a reader of the host's processes must see them
            options += bwrap.OWN_PROCESSES
        if not (policy.network or policy.services):
            options.append("--unshare-net")
    if premounted:
        prefix = [*prefix, "unshare", unshare, "sh", "-c", _MOUNT_FIRST, "sh", *premounted, "--"]
    return _Launch(prefix, options + mount_options, member)


def _start(
    command: Command, launch: _Launch, gateway: Gateway, env: dict[str, str]
) -> tuple[Result, Connections]:
    status, report = os.pipe()
    wait, go = os.pipe()
    member = launch.member
    options = [*launch.options, "--json-status-fd", str(report), "--block-fd", str(wait)]
    argv, passed = command.argv, [report, wait, *(member.descriptors if member else ())]
    left, report_left = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    if command.may_leave_processes and not member and not command.policy.services:
        options.append("--as-pid-1")
        argv = ("bash", "-pc", _FIRST_PROCESS.format(report=report_left), "casel", *argv)
        passed.append(report_left)
    # bubblewrap sets PWD to this, and a shell keeps the links in it.
    line = bwrap.command_line(options, command.env.get("PWD", command.cwd), argv)
    with open(status, "rb") as reports, open(left, "rb") as left_reports:
        with open(go, "wb"):  # the command starts when this is closed
            with open(report, "wb"), open(wait, "rb"), open(report_left, "wb"):
                child = process.start([*launch.prefix, *line], "/", env, command, passed)
            try:
                first = _first_process(reports.readline())
                counters = Counters(first)
                if first and gateway.ports:
                    _open_ports(gateway, first)
            except BaseException:
                os.killpg(child.pid, signal.SIGKILL)  # or it would run with nobody watching
                child.communicate()
                raise

        def stop() -> None:
            child.kill()  # with process ids of its own, all inside die with the first one
            if member:
                member.kill()

        with closing(counters):
            pids = member.pids if member else list
            result = process.finish(child, command, stop, confined=True, pids=pids)
            connections = counters.read()
        os.set_blocking(status, False)
        ran = b"exit-code" in (reports.read() or b"")
        has_left_processes = bool(left_reports.read())
    if not ran and not result.timed_out and child.returncode >= 0:
        raise StartError(" ".join(result.stderr.split())[-400:])
    if has_left_processes:
        result = result.with_notes(process.LEFT_RUNNING)
    return result, connections


def _first_process(report: bytes) -> int | None:
    """None if bubblewrap ended before it made one."""
    return int(json.loads(report)["child-pid"]) if report.endswith(b"\n") else None


def _open_ports(gateway: Gateway, pid: int) -> None:
    from casel.sandboxes.network.namespace import listen_in

    try:
        gateway.serve(listen_in(pid, gateway.ports))
    except OSError as error:
        gateway.note(f"no host and no port could be opened to the sandbox: {error.strerror}")


def _environment(command: Command) -> dict[str, str]:
    chosen = os.environ.get("TMPDIR") or "/tmp"
    shown = (one.target for one in command.temporary if one.source == one.target)
    is_shown = any(is_within(os.path.realpath(chosen), folder) for folder in shown)
    is_top = any(chosen.rstrip("/") == mount.target for mount in command.temporary)
    return {
        **inherited(command),
        "TMPDIR": chosen if is_shown or is_top else "/tmp",
        "UV_LINK_MODE": "copy",  # its cache is another file system here
        **command.env,
    }
