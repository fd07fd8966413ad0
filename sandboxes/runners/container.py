"""Run a command in a Docker container."""

import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from docker.errors import APIError, DockerException, ImageNotFound
from docker.utils.socket import STDOUT, frames_iter

import docker
from casel.sandboxes import debug
from casel.sandboxes.base import Command, Mount, Result
from casel.sandboxes.errors import CaselError, UsageError
from casel.sandboxes.files import is_within
from casel.sandboxes.folders import Folders
from casel.sandboxes.hosts import ProxyPolicy
from casel.sandboxes.network.gateway import Gateway
from casel.sandboxes.network.handover import handover
from casel.sandboxes.network.variables import OFFLINE
from casel.sandboxes.protections import Protection
from casel.sandboxes.runners.connections import Connections, from_snmp
from casel.sandboxes.runners.environment import inherited, without_host_paths
from casel.sandboxes.runners.hints import with_hints
from casel.sandboxes.runners.mount_table import MountTable
from casel.sandboxes.runners.mounts import FileSystem, private_folders
from casel.sandboxes.runners.output import Deadline, Output, feed
from casel.sandboxes.runners.process import if_casel_dies

_NO_HANDOVER = (
    "`ports` and hosts in `network` need python3 in the image, and an engine on this kernel"
)
_REMOVE = "import docker, sys; docker.from_env().api.remove_container(sys.argv[1], force=True)"
_COUNTERS = "/.casel-connections"
# The engine may be in a virtual machine, so the network's counters are read from inside.
_THEN_COUNT = (
    f'exec 3>&2 2>/dev/null; ("$@" 2>&3 3>&-); s=$?; cat /proc/net/snmp >{_COUNTERS}; exit $s'
)


class Caps(NamedTuple):
    memory: str
    processes: int
    cpus: float


class Container:
    confined = True
    can_mount = True
    unenforced: frozenset[Protection] = frozenset()

    def __init__(self, folders: Folders, image: str, caps: Caps) -> None:
        self._folders = folders
        self._image = image
        self._caps = caps

    @cached_property
    def _api(self) -> docker.APIClient:
        try:
            return docker.from_env().api
        except DockerException:
            where = os.environ.get("DOCKER_HOST", "its default socket")
            raise UsageError(
                f"no Docker engine answers at {where}: start it, set DOCKER_HOST, "
                "or choose another backend"
            ) from None

    @cached_property
    def platform(self) -> str:
        try:
            return str(self._api.inspect_image(self._image)["Id"])
        except (ImageNotFound, APIError):
            raise UsageError(
                f"Docker has no image {self._image!r}: pull or build it first"
            ) from None

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        own = {
            **without_host_paths(command, inherited(command), self._folders.root),
            "HOME": os.path.expanduser("~"),
            **command.env,
        }
        env = own if command.policy.network else {**OFFLINE, **own}
        with ExitStack() as stack:
            gateway = stack.enter_context(closing(Gateway(command, self._folders)))
            _, scratch = stack.enter_context(private_folders(self._folders))
            table = MountTable(scratch, [*mounts, *_linked(command, mounts)], over_host=False)
            files = FileSystem(self._folders, command, env, table)
            files.lay_over_image()
            counters = Path(scratch, "connections")
            counters.touch()
            argv, relay, added = list(command.argv), None, [Mount(str(counters), _COUNTERS)]
            if gateway.ports:
                relay = stack.enter_context(handover(gateway, env, gateway.environment(own)))
                argv, added = relay.prefix + argv, [*added, relay.mount]
            with files.mounted() as mounts:
                mounts = [*(_with_stand_in(mount, scratch) for mount in mounts), *added]
                _make_mount_points(mounts)
                try:
                    with self._created(command, argv, env, mounts) as name:
                        result = self._attached(name, command)
                except APIError as error:
                    raise CaselError(f"the container did not start: {error.explanation}") from None
            has_settings = command.policy.ports or (command.policy.proxy or ProxyPolicy()).hosts
            if relay and has_settings and not relay.happened.is_set():
                gateway.note(_NO_HANDOVER)
            result = gateway.added_to(result._replace(reached_out=command.may_reach_out))
            connections = Connections()
            if not command.policy.network:
                connections = from_snmp(counters.read_bytes())
            return with_hints(command, result, files, env, connections)

    @contextmanager
    def _created(
        self, command: Command, argv: list[str], env: dict[str, str], mounts: list[Mount]
    ) -> Iterator[str]:
        image, name = self.platform, f"casel-{os.urandom(8).hex()}"
        debug.log("sandbox", "start %r in container %s of %s, with %r", argv, name, image, mounts)
        devices = [mount.source for mount in mounts if mount.access == "device"]
        binds = {mount.target: _as_docker(mount) for mount in mounts if mount.access != "device"}
        host_config = self._api.create_host_config(
            mounts=list(binds.values()),
            devices=devices,
            group_add=sorted({os.stat(device).st_gid for device in devices} & {*os.getgroups()}),
            network_mode="host" if command.policy.network else "none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            read_only=True,
            init=True,
            mem_limit=self._caps.memory,
            memswap_limit=self._caps.memory,
            pids_limit=self._caps.processes,
            nano_cpus=int(self._caps.cpus * 1e9),
            log_config=docker.types.LogConfig(type="none"),
        )
        with if_casel_dies(sys.executable, "-c", _REMOVE, name):
            try:
                self._api.create_container(
                    image,
                    name=name,
                    entrypoint=["sh", "-c", _THEN_COUNT, "sh", *argv],
                    working_dir=env.get("PWD", command.cwd),
                    user=f"{os.getuid()}:{os.getgid()}",
                    environment=env,
                    stdin_open=command.stdin is not None,
                    labels=["casel"],
                    host_config=host_config,
                    use_config_proxy=False,
                )
                yield name
            finally:
                with suppress(APIError):
                    self._api.remove_container(name, v=True, force=True)

    def _attached(self, name: str, command: Command) -> Result:
        wanted = {"stdin": int(bool(command.stdin)), "stdout": 1, "stderr": 1, "stream": 1}
        stream: Any = self._api.attach_socket(name, params=wanted)
        connection: socket.socket = getattr(stream, "_sock", stream)
        connection.settimeout(None)
        output = Output(command.listener)

        def kill() -> None:
            with suppress(APIError):  # it has just ended
                self._api.kill(name)

        try:
            self._api.start(name)
            feed(command, connection.sendall, lambda: connection.shutdown(socket.SHUT_WR))
            with Deadline(command.timeout, kill) as deadline:
                for kind, data in frames_iter(connection, tty=False):
                    output.add("stdout" if kind == STDOUT else "stderr", data)
                status = self._api.wait(name)["StatusCode"]
        finally:
            stream.close()
        result = output.result(status, timed_out=deadline.passed, confined=True)
        if status == 137 and self._api.inspect_container(name)["State"]["OOMKilled"]:
            note = f"it passed the cap of {self._caps.memory}; `memory` under [sandbox] raises it"
            return result._replace(notes=(note,))
        return result


