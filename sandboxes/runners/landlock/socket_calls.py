"""Let a command reach the proxy, its own servers and those of the jobs, and nothing else.

Landlock knows only TCP, and only by port. So each address is judged here, by who listens at it.
"""

import _socket  # `socket` is slow to import
import errno
import os
import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from casel.sandboxes.files import is_within
from casel.sandboxes.runners.connections import Connections
from casel.sandboxes.runners.landlock.file_calls import as_seen_by
from casel.sandboxes.runners.landlock.monitor import Call, Handler, refusal
from casel.sandboxes.runners.landlock.seccomp import ALLOW, ASK, Rule, Test, fail, is_null

_INTERNET = (_socket.AF_INET, _socket.AF_INET6)
_PROTOCOLS = (0, _socket.IPPROTO_TCP, _socket.IPPROTO_UDP)
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
_NAME_SERVER = 53
_MAX_ADDRESS, _MAX_MESSAGES = 128, 1024
_MESSAGE = struct.Struct("QI52x")  # of `sendmmsg`; it starts with the address and its length
_LISTENING = b"0A"


class Openings(NamedTuple):
    """What of the host a command may connect to."""

    network: bool = False  # all of it
    services: bool = False  # and all Unix sockets
    sockets: Sequence[str] = ()
    ports: Collection[int] = ()  # that the settings list
    gateway: Mapping[int, int] = {}  # for each port that casel answers, where it listens


class SocketCalls:
    def __init__(self, openings: Openings, reachable: Callable[[], list[int]]) -> None:
        """`reachable` lists the processes whose sockets the command may use."""
        self._openings = openings
        self._reachable = reachable
        self._holders: dict[object, tuple[str, str]] = {}  # by address: a /proc link, its target
        self._unroutable = self._refused = 0
        self.used_a_port = False
        self.refused_sockets: dict[str, None] = {}

    @property
    def connections(self) -> Connections:
        return Connections(self._unroutable, self._refused)

    def filter(self) -> Iterator[Rule]:
        if self._openings.services:
            return
        for family in (_socket.AF_UNIX, _socket.AF_NETLINK):
            yield Rule("socket", ALLOW, (Test(0, family),))
        for family in _INTERNET:
            yield Rule("socket", ALLOW if self._openings.network else ASK, (Test(0, family),))
        yield Rule("socket", fail(errno.EAFNOSUPPORT))
        yield Rule("sendto", ALLOW, is_null(4))
        yield from (Rule(name, ASK) for name in ("connect", "sendto", "sendmsg", "sendmmsg"))

    def handlers(self) -> dict[str, Handler]:
        return {
            "socket": _loopback_socket,
            "connect": lambda call: self._judge(call, call.arguments[1], call.integer(2)),
            "sendto": lambda call: self._judge(call, call.arguments[4], call.integer(5)),
            "sendmsg": lambda call: self._judge_messages(call, 1),
            "sendmmsg": lambda call: self._judge_messages(call, call.integer(2)),
        }

    def _judge_messages(self, call: Call, count: int) -> None:
        size = _MESSAGE.size * min(count, _MAX_MESSAGES)
        headers = call.read(call.arguments[1], size).ljust(size, b"\0")
        for pointer, length in set(_MESSAGE.iter_unpack(headers)):
            self._judge(call, pointer, length)

    def _judge(self, call: Call, pointer: int, length: int) -> None:
        if not pointer or length < 2:
            return
        address = call.read(pointer, min(length, _MAX_ADDRESS))
        (family,) = struct.unpack_from("H", address)
        if family == _socket.AF_UNIX:
            self._judge_unix(call, address[2:])
        elif family in _INTERNET and not self._openings.network:
            host = address[4:8] if family == _socket.AF_INET else address[8:24]
            if not _is_loopback(host):
                self._unroutable += 1
                raise refusal(errno.ENETUNREACH)
            self._judge_port(call, pointer, int.from_bytes(address[2:4]))

    def _judge_port(self, call: Call, pointer: int, port: int) -> None:
        socket = f"/proc/{call.pid}/fd/{call.integer(0)}"
        is_tcp = os.getxattr(socket, "system.sockprotoname").startswith(b"TCP")
        if is_tcp and port in self._openings.gateway and port not in self._openings.ports:
            if (answering := self._openings.gateway[port]) != port:
                call.write(pointer + 2, answering.to_bytes(2))
            return
        if self._is_still_held(key := (is_tcp, port)):
            return
        servers = _servers_at(port, is_tcp)
        if servers and self._are_reachable(servers, key):
            return
        if is_tcp and port in self._openings.ports:
            self.used_a_port = True
            return
        if port == _NAME_SERVER:  # Docker's has no socket at that port
            self._unroutable += 1
        elif servers:
            self._refused += 1
        elif not is_tcp:
            return  # nobody gets it
        raise refusal(errno.ECONNREFUSED)

    def _judge_unix(self, call: Call, name: bytes) -> None:
        if name.startswith(b"\0"):
            path = os.fsdecode(name.replace(b"\0", b"@"))  # as /proc shows an abstract name
        else:
            path = as_seen_by(call.pid, os.fsdecode(name.partition(b"\0")[0]))
            path = os.path.realpath(path, strict=True)
            if any(is_within(path, allowed) for allowed in self._openings.sockets):
                return
        if self._is_still_held(path):
            return
        bound = _bound_at(path)
        if bound and self._are_reachable(bound, path):
            return
        self.refused_sockets[path] = None
        # A client that is told "refused" may take a live server's socket for stale, and delete it.
        raise refusal(errno.EACCES if bound else errno.ECONNREFUSED)

    def _is_still_held(self, address: object) -> bool:
        link, socket = self._holders.get(address, ("", ""))
        with suppress(OSError):
            if os.readlink(link) == socket:
                return True
        self._holders.pop(address, None)
        return False

    def _are_reachable(self, inodes: set[int], address: object) -> bool:
        missing = {f"socket:[{inode}]" for inode in inodes}
        for link, target in _open_files(self._reachable()):
            missing.discard(target)
            if not missing:
                self._holders[address] = link, target
                return True
        return False


