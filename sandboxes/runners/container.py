"""Run a command in a Docker container."""

import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

from docker.errors import APIError, DockerException, ImageNotFound
from docker.utils.socket import STDOUT, frames_iter

import docker
from casel.sandboxes.base import Command, Mount, Result
from casel.sandboxes.errors import CaselError, UsageError
from casel.sandboxes.files import is_within
from casel.sandboxes.folders import Folders
from casel.sandboxes.network.relay import relayed
from casel.sandboxes.runners.environment import OFFLINE, inherited, without_host_paths
from casel.sandboxes.runners.hints import explained
from casel.sandboxes.runners.mounts import policy_mounts, temporary_folders
from casel.sandboxes.runners.output import Deadline, Output, feed
from casel.sandboxes.runners.process import if_casel_dies

_REMOVE = "import docker, sys; docker.from_env().api.remove_container(sys.argv[1], force=True)"
_GIT_SETTINGS = (".gitconfig", ".config/git/config", ".config/git/ignore")


class Caps(NamedTuple):
    memory: str
    processes: int
    cpus: float


class Container:
    confined = True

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
        shown = [mount.target for mount in mounts]
        mounts = [*self._own_mounts(), *policy_mounts(command.policy), *mounts]
        argv, relay = list(command.argv), None
        with ExitStack() as stack:
            if command.policy.ports and not command.policy.network:
                relay = stack.enter_context(relayed(command.policy.ports, "python3"))
                argv, mounts = relay.prefix + argv, [*mounts, relay.mount]
            _make_mount_points(mounts)
            try:
                name = stack.enter_context(self._created(command, argv, mounts))
                result = self._attached(name, command)
            except APIError as error:
                raise CaselError(f"the container did not start: {error.explanation}") from None
        used_port = relay is not None and relay.used.is_set()
        result = result._replace(reached_out=used_port or command.may_reach_out)
        return explained(command, result, shown)

    def _own_mounts(self) -> list[Mount]:
        home = os.path.expanduser("~")
        settings = [path for name in _GIT_SETTINGS if os.path.isfile(path := f"{home}/{name}")]
        return [
            *temporary_folders(self._folders),
            Mount(self._folders.make("container-home"), home),
            *(Mount(os.path.realpath(path), path, "read") for path in settings),
        ]

    @contextmanager
    def _created(self, command: Command, argv: list[str], mounts: list[Mount]) -> Iterator[str]:
        image, name = self.platform, f"casel-{os.urandom(8).hex()}"
        env = {
            **without_host_paths(inherited(command)),
            **({} if command.policy.network else OFFLINE),
            "HOME": os.path.expanduser("~"),
            **command.env,
        }
        host_config = self._api.create_host_config(
            mounts=list({mount.target: _as_docker(mount) for mount in mounts}.values()),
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
                    entrypoint=argv,
                    working_dir=command.cwd,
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
        is_file = os.path.isfile(mount.source)
        os.makedirs(os.path.dirname(point) if is_file else point, exist_ok=True)
        if is_file:
            os.close(os.open(point, os.O_CREAT, 0o600))