def _linked(command: Command, view: Sequence[Mount]) -> list[Mount]:
    """The workspace again, at the path with links by which the caller reached it."""
    if "PWD" not in command.env or not view:
        return []
    below = command.cwd.removeprefix(view[0].target)
    if not command.env["PWD"].endswith(below):
        return [Mount(view[0].source + below, command.env["PWD"])]
    return [view[0]._replace(target=command.env["PWD"].removesuffix(below))]


def _with_stand_in(mount: Mount, scratch: str) -> Mount:
    """The command has no capabilities, so the mode of an empty stand-in binds it."""
    if mount.access not in ("deny", "lock"):
        return mount
    if os.path.isdir(mount.source):
        stand_in = Path(scratch, f"{mount.access}-folder")
        stand_in.mkdir(0o444 if mount.access == "lock" else 0o555, exist_ok=True)
    else:
        stand_in = Path(scratch, "deny-file")
        stand_in.touch(0)
    return Mount(str(stand_in), mount.target, "read")


def _as_docker(mount: Mount) -> docker.types.Mount:
    if mount.access != "hide":
        source = os.path.realpath(mount.source)
        return docker.types.Mount(mount.target, source, "bind", read_only=mount.access != "write")
    if os.path.isfile(mount.target):
        return docker.types.Mount(mount.target, os.devnull, "bind", read_only=True)
    return docker.types.Mount(mount.target, None, "tmpfs")


def _make_mount_points(mounts: list[Mount]) -> None:
    """The engine would make them, owned by root, in folders that the user must be able to clear."""
    for mount in mounts:
        over = [m for m in mounts if m.target != mount.target and is_within(mount.target, m.target)]
        parent = max(over, key=lambda m: len(m.target), default=None)
        if not parent or parent.access != "write" or parent.source == parent.target:
            continue
        point = parent.source + mount.target.removeprefix(parent.target)
        if os.path.lexists(point):
            continue
        is_file = os.path.exists(mount.source) and not os.path.isdir(mount.source)
        os.makedirs(os.path.dirname(point) if is_file else point, exist_ok=True)
        if is_file:
            os.close(os.open(point, os.O_CREAT, 0o600))
