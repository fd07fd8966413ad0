"""Stay with a job as a shell does with a command in its foreground."""

from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from casel.harness.jobs.registry import Job
from casel.sandboxes.base import Listener, Stream


class Printed(NamedTuple):
    stream: Stream
    data: bytes


class Detached(NamedTuple):
    """The shell has ended, or is not waited for, and processes are running."""

    exit_code: int


class Follower:
    """Gets all of a job's output. If this process ends before the job's shell, so does the job."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._attached: tuple[Job, Connection] | None = None

    def attach(self, job: Job, supervisor: Connection) -> None:
        self._attached = job, supervisor

    def wait(self) -> int | None:
        """The shell's status if it has left processes running; None once the job has ended."""
        assert self._attached
        job, supervisor = self._attached
        with supervisor:
            try:
                return self._pass_output_on(supervisor)
            except BaseException:
                job.stop(seconds=0)
                self._pass_output_on(supervisor)  # what it prints as it shuts down
                raise

    def _pass_output_on(self, supervisor: Connection) -> int | None:
        with suppress(EOFError, ConnectionResetError):
            while isinstance(message := supervisor.recv(), Printed):
                self._listener(*message)
            return int(message.exit_code)
        return None
