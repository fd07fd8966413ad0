"""Run a confined command as a shell would: with casel's streams, terminal and signals."""

import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from casel.agents.wrap import confinement, leader
from casel.agents.wrap.terminal import Terminal
from casel.sandboxes.base import Command, Result, Running
from casel.sandboxes.network.published import PublishedPorts
from casel.sandboxes.runners.output import CHUNK

_PASSED_ON = (
    *(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGTSTP),
)
_SECONDS_BETWEEN_LOOKS = 0.5  # at its ports


def run(command: Command, start: Callable[[Command], Result]) -> Result:
    """`start` is a runner's. The result holds only what the sandbox itself printed."""
    with ExitStack() as stack:
        if terminal := Terminal.if_any():
            stack.enter_context(closing(terminal))
        ours, theirs = map(stack.enter_context, socket.socketpair())
        passed = [theirs.fileno(), terminal.inner_end if terminal else -1]
        for stream in (0, 1, 2):
            passed.append(os.dup(terminal.inner_end if terminal and os.isatty(stream) else stream))
            stack.callback(os.close, passed[-1])
        python, script = map(os.path.realpath, (sys.executable, leader.__file__))
        locale = os.environ.get("LC_CTYPE", "")
        return start(
            confinement.with_readable(command, python, script)._replace(
                argv=(python, "-IS", script, *map(str, passed), locale, *command.argv),
                descriptors=tuple(descriptor for descriptor in passed if descriptor >= 0),
                joins_jobs=True,
                supervisor=_Relay(ours, terminal, stack.enter_context(_signals())).supervise,
            )
        )


@contextmanager
def _signals() -> Iterator[int]:
    """A pipe that gets a byte for each signal. One that is ignored, as under nohup, stays so."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with open(reader, "rb"), open(writer, "wb"), ExitStack() as stack:
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer))
        for number in (*_PASSED_ON, signal.SIGWINCH, signal.SIGCHLD):
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        yield reader


class _Relay:
    def __init__(self, channel: socket.socket, terminal: Terminal | None, signals: int) -> None:
        self._channel = channel
        self._terminal = terminal
        self._signals = signals
        self._was_told_to_suspend = False

    def supervise(self, running: Running) -> None:
        pipes, terminal, next_look = dict(running.pipes), self._terminal, 0.0
        with closing(PublishedPorts(running.network)) as ports:
            while running.poll() is None:
                if time.monotonic() > next_look:
                    running.has_processes()  # by which its network is found
                    ports.refresh()
                    next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
                    if terminal:  # `fg` sends no signal to a job that is running
                        terminal.take_keyboard()
                readers, writers = terminal.watched() if terminal else ([], [])
                readers += [*pipes, self._signals, self._channel.fileno()]
                ready = select.select(readers, writers, [], _SECONDS_BETWEEN_LOOKS)[0]
                if terminal:
                    terminal.relay(ready)
                for pipe in pipes.keys() & ready:
                    if data := os.read(pipe, CHUNK):
                        running.on_output(pipes[pipe], data)
                    else:
                        del pipes[pipe]
                if self._signals in ready:
                    for number in os.read(self._signals, CHUNK):
                        self._on_signal(number)
                if self._channel.fileno() in ready and self._channel.recv(CHUNK):
                    self._suspend()
        for pipe in select.select([*pipes], [], [], 0)[0]:
            running.on_output(pipes[pipe], os.read(pipe, CHUNK))
        if terminal:
            terminal.show_rest()
            terminal.release_keyboard()

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGWINCH and self._terminal:
            self._terminal.resize()
        elif number in _PASSED_ON:
            self._was_told_to_suspend |= number == signal.SIGTSTP
            self._send(number)

    def _suspend(self) -> None:
        """The agent is suspended, as by Ctrl-Z. The person's shell sees that only if casel is."""
        terminal = self._terminal
        has_keyboard = terminal and terminal.has_keyboard
        if not (has_keyboard or self._was_told_to_suspend):
            return
        self._was_told_to_suspend = False
        if terminal:
            terminal.show_rest()
            terminal.release_keyboard()
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(0 if has_keyboard else os.getpid(), signal.SIGTSTP)  # Ctrl-Z is for a whole job
        signal.signal(signal.SIGTSTP, handler)
        if terminal:
            terminal.take_keyboard()
            terminal.resize()
        self._send(signal.SIGCONT)

    def _send(self, number: int) -> None:
        with suppress(OSError):
            self._channel.send(bytes([number]))
