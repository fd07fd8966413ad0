"""The first process inside the sandbox. It does for the agent what a shell does for a job.

    leader.py CHANNEL TERMINAL STDIN STDOUT STDERR LC_CTYPE PROGRAM...

The numbers are open descriptors; TERMINAL is -1 if there is none. Each byte from the channel is a
signal for the agent, and each byte to it says that the agent has been suspended. LC_CTYPE is the
caller's, or empty: in the C locale, Python has set its own.

Only a process in here can lead the terminal's session: Ctrl-C would end the sandbox's own programs.
It runs without casel on its path, so it imports only the standard library.
"""

import fcntl
import os
import signal
import sys
import termios
import threading
from contextlib import suppress
from typing import NoReturn

# An agent's `pkill python` must not end the session.
_SURVIVED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def main(descriptors: list[int], argv: list[str]) -> int:
    channel, terminal, *streams = descriptors
    for descriptor in descriptors:
        if descriptor >= 0:
            os.set_inheritable(descriptor, False)
    if os.getsid(0) != os.getpid():
        os.setsid()
    if terminal >= 0:
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    if not (agent := os.fork()):
        _become_agent(terminal, streams, argv)
    for number in _SURVIVED:
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError):  # it has done so itself
        os.setpgid(agent, agent)
    threading.Thread(target=_pass_signals, args=(channel, agent), daemon=True).start()
    while os.WIFSTOPPED(status := os.waitpid(agent, os.WUNTRACED)[1]):
        os.write(channel, b".")
    code = os.waitstatus_to_exitcode(status)
    return 128 - code if code < 0 else code


def _become_agent(terminal: int, streams: list[int], argv: list[str]) -> NoReturn:
    os.setpgid(0, 0)
    if terminal >= 0:
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        os.tcsetpgrp(terminal, os.getpid())
    for number in (signal.SIGTTOU, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    for target, descriptor in enumerate(streams):
        os.dup2(descriptor, target)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, f"casel: {argv[0]!r} did not start in the sandbox: {error.strerror}\n".encode())
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _pass_signals(channel: int, agent: int) -> None:
    with suppress(OSError):
        while number := os.read(channel, 1):
            os.killpg(agent, number[0])
    with suppress(OSError):  # casel is gone, and nobody would journal what comes next
        os.killpg(agent, signal.SIGKILL)


if __name__ == "__main__":
    os.environ.pop("LC_CTYPE", None)
    if sys.argv[6]:
        os.environ["LC_CTYPE"] = sys.argv[6]
    os._exit(main([int(word) for word in sys.argv[1:6]], sys.argv[7:]))
