"""Who listens on a machine that has no network namespaces: the host, and a workspace's jobs."""

import os
import socket
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import psutil

from casel.sandboxes.base import Address

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Listeners(NamedTuple):
    ports: dict[int, str]  # of TCP, each with an address at which it is reached
    sockets: set[str]  # the real paths of Unix sockets


def of_processes(pids: Iterable[int]) -> Listeners:
    found = Listeners({}, set())
    for pid in pids:
        with suppress(psutil.Error, OSError):  # it has ended, or is another user's
            for one in psutil.Process(pid).net_connections("all"):
                if one.status == psutil.CONN_LISTEN:
                    found.ports[one.laddr.port] = _LOOPBACK.get(one.laddr.ip, one.laddr.ip)
                elif str(one.laddr).startswith("/"):
                    found.sockets.add(os.path.realpath(str(one.laddr)))
    return found


def of_mac() -> Listeners:
    """netstat knows those of all users. psutil is slower, and knows only this one's."""
    table = subprocess.run(["/usr/sbin/netstat", "-an"], capture_output=True).stdout
    found = from_netstat(os.fsdecode(table))
    if found.ports:
        return found
    own = of_processes(psutil.pids())  # macOS keeps the table of TCP from some callers
    return Listeners(own.ports, own.sockets | found.sockets)


def from_netstat(table: str) -> Listeners:
    found = Listeners({}, set())
    for row in (line.split(None, 8) for line in table.splitlines()):
        if len(row) >= 6 and row[0].startswith("tcp") and row[5] == "LISTEN":
            if (port := row[3].rpartition(".")[2]).isdecimal():
                found.ports[int(port)] = "localhost"
        elif len(row) == 9 and row[1] in ("stream", "dgram") and row[8].startswith("/"):
            found.sockets.add(row[8])
    return found._replace(sockets=set(map(os.path.realpath, found.sockets)))


class HostNetwork:
    """That of a job on a Mac."""

    def __init__(self, pids: Callable[[], list[int]]) -> None:
        self._pids = pids

    def listening(self) -> dict[int, Address]:
        ports = of_processes(self._pids()).ports
        return {port: Address(host, port) for port, host in ports.items()}

    def is_the_hosts(self) -> bool:
        return True

    def connect(self, address: Address) -> socket.socket:
        return socket.create_connection(address)
