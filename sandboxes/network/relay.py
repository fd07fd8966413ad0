"""Let a command with no network reach chosen loopback ports of the host.

A few lines inside the sandbox open the listening sockets, hand them out over a Unix socket and
then become the command. The host accepts on them, so no helper stays inside.
"""

import os
import selectors
import socket
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from casel.sandboxes.base import Mount
from casel.sandboxes.runners.output import CHUNK

_INSIDE = "/tmp/.casel-relay"
_HAND_OUT = f"""
import array, os, signal, socket, sys
listeners = []
for port in map(int, sys.argv[1].split(",")):
    for family, address in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
        try:
            listener = socket.socket(family)
            listener.bind((address, port))
            listener.listen(128)
            listeners.append(listener.detach())
        except OSError as error:
            if family == socket.AF_INET:
                sys.exit("casel: port %d cannot be relayed: %s" % (port, error))
host = socket.socket(socket.AF_UNIX)
host.connect("{_INSIDE}/socket")
host.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", listeners))])
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execvp(sys.argv[2], sys.argv[2:])
"""


class Relay(NamedTuple):
    prefix: list[str]  # goes before the command's arguments
    mount: Mount
    used: threading.Event


@contextmanager
def relayed(ports: Sequence[int], python: str) -> Iterator[Relay]:
    used = threading.Event()
    ended, end = socket.socketpair()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as door:
        door.bind(os.path.join(folder, "socket"))
        door.listen()
        server = threading.Thread(target=_serve, args=(door, ended, ports, used), daemon=True)
        server.start()
        try:
            listed = ",".join(map(str, dict.fromkeys(ports)))
            yield Relay([python, "-IS", "-c", _HAND_OUT, listed], Mount(folder, _INSIDE), used)
        finally:
            end.close()
            server.join()


def _serve(
    door: socket.socket, ended: socket.socket, ports: Sequence[int], used: threading.Event
) -> None:
    listeners: list[socket.socket] = []
    with ended, selectors.DefaultSelector() as selector:
        selector.register(door, selectors.EVENT_READ, door)
        selector.register(ended, selectors.EVENT_READ, ended)
        while (ready := selector.select()[0][0].data) is not ended:
            connection, _ = ready.accept()
            if ready is door:
                selector.unregister(door)
                with connection:
                    descriptors = socket.recv_fds(connection, 1, 2 * len(ports))[1]
                listeners = [socket.socket(fileno=descriptor) for descriptor in descriptors]
                for listener in listeners:
                    selector.register(listener, selectors.EVENT_READ, listener)
            else:
                used.set()
                port = ready.getsockname()[1]
                threading.Thread(target=_join, args=(connection, port), daemon=True).start()
    for listener in listeners:
        listener.close()


def _join(inside: socket.socket, port: int) -> None:
    with inside, suppress(OSError), socket.create_connection(("localhost", port)) as outside:
        for side in (inside, outside):
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=_copy, args=(outside, inside), daemon=True)
        back.start()
        _copy(inside, outside)
        back.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(CHUNK):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
