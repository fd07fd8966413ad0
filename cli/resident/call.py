"""A fork's side of one call: check the caller, take its place, and report the end."""

import contextlib
import fcntl
import io
import os
import select
import signal
import socket
import struct
import sys
import time
from typing import Any, NoReturn

import psutil

from casel.cli.resident import client


class Call:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._pid = os.getpid()
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.caller: int = struct.unpack("iII", credentials)[0]

    def begin(self) -> None:
        """Become what the caller would have been. After an error, the caller runs the call."""
        _copy_disk_priority(self.caller)
        client.send(self._connection, ("ready", self._pid))
        header, descriptors, _, _ = socket.recv_fds(self._connection, 4, 5)
        (request,) = client.receive(self._connection, header)
        if request["client"] != client.__file__:
            raise OSError("the caller is another installation of casel")
        *streams, folder, lifeline = descriptors
        _die_with_caller(lifeline)
        os.fchdir(folder)
        os.close(folder)
        os.umask(request["umask"])
        os.environb.clear()
        os.environb.update(request["variables"])
        time.tzset()
        sys.argv = request["argv"]
        for number in request["ignored"]:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, request["blocked"])
        self._take_streams(streams, request["encodings"])
        os.register_at_fork(after_in_child=self._connection.close)
        client.send(self._connection, ("started",))

    def end(self, status: int) -> NoReturn:
        """Locks and pipes are let go first, so that they are free when the caller has exited."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        own = self._connection.fileno()
        os.closerange(0, own)
        os.closerange(own + 1, os.sysconf("SC_OPEN_MAX"))
        with contextlib.suppress(OSError):
            client.send(self._connection, ("exit", status))
        os._exit(0)

    def is_own_process(self) -> bool:
        return os.getpid() == self._pid

    def _take_streams(self, descriptors: list[int], encodings: list[tuple[str, str]]) -> None:
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            os.dup2(descriptors[number], number)
            os.close(descriptors[number])
            unbuffered = getattr(sys, name).write_through
            binary: Any
            if number == 0 and os.isatty(0):
                binary = io.BufferedReader(_Terminal(self._connection))
            elif number == 0:
                binary = os.fdopen(0, "rb", closefd=False)
            else:
                binary = os.fdopen(number, "wb", 0 if unbuffered else -1, closefd=False)
            by_line = not unbuffered and (number == 2 or os.isatty(number))
            encoding, errors = encodings[number]
            text = io.TextIOWrapper(binary, encoding, errors, "\n", by_line, unbuffered)
            setattr(sys, name, text)
            setattr(sys, f"__{name}__", text)


def _copy_disk_priority(pid: int) -> None:
    kind, level = psutil.Process(pid).ionice()
    has_levels = kind in (psutil.IOPRIO_CLASS_RT, psutil.IOPRIO_CLASS_BE)
    psutil.Process().ionice(kind, level if has_levels else None)


def _die_with_caller(lifeline: int) -> None:
    """Have the kernel send SIGKILL when the pipe's other end closes. That needs no thread."""
    os.set_inheritable(lifeline, False)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        raise EOFError("the caller has ended")


class _Terminal(io.RawIOBase):
    """Input that the caller reads, so that a call in the background takes no keys."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        client.send(self._connection, ("read", len(buffer)))
        (data,) = client.receive(self._connection)
        buffer[: len(data)] = data
        return len(data)
