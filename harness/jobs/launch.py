"""A runner that hands its command to a supervisor, so that processes can stay after the shell."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple

from casel.harness.jobs import registry
from casel.harness.jobs.follower import Follower, Printed
from casel.sandboxes import debug
from casel.sandboxes.base import Command, Mount, Result, Runner
from casel.sandboxes.errors import CaselError
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.output import Output, send_input


class JobSpec(NamedTuple):
    """What a supervisor is to run."""

    job: registry.Job
    folders: Folders
    runner: Runner
    command: Command
    mounts: Sequence[Mount]
    background: bool  # nobody waits for the shell
    grace_seconds: float  # if it ends by itself within these, it becomes no job
    is_followed: bool  # the caller stays, and takes all output


class Launcher:
    """After `run`, the job lives on only if `keep` is called before `close`."""

    def __init__(
        self,
        id: str,
        folders: Folders,
        runner: Runner,
        *,
        background: bool,
        grace_seconds: float,
        follower: Follower | None,
    ) -> None:
        self.id = id
        self.confined = runner.confined
        self.can_mount = runner.can_mount
        self.unenforced = runner.unenforced
        self.platform = runner.platform
        self.is_running = False
        self._folders = folders
        self._runner = runner
        self._background = background
        self._follower = follower
        self._waiting = background, grace_seconds, follower is not None
        self._channel: Connection | None = None
        self._job: registry.Job | None = None

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        job = self._start_supervisor(command)
        assert self._channel
        plain = command._replace(stdin=None, listener=None)
        spec = JobSpec(job, self._folders, self._runner, plain, mounts, *self._waiting)
        self._channel.send(spec)
        output = Output(command.listener)
        try:
            while isinstance(message := self._channel.recv(), Printed):
                output.add(*message)
        except (EOFError, ConnectionError):
            raise CaselError(f"the job's supervisor ended; see {self._log}") from None
        if isinstance(message, Exception):
            raise message
        if isinstance(message, Result):
            return message
        self.is_running = True
        result = output.result(message.exit_code, timed_out=False, confined=self.confined)
        return result._replace(reached_out=command.may_reach_out)

    def keep(self) -> None:
        """Call it once the job is in the journal."""
        assert self._channel and self._job
        self._channel.send(True)
        if self._follower:
            self._follower.attach(self._job, self._channel)
            self._channel = None
        self._job = None

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        if self._job:
            self._job.stop()
            self._job.remove()
            self._job = None

    @property
    def _log(self) -> str:
        return os.path.join(self._folders.state, "jobs.log")

    def _start_supervisor(self, command: Command) -> registry.Job:
        self._job, control = registry.create(self._folders.state, self._folders.root, self.id)
        if not self.can_mount:
            self._job.note_host_pids()
        ours, theirs = socket.socketpair()
        self._channel = Connection(ours.detach())
        reader, writer = os.pipe()
        passed = [theirs.fileno(), control]
        argv = [sys.executable, "-P", "-m", "casel.harness.jobs.supervisor", *map(str, passed)]
        debug.log("jobs", "start the supervisor of %s", self.id)
        with theirs, open(control, "rb"), open(reader, "rb"), open(self._log, "ab") as log:
            # Its first process leaves at once, so that the supervisor is no child of this one.
            subprocess.run(
                argv, cwd="/", stdin=reader, stdout=log, stderr=log, pass_fds=passed, check=False
            )
        pipe = open(writer, "wb", buffering=0)  # noqa: SIM115 - the feeding thread closes it
        if command.stdin and not self._background:
            send_input(command, pipe.write, pipe.close)
        else:
            pipe.close()
        return self._job
