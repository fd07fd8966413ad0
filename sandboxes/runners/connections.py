"""Failed connections, from the counters of a command's network namespace."""

import os
from contextlib import suppress
from typing import NamedTuple


class Connections(NamedTuple):
    unroutable: int = 0  # to another machine, or to a name server
    refused: int = 0  # on loopback
    accepted: int = 0

    def since(self, earlier: "Connections") -> "Connections":
        return Connections(*(now - before for now, before in zip(self, earlier, strict=True)))


class Counters:
    """Open them before the command starts: the open file outlives the namespace's processes."""

    def __init__(self, pid: int | None) -> None:
        self._descriptor = None
        if pid:
            with suppress(OSError):  # the sandbox failed to start, which its runner reports
                self._descriptor = os.open(f"/proc/{pid}/net/snmp", os.O_RDONLY)
        self._first = Connections()
        self._first = self.read()

    def read(self) -> Connections:
        """Since they were opened."""
        if self._descriptor is None:
            return Connections()
        return from_snmp(os.pread(self._descriptor, 1 << 16, 0)).since(self._first)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


def from_snmp(content: bytes) -> Connections:
    """Read /proc/net/snmp, in which a line of names comes before each line of numbers."""
    rows = [line.split() for line in content.splitlines()]
    counters = {
        names[0] + name: int(number)
        for names, numbers in zip(rows[::2], rows[1::2], strict=False)
        for name, number in zip(names[1:], numbers[1:], strict=False)
        if number.isdigit()
    }
    # A name server on loopback, such as systemd's, is not there either.
    unroutable = counters.get(b"Ip:OutNoRoutes", 0)
    if counters.get(b"Udp:NoPorts") and _name_server_is_local():
        unroutable += counters[b"Udp:NoPorts"]
    return Connections(
        unroutable, counters.get(b"Tcp:AttemptFails", 0), counters.get(b"Tcp:PassiveOpens", 0)
    )


def _name_server_is_local() -> bool:
    try:
        with open("/etc/resolv.conf", "rb") as file:
            servers = [line.split()[-1] for line in file if line.startswith(b"nameserver")]
    except OSError:
        return True
    return not servers or any(server.startswith((b"127.", b"::1")) for server in servers)
