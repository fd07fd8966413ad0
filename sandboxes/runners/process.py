"""Run a local process to its end, and leave none of its children behind."""

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from casel.sandboxes import debug
from casel.sandboxes.base import Command, Result, Stream
from casel.sandboxes.runners.output import CHUNK, Deadline, Output, feed

_LINGER = 1.0  # seconds for which a daemon may hold the pipes after the command ended

Process = subprocess.Popen[bytes]


def start(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], command: Command, fds: Sequence[int] = ()
) -> Process:
    debug.log("sandbox", "start %r in %s", argv, cwd)
    return subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE if command.stdin else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=fds,
        start_new_session=True,
    )


def finish(process: Process, command: Command, stop: Callable[[], None], confined: bool) -> Result:
    """Collect the output. `stop` ends all its processes, and is called however this ends."""
    output = Output(command.listener)
    if pipe := process.stdin:
        feed(command, lambda chunk: (pipe.write(chunk), pipe.flush()), pipe.close)
    try:
        with Deadline(command.timeout, stop) as deadline:
            _collect(process, output, stop)
    finally:
        stop()
        status = process.wait()
    if status < 0:
        status = 128 - status  # as a shell reports a signal
    return output.result(status, timed_out=deadline.passed, confined=confined)


def _collect(process: Process, output: Output, stop: Callable[[], None]) -> None:
    assert process.stdout and process.stderr
    ended, signal_end = os.pipe()

    def wait() -> None:
        process.wait()
        os.close(signal_end)

    threading.Thread(target=wait, daemon=True).start()
    pipes: dict[int, Stream] = {
        process.stdout.fileno(): "stdout",
        process.stderr.fileno(): "stderr",
    }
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


def kill_session(leader: int) -> None:
    """End the leader's group and, where /proc lists them, the session's other groups."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        with suppress(ProcessLookupError, PermissionError):
            if name.isdecimal() and os.getsid(int(name)) == leader:
                os.kill(int(name), signal.SIGKILL)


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
