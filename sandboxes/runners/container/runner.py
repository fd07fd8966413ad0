"""Translate a command and its policy into a container, and run it there."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from pathlib import Path

from docker.errors import APIError

from casel.sandboxes.base import Command, Mount, Result
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within, path_key
from casel.sandboxes.folders import Folders
from casel.sandboxes.hosts import ProxyPolicy
from casel.sandboxes.network.gateway import Gateway
from casel.sandboxes.network.variables import OFFLINE
from casel.sandboxes.protections import Protection
from casel.sandboxes.runners.connections import Connections
from casel.sandboxes.runners.container import certificates
from casel.sandboxes.runners.container.engine import (
    Address,
    Engine,
    NotSharedError,
    current_address,
)
from casel.sandboxes.runners.container.execution import Execution
from casel.sandboxes.runners.container.instance import Instance, instance_for, keeper
from casel.sandboxes.runners.container.job import KILLED, ContainerJob
from casel.sandboxes.runners.container.network import NO_RELAY, Network
from casel.sandboxes.runners.container.specification import Caps, Specification, prepared
from casel.sandboxes.runners.environment import inherited, without_host_paths
from casel.sandboxes.runners.hints import with_hints
from casel.sandboxes.runners.mount_table import MountTable
from casel.sandboxes.runners.mounts import FileSystem, private_folders
from casel.sandboxes.runners.output import Deadline, Output
from casel.sandboxes.runners.process import LEFT_RUNNING

_NO_TMP = "the engine cannot mount your /tmp, so the command had a private one"
_CUT_OFF = "it was cut off: the Docker engine restarted, or its container or outer shell was killed"


class Container:
    confined = True
    can_mount = True

    def __init__(self, folders: Folders, image: str, caps: Caps) -> None:
        self._folders = folders
        self._image = image
        self._caps = caps
        self._address = current_address()

    @property
    def _engine(self) -> Engine:
        return _engine(self._address, os.getpid())

    @property
    def unenforced(self) -> frozenset[Protection]:
        with self._engine.errors("the engine could not be asked"):
            return frozenset({"resources"} if self._caps.lacking(self._engine) else ())

    @property
    def platform(self) -> str:
        """It is asked each time, since a tag may move to another image."""
        with self._engine.errors("the image could not be found"):
            try:
                return str(self._engine.api.inspect_image(self._image)["Id"])
            except APIError:
                raise UsageError(
                    f"Docker has no image {self._image!r}: pull or build it first"
                ) from None

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        """In place it wants the real /tmp, which some virtual machines do not share."""
        real = [mount.source for mount in command.temporary if mount.source == mount.target]
        unshared = Path(self._folders.views, f"no-tmp-{path_key(self._address.url)}")
        if not (real and unshared.exists()):
            try:
                return self._run(command, mounts)
            except NotSharedError as error:
                if not set(real) & set(re.split(r"[\s:;]+", str(error))):
                    raise
                unshared.touch()
        result = self._run(command._replace(temporary=()), mounts)
        is_named = "/tmp" in command.argv[-1]
        return result.with_notes(_NO_TMP) if is_named else result

    def _run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        own, offline = self._environment(command), {} if command.policy.network else OFFLINE
        with ExitStack() as stack:
            gateway = stack.enter_context(closing(Gateway(command, self._folders)))
            if not gateway.is_isolated:
                gateway.listen_on_host()
            _, scratch = stack.enter_context(private_folders(self._folders))
            table = MountTable(scratch, [*mounts, *_linked(command, mounts)], over_host=False)
            files = FileSystem(self._folders, command, own, table)
            files.lay_over_image()
            table.add(certificates.mount(self._folders))
            with (
                files.mounted() as all_mounts,
                self._instance(command, all_mounts, scratch, mounts) as instance,
                _network(instance, command, gateway) as network,
            ):
                env = gateway.environment(own) if network else {**offline, **own}
                result, connections = self._execute(instance, command, env, network)
            result = gateway.added_to(result._replace(reached_out=command.may_reach_out))
            return with_hints(command, result, files, env, connections)

    def _environment(self, command: Command) -> dict[str, str]:
        env = without_host_paths(command, inherited(command), self._folders.root)
        env |= certificates.for_container(self._folders, env)
        chosen = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
        env["TMPDIR"] = "/tmp"
        for mount in command.temporary:
            is_real = mount.source == mount.target
            if chosen == mount.target or (is_real and is_within(chosen, mount.target)):
                env["TMPDIR"] = chosen
        return {**env, "HOME": os.path.expanduser("~"), **command.env}

    @contextmanager
    def _instance(
        self, command: Command, mounts: Sequence[Mount], scratch: str, view: Sequence[Mount]
    ) -> Iterator[Instance]:
        folders, engine, network = self._folders, self._engine, command.policy.network
        shown = prepared(mounts, scratch)
        wanted = Specification(self.platform, self._caps, shown, scratch, network)
        # No later command has the mounts of a job, or those of a check of the gate.
        place, purpose = view[0].source if view else "", ""
        if not command.supervisor and (place == folders.root or is_within(place, folders.views)):
            purpose = f"{path_key(place)} {network} {command.joins_jobs}"
        with ExitStack() as stack:
            if command.joins_jobs:
                name = stack.enter_context(keeper(folders, engine, wanted.image))
                wanted = wanted._replace(keeper=name)
            yield stack.enter_context(instance_for(folders, engine, wanted, purpose))

    def _execute(
        self, instance: Instance, command: Command, env: dict[str, str], network: Network | None
    ) -> tuple[Result, Connections]:
        output = Output(command.listener)

        def stop() -> None:
            execution.interrupt()
            execution.kill()  # a slow reader of its output may be holding this process up

        with (
            closing(Execution(instance, command, env)) as execution,
            Deadline(command.timeout, stop) as deadline,
        ):
            if command.supervisor:
                with closing(ContainerJob(execution, network, output.add)) as job:
                    command.supervisor(job)
                    was_cut_off = not job.has_processes() and not execution.has_finished
            else:
                execution.follow(output.add)
                was_cut_off = not execution.has_finished and not deadline.passed
        if was_cut_off:
            execution.require_start()
        if not execution.has_finished and command.joins_jobs:
            execution.kill()  # an engine without control groups cannot tell which are its own
        is_clean = execution.has_finished and not execution.has_left_processes
        instance.is_reusable = is_clean and not deadline.passed
        notes = list(instance.notes)
        if execution.has_left_processes:
            notes.append(LEFT_RUNNING)
        if was_cut_off:
            notes.append(_CUT_OFF)
        if execution.ran_out_of_memory():
            cap = self._caps.memory
            notes.append(f"it passed the cap of {cap}; `memory` under [sandbox] raises it")
        status = KILLED if execution.status is None else execution.status
        result = output.result(status, timed_out=deadline.passed, confined=True)
        return result._replace(notes=tuple(notes)), execution.connections()


@lru_cache(4)
def _engine(address: Address, pid: int) -> Engine:
    """A fork must not share its parent's connections, and a job's supervisor gets a pickle."""
    return Engine(address)


@contextmanager
def _network(instance: Instance, command: Command, gateway: Gateway) -> Iterator[Network | None]:
    """None if the command needs no relay, or if the image has no Python to run one."""
    is_job, policy = bool(command.supervisor), command.policy
    with ExitStack() as stack:
        network = None
        if (gateway.relayed_ports or is_job) and not instance.facts.lacks_relay:
            network = Network(stack.enter_context(instance.relay_stream()), gateway, is_job=is_job)
            instance.facts = instance.facts._replace(lacks_relay=not network.works)
        has_settings = policy.ports or (policy.proxy or ProxyPolicy()).hosts
        if instance.facts.lacks_relay and (has_settings or is_job):
            gateway.note(NO_RELAY)
        yield network if network and network.works else None
        if network and not network.finish():
            instance.is_reusable = False


def _linked(command: Command, view: Sequence[Mount]) -> list[Mount]:
    """The workspace again, at the path with links by which the caller reached it."""
    if "PWD" not in command.env or not view:
        return []
    below = command.cwd.removeprefix(view[0].target)
    if not command.env["PWD"].endswith(below):
        return [Mount(view[0].source + below, command.env["PWD"])]
    return [view[0]._replace(target=command.env["PWD"].removesuffix(below))]
