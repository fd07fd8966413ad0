"""Listen and connect on the loopback of another process's network namespace.

A socket belongs for good to the namespace in which it was made. A forked child enters that
namespace, makes the sockets and hands them back, so no helper has to start or stay in the sandbox.
"""

import _socket  # `socket` takes longer to import than all of this takes to run
import ctypes
import errno
import fcntl
import os
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

_NS_GET_USERNS = 0xB701
_IP_FREEBIND = 15
_BACKLOG = 1024
_MAX_SOCKETS = 253  # in one message
_INT = struct.Struct("i")


def listen_in(pid: int, ports: Sequence[int]) -> list[int]:
    """Descriptors of sockets that listen at these ports, less those that are in use there."""
    return _made_in(pid, lambda: _listeners(ports))


def sockets_in(pid: int, family: int, count: int) -> list[int]:
    """Descriptors of TCP sockets that can connect to a port there."""
    return _made_in(pid, lambda: [_socket.socket(family).detach() for _ in range(count)])


def owner_of(namespace: int) -> int:
    """A descriptor of the user namespace that owns this one."""
    return fcntl.ioctl(namespace, _NS_GET_USERNS)


def _made_in(pid: int, make: Callable[[], list[int]]) -> list[int]:
    setns = ctypes.CDLL(None, use_errno=True).setns
    ours, theirs = _socket.socketpair()
    with open(f"/proc/{pid}/ns/net", "rb", 0) as network, closing(ours):
        with closing(theirs):
            if (child := os.fork()) == 0:
                status = errno.EIO
                try:
                    # Only the user namespace that owns a network gives the right to enter it.
                    setns(owner_of(network.fileno()), 0)  # the next call tells if this failed
                    if setns(network.fileno(), 0):
                        raise OSError(ctypes.get_errno(), "setns")
                    _hand_over(make(), theirs)
                    status = 0
                except OSError as error:
                    status = error.errno or status
                finally:
                    os._exit(status)
        space = _socket.CMSG_SPACE(_MAX_SOCKETS * _INT.size)
        answered, messages, _, _ = ours.recvmsg(1, space, _socket.MSG_CMSG_CLOEXEC)
    if not answered:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        raise OSError(status, os.strerror(status))
    # The child takes longer to end than to do its work, and the command need not wait for that.
    threading.Thread(target=os.waitpid, args=(child, 0), daemon=True).start()
    return [descriptor for _, _, data in messages for (descriptor,) in _INT.iter_unpack(data)]


def _listeners(ports: Sequence[int]) -> list[int]:
    descriptors = []
    for port in ports:
        for family, address in (_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"):
            with suppress(OSError):
                listener = _socket.socket(family)
                # The sandbox may not have brought its loopback up yet.
                listener.setsockopt(_socket.IPPROTO_IP, _IP_FREEBIND, 1)
                # Commands that share a namespace each relay the same ports.
                listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEPORT, 1)
                listener.bind((address, port))
                listener.listen(_BACKLOG)
                descriptors.append(listener.detach())
    return descriptors


def _hand_over(descriptors: Sequence[int], channel: _socket.socket) -> None:
    rights = b"".join(map(_INT.pack, descriptors))
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
