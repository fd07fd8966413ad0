"""Carry TCP connections, both ways, over the standard input and output of a container's process.

casel runs one end. This file's text, sent to the image's Python, is the other, so it imports only
the standard library and must work in Python 3.7.
"""

from __future__ import annotations

import json
import os
import queue
import select
import socket
import struct
import sys
import threading
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_HEADER = struct.Struct("!c8sI")  # the kind of message, its connection and its length
_CONTROL, _CONNECT, _DATA, _TAKEN, _END, _RESET = b"C", b"N", b"D", b"T", b"E", b"R"
_CHUNK = 1 << 16
_WINDOW = 8  # chunks on their way, so that a slow reader holds up no other connection
_SECONDS_TO_DRAIN = 1
_SECONDS_TO_TRUST_COUNTS = 3  # one socket may have closed as another opened


def encoded(**message: object) -> bytes:
    text = json.dumps(message).encode()
    return _HEADER.pack(_CONTROL, bytes(8), len(text)) + text


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class _Connection:
    def __init__(self) -> None:
        self.incoming: queue.SimpleQueue[tuple[bytes, bytes]] = queue.SimpleQueue()
        self.window = threading.Semaphore(_WINDOW)
        self.is_reset = False
        self.all_sent = threading.Event()
        self.all_delivered = threading.Event()

    def reset(self) -> None:
        self.is_reset = True
        self.incoming.put((_RESET, b""))
        self.window.release()


class Relay:
    def __init__(
        self,
        read: Callable[[int], bytes],
        write: Callable[[bytes], object],
        connect: Callable[[str, int], socket.socket],
    ) -> None:
        """`read` gives as many bytes as it is asked for, or fewer at the end."""
        self._read = read
        self._write = write
        self._connect = connect
        self._connections: dict[bytes, _Connection] = {}
        self._writing = threading.RLock()
        self._is_closed = False

    def say(self, **message: object) -> None:
        self._send(_CONTROL, bytes(8), json.dumps(message).encode())

    def messages(self) -> Iterator[dict[str, Any]]:
        """What the other end says. Connections are served only while this is being read."""
        while True:
            header = self._read(_HEADER.size)
            if len(header) < _HEADER.size:
                return
            kind, id, length = _HEADER.unpack(header)
            data, connection = self._read(min(length, 16 * _CHUNK)), self._connections.get(id)
            if kind == _CONTROL:
                yield json.loads(data)
            elif kind == _CONNECT:
                self._connections[id] = _Connection()
                self._start(self._answer, id, *json.loads(data))
            elif connection and kind == _TAKEN:
                connection.window.release()
            elif connection and kind == _RESET:
                connection.reset()
            elif connection:
                connection.incoming.put((kind, data))

    def forward(self, local: socket.socket, host: str, port: int) -> None:
        """Join a socket to a new connection that the other end makes."""
        id = os.urandom(8)
        self._connections[id] = _Connection()
        self._send(_CONNECT, id, json.dumps([host, port]).encode())
        if not self._start(self._carry, id, local):
            local.close()

    def drain(self, *, sending: bool) -> None:
        """What a process sent just before its end must still arrive."""
        deadline = time.monotonic() + _SECONDS_TO_DRAIN
        for connection in list(self._connections.values()):
            done = connection.all_sent if sending else connection.all_delivered
            done.wait(max(0, deadline - time.monotonic()))

    def close(self, **last_message: object) -> None:
        """Nothing is written after it, so another relay can take the stream over."""
        with self._writing:
            if last_message:
                self.say(**last_message)
            self._is_closed = True
        for connection in list(self._connections.values()):
            connection.reset()

    def _send(self, kind: bytes, id: bytes, data: bytes = b"") -> None:
        with self._writing, suppress(OSError):  # `messages` finds that the stream has ended
            if not self._is_closed:
                self._write(_HEADER.pack(kind, id, len(data)) + data)

    def _start(self, work: Callable[..., None], id: bytes, *arguments: object) -> bool:
        try:
            in_background(work, id, *arguments)
        except RuntimeError:  # the container is at its cap of processes
            self._refuse(id)
            return False
        return True

    def _refuse(self, id: bytes) -> None:
        self._connections.pop(id, None)
        self._send(_RESET, id)

    def _answer(self, id: bytes, host: str, port: int) -> None:
        try:
            local = self._connect(host, port)
        except OSError:
            self._refuse(id)
        else:
            self._carry(id, local)

    def _carry(self, id: bytes, local: socket.socket) -> None:
        connection = self._connections[id]
        with local:
            if not self._start(self._deliver, id, local, connection):
                return
            try:
                for data in iter(lambda: local.recv(_CHUNK), b""):
                    connection.window.acquire()
                    if connection.is_reset:
                        break
                    self._send(_DATA, id, data)
                self._send(_END, id)
            except OSError:
                self._send(_RESET, id)
                connection.reset()
            connection.all_sent.set()
            connection.all_delivered.wait()
        self._connections.pop(id, None)

    def _deliver(self, id: bytes, local: socket.socket, connection: _Connection) -> None:
        try:
            kind, data = connection.incoming.get()
            while kind == _DATA:
                local.sendall(data)
                self._send(_TAKEN, id)
                kind, data = connection.incoming.get()
            local.shutdown(socket.SHUT_WR if kind == _END else socket.SHUT_RDWR)
        except OSError:
            self._send(_RESET, id)
            connection.reset()
            with suppress(OSError):
                local.shutdown(socket.SHUT_RDWR)
        connection.all_delivered.set()


