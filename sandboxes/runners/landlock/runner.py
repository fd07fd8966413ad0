"""Run a command under Landlock."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import islice

from casel.sandboxes import protections
from casel.sandboxes.base import HOST_PLATFORM, Command, Mount, Result
from casel.sandboxes.errors import StartError
from casel.sandboxes.folders import Folders
from casel.sandboxes.network.gateway import Gateway
from casel.sandboxes.protections import Protection
from casel.sandboxes.runners import probe, process
from casel.sandboxes.runners.environment import inherited
from casel.sandboxes.runners.hints import with_hints
from casel.sandboxes.runners.landlock import kernel
from casel.sandboxes.runners.landlock.domain import Domain
from casel.sandboxes.runners.landlock.socket_calls import Openings
from casel.sandboxes.runners.path_rules import Prepared, prepared

# The C library and desktop programs try these unasked, and do without them.
_INCIDENTAL_SOCKETS = ("/nscd/", "/run/systemd/", "/dev/log", "/sss/", "/.X11-unix/", "/dbus/")
_MAX_NOTES = 3


class Landlock:
    confined = True
    can_mount = False
    platform = HOST_PLATFORM

    def __init__(self, folders: Folders, abi: int) -> None:
        self.abi = abi
        self.unenforced: frozenset[Protection] = protections.NEED_MOUNTS | {"resources"}
        self._folders = folders

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        with closing(Gateway(command, self._folders)) as gateway:
            answered = gateway.listen_on_host(with_local_indexes=True)
            env = gateway.environment({**inherited(command), **command.env})
            with prepared(self._folders, command, mounts, env) as ready:
                domain = self._domain(command, ready, answered)
                result = self._run(command, ready, domain)
            result = result._replace(
                reached_out=command.may_reach_out or domain.sockets.used_a_port,
                notes=(*result.notes, *islice(_notes(domain, result), _MAX_NOTES)),
            )
            result = gateway.added_to(result)
        return with_hints(command, result, ready.files, ready.env, domain.sockets.connections)

    def _domain(self, command: Command, ready: Prepared, answered: Mapping[int, int]) -> Domain:
        policy = command.policy
        openings = Openings(
            policy.network, policy.services, ready.rules.sockets, policy.ports, answered
        )
        shared_by = self._folders.views if command.joins_jobs else None
        return Domain(ready.rules, openings, self.abi, shared_by)

    def _run(self, command: Command, ready: Prepared, domain: Domain) -> Result:
        def start(prefix: Sequence[str]) -> process.Process:
            return process.start([*prefix, *ready.argv], ready.cwd, ready.env, command)

        def stop() -> None:
            child.kill()  # it may not have its mark yet
            domain.processes.kill()

        # In a container, root often works in a checkout that belongs to the user outside.
        is_anothers = os.stat(self._folders.root).st_uid != os.getuid()
        with ExitStack() as stack:
            try:
                child = stack.enter_context(domain.started(start, keeps_file_rights=is_anothers))
            except OSError as error:
                raise StartError(str(error)) from None
            return process.finish(child, command, stop, confined=True, pids=domain.processes.own)


def examined(folders: Folders, *, again: bool = False) -> tuple[Landlock, probe.Findings]:
    """The runner confines only if the findings name no obstacle."""
    runner = Landlock(folders, kernel.landlock_abi())
    if not runner.abi:
        obstacle = "Landlock is not available (it needs Linux 5.13, on x86_64 or aarch64)"
        return runner, probe.Findings(protections.ALL, obstacle)
    found = probe.examine(folders, runner, str(runner.abi), again=again)
    runner.unenforced |= found.unenforced
    if found.obstacle:
        return runner, found._replace(obstacle=f"under Landlock {found.obstacle}")
    return runner, found


def _notes(domain: Domain, result: Result) -> Iterator[str]:
    for path in domain.sockets.refused_sockets:
        if path.startswith("/") and not any(part in path for part in _INCIDENTAL_SOCKETS):
            yield f'{path} is out of reach; `sockets = ["{path}"]` under [sandbox] opens it'
    if domain.processes.was_refused and (result.exit_code or result.stderr):
        yield "a command can signal only its own processes and the workspace's jobs"
