"""Tell a command's processes from the host's, and let it signal only its own.

They carry a mark that children inherit and daemons keep: a value of the limit on file locks, which
Linux has long ceased to apply. Its upper half is the same for all that share a workspace's jobs.
"""

import errno
import os
import signal
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from casel.sandboxes.runners import process
from casel.sandboxes.runners.landlock import kernel
from casel.sandboxes.runners.landlock.monitor import Call, Handler, refusal
from casel.sandboxes.runners.landlock.seccomp import ALLOW, ASK, Rule, Test, is_null

_RLIMIT_LOCKS = 10
_TAKE_A_PID = ("tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "prlimit64")
_KILL_MARKED = """
for round in 1 2 3; do
  for file in $(grep -ls "^Max file locks  *$1 " /proc/[0-9]*/limits); do
    file=${file%/limits}; kill -9 "${file#/proc/}"
  done
done
"""
_adopting = threading.Lock()
_adopters: set[int] = set()


class Processes:
    def __init__(self, shared_by: str | None) -> None:
        """Commands with the same `shared_by` may signal each other, and use each other's ports."""
        group = int.from_bytes(os.urandom(4))
        if shared_by is not None:
            group = zlib.crc32(os.fsencode(shared_by))
        self._mark = (group >> 2 | 1) << 32 | int.from_bytes(os.urandom(4))
        self.first: int | None = None  # which `subprocess` waits for
        self.was_refused = False

    @property
    def prefix(self) -> tuple[str, ...]:
        """Goes before the command's arguments."""
        return ("bash", "-pc", f'ulimit -Sx {self._mark} && exec "$@"', "casel")

    @contextmanager
    def watched(self) -> Iterator[None]:
        """None outlives the block, or this process.

        Orphans are adopted meanwhile: Ubuntu lets a process read only its descendants' memory.
        """
        with process.if_casel_dies("sh", "-c", _KILL_MARKED, "sh", str(self._mark)):
            with _adopting:
                _adopters.add(self._mark)
                kernel.adopt_orphans(True)
            try:
                yield
            finally:
                self.kill()
                with _adopting:
                    _adopters.remove(self._mark)
                    kernel.adopt_orphans(bool(_adopters))

    def own(self) -> list[int]:
        """The command's living processes."""
        return [pid for pid in _all() if _mark_of(pid) == self._mark and _is_alive(pid)]

    def reachable(self) -> list[int]:
        """Its own, and those of the jobs beside it."""
        return [pid for pid in _all() if self._is_reachable(pid)]

    def kill(self) -> None:
        while marked := [pid for pid in _all() if _mark_of(pid) == self._mark]:
            process.send_signal(marked, signal.SIGKILL)
            if not any(map(_is_alive, marked)):
                for pid in marked:
                    self._reap(pid)
                return

    def reap(self) -> None:
        """An adopted process that has ended would otherwise seem to live on."""
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if not self._reap(ended.si_pid):
                    return

    def filter(self) -> Iterator[Rule]:
        yield Rule("tgkill", ALLOW, (Test(2, signal.SIGURG),))  # Go's scheduler sends thousands
        yield Rule("prlimit64", ALLOW, (Test(0, 0),))
        yield Rule("prlimit64", ALLOW, is_null(2))
        yield from (Rule(name, ASK) for name in self.handlers())

    def handlers(self) -> dict[str, Handler]:
        return {
            **dict.fromkeys(_TAKE_A_PID, lambda call: self._require_reachable(call.integer(0))),
            "kill": self._kill,
            "pidfd_send_signal": self._signal_by_descriptor,
        }

    def _kill(self, call: Call) -> None:
        self.reap()
        if (target := call.integer(0)) > 0:
            self._require_reachable(target)
        elif target == -1:
            raise refusal(errno.EPERM)
        elif target and not any(_group_of(pid) == -target for pid in self.reachable()):
            raise refusal(errno.ESRCH)  # no group has both the command's processes and others

    def _signal_by_descriptor(self, call: Call) -> None:
        with open(f"/proc/{call.pid}/fdinfo/{call.integer(0)}") as file:
            _, is_pidfd, rest = file.read().partition("\nPid:")
        if not is_pidfd:
            raise refusal(errno.EBADF)
        self._require_reachable(int(rest.split()[0]))

    def _require_reachable(self, pid: int) -> None:
        if pid > 0 and self._is_reachable(pid):
            return
        if not os.path.exists(f"/proc/{pid}"):
            raise refusal(errno.ESRCH)
        self.was_refused = True
        raise refusal(errno.EPERM)

    def _is_reachable(self, pid: int) -> bool:
        return _mark_of(pid) >> 32 == self._mark >> 32

    def _reap(self, pid: int) -> bool:
        if self.first in (None, pid) or _mark_of(pid) != self._mark:
            return False
        with suppress(ChildProcessError):
            return os.waitpid(pid, os.WNOHANG)[0] == pid
        return False


def _all() -> Iterator[int]:
    return map(int, filter(str.isdecimal, os.listdir("/proc")))


def _mark_of(pid: int) -> int:
    try:
        return kernel.soft_limit(pid, _RLIMIT_LOCKS)
    except OSError:  # it has ended, or is another user's
        return 0


def _is_alive(pid: int) -> bool:
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read(512).rpartition(b") ")[2][:1] not in b"ZX"
    return False


def _group_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getpgid(pid)
    return None
