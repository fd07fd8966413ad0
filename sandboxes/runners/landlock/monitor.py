"""Answer the calls at which the seccomp filter has stopped a command."""

import errno
import fcntl
import os
import select
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress

from casel.sandboxes import debug
from casel.sandboxes.runners.landlock import kernel

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_REQUEST = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_CONTINUE = _WAKE_ON_SAME_CPU = 1
_PATH_MAX = 4096
_IDLE_MS = 50


class Call:
    """One that is waiting for its answer."""

    def __init__(self, listener: int, request: bytearray) -> None:
        self._listener = listener
        self.id, self.pid, _, self.number, _, _, *arguments = _REQUEST.unpack(request)
        self.arguments: list[int] = arguments

    def integer(self, index: int) -> int:
        """An argument whose type is `int`."""
        return ((self.arguments[index] & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000

    def read(self, address: int, size: int) -> bytes:
        """Less than `size` where the caller's memory ends."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise refusal(errno.EFAULT) from None
        finally:
            os.close(memory)

    def write(self, address: int, data: bytes) -> None:
        with open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def text(self, index: int) -> str:
        return os.fsdecode(self.read(self.arguments[index], _PATH_MAX).partition(b"\0")[0])

    def give(self, descriptor: int, flags: int) -> int:
        """Copy a descriptor into the caller, and return its number there."""
        request = bytearray(struct.pack("QIIII", self.id, 0, descriptor, 0, flags))
        number: int = fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request)
        return number


# Returns None to let the kernel make the call, or its result. Raises the error that it must get.
Handler = Callable[[Call], int | None]


def refusal(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def serve(
    listener: int, stopped: int, handlers: Mapping[str, Handler], when_idle: Callable[[], None]
) -> None:
    """Until `stopped` can be read, or no process is left."""
    by_number = {kernel.NUMBERS[n]: one for n, one in handlers.items() if n in kernel.NUMBERS}
    with suppress(OSError):  # from Linux 6.6 on
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_SAME_CPU)
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    poll.register(stopped, select.POLLIN)
    while True:
        if not (ready := poll.poll(_IDLE_MS)):
            when_idle()
        elif ready != [(listener, select.POLLIN)]:
            return
        else:
            with suppress(FileNotFoundError, InterruptedError):  # the caller got a signal
                fcntl.ioctl(listener, _RECEIVE, request := bytearray(_REQUEST.size))
                call = Call(listener, request)
                fcntl.ioctl(listener, _SEND, _response(call, by_number[call.number]))


def _response(call: Call, handler: Handler) -> bytes:
    try:
        result = handler(call)
    except OSError as error:
        return _RESPONSE.pack(call.id, 0, -(error.errno or errno.EPERM), 0)
    except (ValueError, OverflowError, struct.error) as error:
        debug.log("sandbox", "system call %s has bad arguments: %s", call.number, error)
        return _RESPONSE.pack(call.id, 0, -errno.EINVAL, 0)
    return _RESPONSE.pack(call.id, result or 0, 0, _CONTINUE if result is None else 0)