def network_name() -> str:
    """The same for processes that share a loopback, and for no others."""
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        return boot.read() + os.readlink("/proc/self/ns/net")
    return os.urandom(8).hex()


def _serve_one_command(relay: Relay) -> bool:
    """The container's end. False once casel has gone."""
    for message in relay.messages():
        if "ports" in message:
            listeners, (stopped, stop) = _listen(message["ports"]), os.pipe()
            relay.say(ready=True, network=network_name())
            in_background(_accept, relay, listeners, stopped)
            if message["reports_ports"]:
                in_background(_report_ports, relay)
        elif "finish" in message:
            os.close(stop)
        else:
            return True
    return False


def _listen(ports: list[int]) -> list[socket.socket]:
    listeners = []
    for port in ports:
        for family, address in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
            with suppress(OSError):
                listener = socket.socket(family)
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                # Commands that share a loopback each relay the same ports.
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                listener.bind((address, port))
                listener.listen(1024)
                listeners.append(listener)
    return listeners


def _accept(relay: Relay, listeners: list[socket.socket], stopped: int) -> None:
    watched: list[Any] = [*listeners, stopped]
    ready: list[Any] = []
    while ready != [stopped]:
        ready = select.select(watched, [], [])[0]
        for listener in set(ready) - {stopped}:
            try:
                relay.forward(_without_delay(listener.accept()[0]), "", listener.getsockname()[1])
            except OSError:
                time.sleep(0.01)  # out of descriptors, until other connections end
    for listener in listeners:
        listener.close()
    os.close(stopped)
    relay.drain(sending=True)
    relay.close(finished=True)


def _report_ports(relay: Relay) -> None:
    """For a job, whose container serves nothing else. Counting is free, and listing is not."""
    counts: list[str] = []
    reported: dict[str, str] = {}
    listed_at = 0.0
    while True:
        now = [row[2] for row in _rows("sockstat") if row[0].startswith("TCP")]
        if now != counts or time.monotonic() > listed_at + _SECONDS_TO_TRUST_COUNTS:
            counts, listed_at, own = now, time.monotonic(), str(os.getuid())
            found = {row[9]: row[1] for row in _rows("tcp") if row[3] == "0A" and row[7] != own}
            if found != reported:
                reported = found
                relay.say(listening=found)
        time.sleep(0.1)


def _rows(table: str) -> Iterator[list[str]]:
    for name in (table, table + "6"):
        with suppress(FileNotFoundError), open("/proc/net/" + name) as file:
            yield from map(str.split, file)


def _without_delay(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _connect(host: str, port: int) -> socket.socket:
    return _without_delay(socket.create_connection((host, port)))


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        with suppress(OSError), open("/proc/self/comm", "w") as name:
            name.write("casel-relay")  # or `pgrep python` would find it
        while _serve_one_command(Relay(sys.stdin.buffer.read, _write, _connect)):
            pass
    finally:
        os._exit(0)
