"""Offer the ports at which a job listens on the host's loopback, and nowhere else."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from casel.sandboxes.base import Address, JobNetwork
from casel.sandboxes.network.namespace import sockets_in
from casel.sandboxes.network.transfer import join, without_delay

_LISTENING = "0A"
_SECONDS_TO_TRUST_COUNTS = 3  # one socket may have closed as another opened
_SOCKETS_AT_ONCE = 16  # making any costs a fork


class PublishedPorts:
    def __init__(self, network: JobNetwork) -> None:
        self._network = network
        self._own: dict[int, Address] = {}
        self._listeners: dict[int, socket.socket] = {}
        self.taken: set[int] = set()  # by another program on the host

    @property
    def ports(self) -> list[int]:
        return sorted(self._own)

    def refresh(self) -> None:
        """Follow the job."""
        with suppress(OSError):
            self._own = self._network.listening()
            if not self._network.is_the_hosts():
                self._publish()

    def close(self) -> None:
        self._own = {}
        self._publish()

    def _publish(self) -> None:
        for port in self._listeners.keys() - self._own.keys():
            with self._listeners.pop(port) as listener:
                listener.shutdown(socket.SHUT_RDWR)  # wakes the thread that accepts
        self.taken = set()
        for port in self._own.keys() - self._listeners.keys():
            try:
                listener = socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
            except OSError:
                self.taken.add(port)
                continue
            self._listeners[port] = listener
            threading.Thread(target=self._accept, args=(listener, port), daemon=True).start()

    def _accept(self, listener: socket.socket, port: int) -> None:
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                threading.Thread(target=self._connect, args=(client, port), daemon=True).start()

    def _connect(self, client: socket.socket, port: int) -> None:
        with client, suppress(OSError, KeyError), self._network.connect(self._own[port]) as server:
            without_delay(client, server)
            join(client, server)


class NamespaceNetwork:
    """That of a job on this kernel."""

    def __init__(self, pids: Callable[[], list[int]], known: Callable[[], list[int]]) -> None:
        """`known` is quick, and gives some of the processes that `pids` would list."""
        self._pids = pids
        self._known = known
        self._pid = 0  # any process of the job
        self._seen: dict[str, Address] = {}  # all listening sockets in the job's network, by inode
        self._counts: list[str] = []
        self._listed_at = 0.0
        self._own: dict[int, Address] = {}
        self._spare: dict[int, list[int]] = {socket.AF_INET: [], socket.AF_INET6: []}
        self._spare_lock = threading.Lock()

    def listening(self) -> dict[int, Address]:
        self._pid = next(iter(self._known()), self._pid)
        if (seen := self._listening_now(self._pid)) != self._seen:
            self._seen, own = seen, _sockets_of(self._pids())
            self._own = {seen[inode].port: seen[inode] for inode in seen.keys() & own}
        return self._own

    def is_the_hosts(self) -> bool:
        return os.path.samefile(f"/proc/{self._pid}/ns/net", "/proc/self/ns/net")

    def connect(self, address: Address) -> socket.socket:
        server = self._socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET)
        try:
            server.connect(address)
        except OSError:
            server.close()
            raise
        return server

    def _listening_now(self, pid: int) -> dict[str, Address]:
        """Listing them walks a table of the whole kernel, while counting them is free."""
        counts = _socket_counts(pid)
        if counts == self._counts and time.monotonic() < self._listed_at + _SECONDS_TO_TRUST_COUNTS:
            return self._seen
        self._counts, self._listed_at = counts, time.monotonic()
        return _listening(pid)

    def _socket(self, family: int) -> socket.socket:
        with self._spare_lock:
            spare = self._spare[family]
            if not spare:
                spare += sockets_in(self._pid, family, _SOCKETS_AT_ONCE)
            return socket.socket(fileno=spare.pop())


def _socket_counts(pid: int) -> list[str]:
    counts = []
    for table in ("sockstat", "sockstat6"):
        with suppress(FileNotFoundError), open(f"/proc/{pid}/net/{table}") as file:
            counts += [line.split()[2] for line in file if line.startswith("TCP")]
    return counts


def _listening(pid: int) -> dict[str, Address]:
    found = {}
    for table in ("tcp", "tcp6"):
        if not os.path.exists(path := f"/proc/{pid}/net/{table}") and table == "tcp6":
            continue
        with open(path) as file:
            for row in map(str.split, file):
                if row[3] == _LISTENING:
                    found[row[9]] = address_from(row[1])
    return found


def address_from(text: str) -> Address:
    """The kernel prints an address as 32-bit numbers, each in the machine's byte order."""
    digits, _, port = text.partition(":")
    family = socket.AF_INET if len(digits) == 8 else socket.AF_INET6
    words = (int(digits[start : start + 8], 16) for start in range(0, len(digits), 8))
    host = socket.inet_ntop(family, b"".join(socket.ntohl(word).to_bytes(4) for word in words))
    return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), int(port, 16))


def _sockets_of(pids: list[int]) -> set[str]:
    inodes = set()
    for pid in pids:
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    target = os.readlink(f"/proc/{pid}/fd/{name}")
                    inodes.add(target.removeprefix("socket:[").removesuffix("]"))
    return inodes
