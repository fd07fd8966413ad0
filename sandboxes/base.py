"""What every runner takes and returns."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from casel.sandboxes.files import is_within
from casel.sandboxes.hosts import Hosts, ProxyPolicy
from casel.sandboxes.protections import Protection

if TYPE_CHECKING:
    import socket

HOST_PLATFORM = f"{sys.platform}-{os.uname().machine}"

Stream = Literal["stdout", "stderr"]
Listener = Callable[[Stream, bytes], None]


class SandboxPolicy(NamedTuple):
    """What one command may read, write and reach, beyond the workspace."""

    network: bool = False
    ports: tuple[int, ...] = ()  # loopback services of the host
    env: tuple[str, ...] = ()  # names or patterns of variables that would be withheld
    readable: tuple[str, ...] = ()  # hidden paths, such as one tool's credentials
    writable: tuple[str, ...] = ()  # paths outside the workspace; these writes are real
    services: bool = False  # the host's sockets and process list, for known readers
    hide: tuple[str, ...] = ()  # paths that can be neither read nor changed; this beats the rest
    sockets: tuple[str, ...] = ()  # Unix sockets of the host
    devices: tuple[str, ...] = ()
    proxy: ProxyPolicy | None = None

    @property
    def allows_external_effects(self) -> bool:
        """Whether a command can have effects that casel neither sees nor undoes."""
        return self.network or self.services or bool(self.writable or self.sockets or self.devices)


class Address(NamedTuple):
    host: str
    port: int


class JobNetwork(Protocol):
    def listening(self) -> dict[int, Address]:
        """The job's own listening sockets, by port. An OSError means: ask again."""

    def is_the_hosts(self) -> bool: ...

    def connect(self, address: Address) -> socket.socket: ...


class Running(Protocol):
    """A job that has started."""

    pipes: dict[int, Stream]  # carry all its output
    on_output: Listener  # wants what is read from them
    notes: Sequence[str]  # on what it has to do without

    @property
    def network(self) -> JobNetwork: ...

    def poll(self) -> int | None:
        """The status of its shell, once that has ended and its output is in the pipes."""

    def has_processes(self) -> bool: ...

    def terminate(self) -> None:
        """Send SIGTERM to all its processes."""


class Command(NamedTuple):
    argv: tuple[str, ...]
    cwd: str  # absolute, as the command should see it
    env: Mapping[str, str] = {}  # added to the inherited variables
    timeout: float | None = None
    stdin: Callable[[], Iterator[bytes]] | None = None  # each call gives the input from its start
    listener: Listener | None = None
    policy: SandboxPolicy = SandboxPolicy()
    needs_copy: bool = False  # it does what an overlay cannot, such as renaming a folder
    only_lists: bool = False  # it prints names and attributes of files, and can change none
    only_fetches: bool = False  # only known installers and readers use what its policy allows
    joins_jobs: bool = False  # it shares a loopback and process ids with the workspace's jobs
    may_leave_processes: bool = False  # it runs unknown code; finding out costs a millisecond
    removes: bool = False  # its text says so, and in place it may then remove an open database
    has_own_dependencies: bool = False  # in place: it gets a container's .venv, not the host's
    needs_trial: bool = False  # the real files must not change, even for a moment
    read_only: tuple[str, ...] = ()  # in place: paths of the workspace that it cannot change
    # The user's temporary folders, which a trial makes copy-on-write. Without them, and where the
    # runner has no overlays, the command gets a private /tmp.
    temporary: tuple[Mount, ...] = ()
    movable: Sequence[str] = ()  # folders in those that a trial copies, so that it can rename them
    # For a job: reads the output and decides when it is over, which may be after its shell's end.
    supervisor: Callable[[Running], None] | None = None
    descriptors: tuple[int, ...] = ()  # open files that it inherits; not in a container

    @property
    def may_reach_out(self) -> bool:
        return self.policy.allows_external_effects and not self.only_fetches


class Result(NamedTuple):
    """How a command ended. Long output keeps its start and its end."""

    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool
    confined: bool
    notes: tuple[str, ...] = ()  # what the sandbox denied it, and how it differs from plain bash
    reached_out: bool = False  # it may have used the network, a port or a writable path
    hosts: Hosts = Hosts()

    def with_notes(self, *notes: str) -> Result:
        return self._replace(notes=(*self.notes, *notes))


class Mount(NamedTuple):
    """Show the folder or file `source` at `target`. Later mounts go on top of earlier ones."""

    source: str
    target: str
    # "copy" lets the command write without changing the source; it is "read" where the runner
    # has no overlays. "hide" shows an empty file or folder, and drops what is written to it.
    # "deny" shows a file that cannot be opened, or an empty read-only folder; "lock" a folder that
    # cannot be entered either. "link" makes a symbolic link to `source`.
    access: Literal["read", "write", "copy", "hide", "deny", "lock", "link", "device"] = "write"
    layer: str = ""  # where a "copy" keeps what was written, under `upper`; else it is dropped


class Runner(Protocol):
    """A way to run a command."""

    @property
    def confined(self) -> bool:
        """Whether it enforces all of `protections.REQUIRED`. False for a plain process."""

    @property
    def can_mount(self) -> bool:
        """If not, a command sees each mount at its source, to which its `cwd` is mapped.

        It then shares /tmp, the loopback and process ids with the host, too.
        """

    @property
    def unenforced(self) -> frozenset[Protection]:
        """What it cannot do on this machine."""

    @property
    def platform(self) -> str:
        """Names the toolchain that commands see: the host, or an image's id."""

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        """Run to the end, or to the timeout. No process of the command is left behind."""


def keeps_off_the_host(runner: Runner) -> bool:
    """Whether `kill` and a request to localhost can reach only the workspace's own processes."""
    return runner.confined and not runner.unenforced & {"signals", "loopback", "sockets"}


def source_of(path: str, mounts: Sequence[Mount]) -> str:
    """Where the file is that `mounts` would show at `path`."""
    for mount in reversed(mounts):
        if mount.access == "write" and is_within(path, mount.target):
            return mount.source + path.removeprefix(mount.target)
    return path
