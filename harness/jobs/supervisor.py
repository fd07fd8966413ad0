"""The process that runs one job: it reads its output, publishes its ports and records its end."""

import os
import select
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection

from casel.harness.jobs import losses, records
from casel.harness.jobs.follower import Detached, Printed
from casel.harness.jobs.launch import JobSpec
from casel.harness.jobs.registry import Progress
from casel.harness.journal.timeline import Journal
from casel.sandboxes import c_locale
from casel.sandboxes.base import Result, Running, Stream
from casel.sandboxes.errors import CaselError
from casel.sandboxes.network.published import PublishedPorts
from casel.sandboxes.runners.output import CHUNK, Output

_SECONDS_TO_SHUT_DOWN = 3.0  # between SIGTERM and SIGKILL
_SECONDS_BETWEEN_CHECKPOINTS = 2.0


class Supervisor:
    def __init__(self, spec: JobSpec, channel: Connection, control: int) -> None:
        self._spec = spec
        self._channel = channel
        self._control = control
        self._journal = Journal(spec.folders.state)
        self._output = Output(None)
        self._has_new_output = False
        self._printed = Result(0, "", "", timed_out=False, confined=True)
        self._saved = Progress()
        self._pipes: dict[int, Stream] = {}
        self._started = time.monotonic()
        self._is_detached = False
        self._is_kept = threading.Event()
        self._is_over = threading.Event()
        self._kill_at: float | None = None  # set once it is being stopped
        self._timed_out = False

    def run(self) -> None:
        spec = self._spec
        # The timeout is for the shell. What it leaves running has none.
        command = spec.command._replace(supervisor=self._supervise, stdin=_input, timeout=None)
        with ExitStack() as stack:
            stack.enter_context(losses.in_place(self._journal, spec.folders).reserved())
            threading.Thread(target=self._take_checkpoints, daemon=True).start()
            try:
                result = spec.runner.run(command, spec.mounts)
            except (CaselError, OSError) as error:
                result = Result(1, "", "", False, spec.runner.confined, (str(error),))
                if not self._is_detached:
                    self._send(CaselError(str(error)))
                    return
            self._is_over.set()
            if self._timed_out:
                result = result._replace(timed_out=True, exit_code=124)
            if not self._is_detached:
                self._send(result)
            elif self._is_kept.is_set() or self._caller_keeps_it():
                home, was_stopped = spec.folders.state_home, self._kill_at is not None
                records.finish(self._journal, home, spec.job, result, was_stopped=was_stopped)

    def _supervise(self, running: Running) -> None:
        self._pipes = dict(running.pipes)
        shell_ended: float | None = self._started if self._spec.background else None
        with closing(PublishedPorts(running.network)) as ports:
            if self._spec.background and not self._spec.grace_seconds:
                self._detach(0)
            while True:
                self._wait(running)
                status = running.poll()
                if not running.has_processes() and status is not None:
                    self._read_rest(running)
                    return
                now = time.monotonic()
                if self._kill_at and now > self._kill_at:
                    return
                ports.refresh()
                if status is not None and shell_ended is None:
                    shell_ended = now
                    self._read_rest(running)
                if shell_ended is not None and now >= shell_ended + self._spec.grace_seconds:
                    self._detach(status or 0)
                if status is not None and self._is_kept.is_set():
                    self._release_follower(running, status)
                self._check_timeout(running, status is None)
                self._save(running, ports)

    def _wait(self, running: Running) -> None:
        """Pass output on until it is time to look at the processes again."""
        deadline = time.monotonic() + self._interval()
        while (seconds := deadline - time.monotonic()) > 0:
            watched = [*self._pipes, self._control]
            if not self._channel.closed:
                watched.append(self._channel.fileno())
            for ready in select.select(watched, [], [], seconds)[0]:
                if ready in self._pipes:
                    self._read(running, ready)
                    deadline = min(deadline, time.monotonic() + 0.05)
                elif ready == self._control:
                    os.read(ready, CHUNK)
                    self._stop(running)
                    return
                elif self._is_kept.is_set():  # its follower has ended
                    self._channel.close()
                    self._stop(running)
                    return
                elif not self._caller_keeps_it():
                    self._kill_at = time.monotonic()
                    return

    def _interval(self) -> float:
        """Servers open their ports soon after they start, and print something when they do."""
        if self._kill_at or not self._is_detached:
            return 0.01
        return 0.05 if time.monotonic() < self._started + 20 else 0.3

    def _read(self, running: Running, pipe: int) -> None:
        if not (data := os.read(pipe, CHUNK)):
            del self._pipes[pipe]
            return
        stream = self._pipes[pipe]
        running.on_output(stream, data)
        self._output.add(stream, data)
        self._has_new_output = True
        if self._spec.is_followed or not (self._is_detached or self._spec.background):
            self._send(Printed(stream, data))

    def _read_rest(self, running: Running) -> None:
        """What is in the pipes now. A job may refill them for ever."""
        for _ in range(32):
            for pipe in select.select([*self._pipes], [], [], 0)[0]:
                self._read(running, pipe)

    def _detach(self, status: int) -> None:
        if not self._is_detached and not self._kill_at:
            self._is_detached = True
            self._send(Detached(status))

    def _release_follower(self, running: Running, status: int) -> None:
        """As in a shell, nobody waits for what a command has left running."""
        if not self._channel.closed and not self._kill_at:
            self._read_rest(running)
            self._send(Detached(status))
            self._channel.close()

    def _check_timeout(self, running: Running, shell_runs: bool) -> None:
        timeout = self._spec.command.timeout
        if shell_runs and timeout and time.monotonic() > self._started + timeout:
            self._timed_out = True
            self._stop(running)
        if not os.path.isdir(self._spec.job.folder):  # nobody could find or stop it any more
            self._stop(running)

    def _stop(self, running: Running) -> None:
        if not self._kill_at:
            self._kill_at = time.monotonic() + _SECONDS_TO_SHUT_DOWN
            running.terminate()

    def _caller_keeps_it(self) -> bool:
        """Waits for the caller's answer. If it ends without one, so does the job."""
        with suppress(EOFError, OSError):
            if self._channel.recv():
                self._is_kept.set()
        if not (self._is_kept.is_set() and self._spec.is_followed):
            self._channel.close()
        return self._is_kept.is_set()

    def _send(self, message: object) -> None:
        with suppress(OSError):  # the caller is gone, which `_wait` notices
            self._channel.send(message)

    def _save(self, running: Running, ports: PublishedPorts) -> None:
        if self._has_new_output:
            self._has_new_output = False
            self._printed = self._output.result(0, timed_out=False, confined=True)
        result = self._printed
        notes = tuple(
            f"another program has port {port} on this machine, so only commands reach the job there"
            for port in sorted(ports.taken)
        )
        progress = Progress(
            tuple(ports.ports), result.stdout, result.stderr, (*running.notes, *notes)
        )
        if progress != self._saved:
            with suppress(OSError):  # a full disk must not end the job
                self._spec.job.save(progress)
                self._saved = progress

    def _take_checkpoints(self) -> None:
        """So that a file which appears between two commands can be brought back too."""
        self._is_kept.wait()
        view, pause = losses.in_place(self._journal, self._spec.folders), 0.0
        while not self._is_over.wait(max(pause, _SECONDS_BETWEEN_CHECKPOINTS)):
            started = time.thread_time()
            with suppress(CaselError, OSError):
                view.checkpoint()
            pause = min(60, 50 * (time.thread_time() - started))


def _input() -> Iterator[bytes]:
    while chunk := os.read(0, CHUNK):
        yield chunk


def main(channel: str, control: str) -> None:
    if os.fork():
        os._exit(0)
    os.setsid()
    c_locale.restore()
    connection = Connection(int(channel))
    with suppress(EOFError):
        Supervisor(connection.recv(), connection, int(control)).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