def _loopback_socket(call: Call) -> int:
    """Tied to the loopback device, so that no other machine reaches a server on 0.0.0.0."""
    family, flags, protocol = (call.integer(index) for index in range(3))
    kind = flags & ~(_socket.SOCK_CLOEXEC | _socket.SOCK_NONBLOCK)
    if kind not in (_socket.SOCK_STREAM, _socket.SOCK_DGRAM):
        raise refusal(errno.EPERM)
    if protocol not in _PROTOCOLS:
        raise refusal(errno.EPROTONOSUPPORT)
    with closing(_socket.socket(family, kind, protocol)) as socket:
        socket.setblocking(not flags & _socket.SOCK_NONBLOCK)
        socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
        return call.give(socket.fileno(), flags & os.O_CLOEXEC)


def _is_loopback(host: bytes) -> bool:
    if len(host) == 16:
        host = host.removeprefix(_IPV4_IN_IPV6)
    if len(host) == 4:
        return host[0] == 127 or not any(host)
    return len(host) == 16 and int.from_bytes(host) <= 1


def _servers_at(port: int, is_tcp: bool) -> set[int]:
    """The inodes of the sockets."""
    found, ending = set(), b":%04X" % port
    for table in ("tcp", "tcp6") if is_tcp else ("udp", "udp6"):
        with suppress(FileNotFoundError), open(f"/proc/net/{table}", "rb", 1024) as file:
            next(file)
            for row in map(bytes.split, file):
                if is_tcp and row[3] != _LISTENING:
                    break  # those come first, and the rest is slow to list
                if row[1].endswith(ending):
                    found.add(int(row[9]))
    return found


def _bound_at(path: str) -> set[int]:
    """The inodes of the sockets that take connections or datagrams there."""
    with open("/proc/net/unix", "rb") as table:
        rows = [line.rstrip(b"\n").split(None, 7) for line in table][1:]
    found = set()
    for _, _, _, flags, kind, _, inode, name in (row for row in rows if len(row) == 8):
        takes_any = int(flags, 16) or int(kind, 16) == _socket.SOCK_DGRAM
        if takes_any and _may_name(os.fsdecode(name), path):
            found.add(int(inode))
    return found


def _may_name(name: str, path: str) -> bool:
    """The kernel lists a name as its server spelled it, which may be from a folder now unknown."""
    if name.startswith("@") or path.startswith("@"):
        return name == path
    if os.path.basename(name) != os.path.basename(path):
        return False
    is_relative = not name.startswith("/") or name.startswith("/proc/")
    return is_relative or os.path.realpath(name) == path


def _open_files(pids: list[int]) -> Iterator[tuple[str, str]]:
    for pid in pids:
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    yield (link := f"/proc/{pid}/fd/{name}"), os.readlink(link)
