"""Run a local process to its end, and leave none of its children behind."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from casel.sandboxes import debug
from casel.sandboxes.base import Command, Listener, Result, Stream
from casel.sandboxes.runners.output import CHUNK, Deadline, Output, send_input

_LINGER = 1.0  # seconds for which a daemon may hold the pipes after the command ended

LEFT_RUNNING = (
    "it left processes running, and they were ended; "
    "put `&` after it, or use `casel exec --background`, to keep them as a job"
)

Process = subprocess.Popen[bytes]


def start(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], command: Command, fds: Sequence[int] = ()
) -> Process:
    debug.log("sandbox", "start %s in %s", debug.Words(argv), cwd)
    return subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE if command.stdin else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[*fds, *command.descriptors],
        start_new_session=True,
    )


def finish(
    process: Process,
    command: Command,
    stop: Callable[[], None],
    *,
    confined: bool,
    pids: Callable[[], list[int]] = list,
) -> Result:
    """Collect the output. `stop` ends all the command's processes, however this ends."""
    left_running = []

    def after_shell() -> None:
        left_running.extend(pids())
        if left_running:
            stop()

    output = Output(command.listener)
    if pipe := process.stdin:
        send_input(command, lambda chunk: (pipe.write(chunk), pipe.flush()), pipe.close)
    try:
        with Deadline(command.timeout, stop) as deadline:
            if command.supervisor:
                command.supervisor(LocalJob(process, pids, output.add))
            else:
                _collect(process, output, after_shell)
    finally:
        stop()
        status = process.wait()
    result = output.result(shell_status(status), timed_out=deadline.passed, confined=confined)
    if left_running and not deadline.passed:
        return result._replace(notes=(LEFT_RUNNING,))
    return result


class LocalJob:
    """A job whose processes this machine can see and signal."""

    def __init__(self, process: Process, pids: Callable[[], list[int]], output: Listener) -> None:
        """`process` ends with the job's shell. `pids` lists all of the job's processes."""
        self.pipes = _pipes_of(process)
        self.on_output = output
        self.notes: Sequence[str] = ()
        if sys.platform == "darwin":
            from casel.sandboxes.network.listeners import HostNetwork

            self.network = HostNetwork(pids)
        else:
            from casel.sandboxes.network.published import NamespaceNetwork

            self.network = NamespaceNetwork(pids, lambda: self._known)
        self._process = process
        self._pids = pids
        self._known: list[int] = []

    def poll(self) -> int | None:
        status = self._process.poll()
        return None if status is None else shell_status(status)

    def has_processes(self) -> bool:
        """Listing them all is slow, so that is done only when the known one is gone."""
        if not self._known or not os.path.exists(f"/proc/{self._known[0]}/root/."):
            # A process that forks and exits can slip through one listing.
            self._known = self._pids() or self._pids()
        return bool(self._known)

    def terminate(self) -> None:
        send_signal(self._pids(), signal.SIGTERM)


def shell_status(returncode: int) -> int:
    """As a shell reports it: 128 more than the number of a signal."""
    return 128 - returncode if returncode < 0 else returncode


def _pipes_of(process: Process) -> dict[int, Stream]:
    assert process.stdout and process.stderr
    return {process.stdout.fileno(): "stdout", process.stderr.fileno(): "stderr"}


def _collect(process: Process, output: Output, stop: Callable[[], None]) -> None:
    assert process.stdout and process.stderr
    ended, signal_end = os.pipe()

    def wait() -> None:
        process.wait()
        os.close(signal_end)

    threading.Thread(target=wait, daemon=True).start()
    pipes = _pipes_of(process)
    poll = select.poll()
    for descriptor in (*pipes, ended):
        poll.register(descriptor, select.POLLIN)
    give_up = None
    with process.stdout, process.stderr, open(ended, "rb"):
        while pipes or give_up is None:
            for descriptor, _ in poll.poll(None if give_up is None else 50):
                if descriptor == ended:
                    poll.unregister(ended)
                    stop()
                    give_up = time.monotonic() + _LINGER
                elif data := os.read(descriptor, CHUNK):
                    output.add(pipes[descriptor], data)
                else:
                    poll.unregister(descriptor)
                    del pipes[descriptor]
            if give_up and time.monotonic() > give_up:
                return


def in_session(leader: int) -> list[int]:
    """The living processes of the leader's session."""
    import psutil

    found = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def kill_session(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    send_signal(in_session(leader), signal.SIGKILL)


def send_signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


@contextmanager
def if_casel_dies(*argv: str) -> Iterator[None]:
    """Have `argv` run if this process is killed before the block ends."""
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _ || "$@"', "casel-watcher", *argv],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        watcher.communicate(b"\n")
