"""Move bytes between sockets, in constant memory."""

import fcntl
import os
import socket
import sys
import threading
from contextlib import suppress

CHUNK = 1 << 16
_PIPE_BYTES = 1 << 20
_SPLICE_AFTER = 1 << 18  # bytes; a short exchange is not worth a pipe
_NO_LIMIT = sys.maxsize


def relay(client: socket.socket, port: int) -> None:
    """To the same port on the host's loopback."""
    with client, suppress(OSError), socket.create_connection(("localhost", port)) as server:
        without_delay(client, server)
        join(client, server)


def without_delay(*sides: socket.socket) -> None:
    for side in sides:
        if side.family != socket.AF_UNIX:
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def join(client: socket.socket, server: socket.socket) -> None:
    """Both ways, until both sides have finished."""
    upload = threading.Thread(target=_forward, args=(client, server), daemon=True)
    upload.start()
    _forward(server, client)
    upload.join()


def _forward(source: socket.socket, target: socket.socket) -> None:
    try:
        copy(source, target)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        for side in (source, target):  # wakes the other direction
            with suppress(OSError):
                side.shutdown(socket.SHUT_RDWR)


def copy(source: socket.socket, target: socket.socket, size: int = _NO_LIMIT) -> None:
    """`size` bytes, or all until the source ends."""
    done = 0
    while done < size and (data := source.recv(min(CHUNK, size - done))):
        target.sendall(data)
        done += len(data)
        if sys.platform == "linux" and done >= _SPLICE_AFTER:
            _splice(source.fileno(), target.fileno(), size - done)
            return


if sys.platform == "linux":
    from casel.sandboxes.system.linux_numbers import F_SETPIPE_SZ

    def _splice(source: int, target: int, size: int) -> None:
        """The bytes stay in the kernel."""
        out_of_pipe, into_pipe = os.pipe()
        with open(out_of_pipe, "rb", 0), open(into_pipe, "wb", 0):
            with suppress(PermissionError):  # past the user's quota, the default size will do
                fcntl.fcntl(into_pipe, F_SETPIPE_SZ, _PIPE_BYTES)
            while size and (waiting := os.splice(source, into_pipe, min(_PIPE_BYTES, size))):
                size -= waiting
                while waiting:
                    waiting -= os.splice(out_of_pipe, target, waiting)
