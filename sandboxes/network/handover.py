"""Listen on the loopback of a container, whose namespaces are not ours to enter.

A few lines of Python in the container open the listening sockets, hand them out over a Unix socket
and then become the command, so no helper stays inside.
"""

import json
import os
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from casel.sandboxes.base import Mount
from casel.sandboxes.network.gateway import Gateway

_FOLDER = "/tmp/.casel-relay"
_IF_PYTHON = """
if command -v python3 > /dev/null; then exec python3 -IS -c "$@"; fi
shift 2
exec "$@"
"""
_HAND_OVER = f"""
import array, json, os, signal, socket, sys
ports, added, removed = json.loads(sys.argv[1])
listeners = []
for port in ports:
    for family, address in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
        try:
            listener = socket.socket(family)
            listener.bind((address, port))
            listener.listen(1024)
            listeners.append(listener.detach())
        except OSError:
            pass
host = socket.socket(socket.AF_UNIX)
if host.connect_ex("{_FOLDER}/socket") == 0:
    host.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", listeners))])
    os.environ.update(added)
    for name in removed:
        os.environ.pop(name, None)
for number in signal.SIGPIPE, signal.SIGXFSZ:
    signal.signal(number, signal.SIG_DFL)
try:
    os.execvp(sys.argv[2], sys.argv[2:])
except OSError as error:
    sys.stderr.write("%s: %s\\n" % (sys.argv[2], error.strerror))
    sys.exit(127)
"""


class Handover(NamedTuple):
    prefix: list[str]  # goes before the command's arguments
    mount: Mount
    happened: threading.Event  # not if the image has no Python, or the engine is on another kernel


@contextmanager
def handover(
    gateway: Gateway, without: Mapping[str, str], with_gateway: Mapping[str, str]
) -> Iterator[Handover]:
    """The container starts with the variables `without`, which become `with_gateway` on success."""
    added = {name: value for name, value in with_gateway.items() if without.get(name) != value}
    removed = [name for name in without if name not in with_gateway]
    prefix = ["sh", "-c", _IF_PYTHON, "sh", _HAND_OVER, json.dumps([gateway.ports, added, removed])]
    happened = threading.Event()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := os.path.join(folder, "socket"))
        server.listen()
        thread = threading.Thread(target=_receive, args=(server, gateway, happened), daemon=True)
        thread.start()
        try:
            yield Handover(prefix, Mount(folder, _FOLDER, "read"), happened)
        finally:
            with socket.socket(socket.AF_UNIX) as waker, suppress(OSError):
                waker.connect(path)
            thread.join()


def _receive(server: socket.socket, gateway: Gateway, happened: threading.Event) -> None:
    with server.accept()[0] as connection:
        message, listeners, _, _ = socket.recv_fds(connection, 1, 2 * len(gateway.ports))
    if message:
        gateway.serve(listeners)
        happened.set()
