"""Start a process under Landlock and the seccomp filter, and answer its calls.

Both bind only the thread that asks for them, and what it starts. So a short-lived thread confines
itself and starts the process: nothing is forked, and no helper program runs.
"""

import errno
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue

from casel.sandboxes.runners.landlock import kernel, monitor, seccomp
from casel.sandboxes.runners.landlock.file_calls import FileCalls
from casel.sandboxes.runners.landlock.processes import Processes
from casel.sandboxes.runners.landlock.ruleset import ruleset
from casel.sandboxes.runners.landlock.seccomp import Rule, Test, fail
from casel.sandboxes.runners.landlock.socket_calls import Openings, SocketCalls
from casel.sandboxes.runners.path_rules import PathRules
from casel.sandboxes.runners.process import Process

# Programs do without these, as on an older kernel. io_uring would make calls that no filter sees,
# and the kernel's keyrings hold the user's keys.
_MISSING = (
    *("io_uring_setup", "add_key", "keyctl", "request_key"),
    *("setxattrat", "removexattrat", "file_setattr"),
)
# TIOCSTI and TIOCLINUX type into a terminal; FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR are `chattr`.
_REFUSED_IOCTLS = (0x5412, 0x541C, 0x40086602, 0x401C5820)

if sys.version_info < (3, 11, 4):
    # These keep all threads waiting until a child has started, and it may be waiting for ours.
    subprocess._USE_VFORK = False  # type: ignore[misc]


class Domain:
    """What one command's processes may do. The word is Landlock's."""

    def __init__(
        self, rules: PathRules, openings: Openings, abi: int, shared_by: str | None = None
    ) -> None:
        """`shared_by` is as for `Processes`."""
        self._rules = rules._replace(access={"/dev": "deny", "/dev/shm": "write", **rules.access})
        self._abi = abi
        self._is_shared = shared_by is not None
        self._files = FileCalls(self._rules, abi)
        self.processes = Processes(shared_by)
        self.sockets = SocketCalls(openings, self.processes.reachable)

    def filter(self) -> Iterator[Rule]:
        yield from (Rule(name, fail(errno.ENOSYS)) for name in _MISSING)
        yield from (Rule("ioctl", fail(errno.EPERM), (Test(1, n),)) for n in _REFUSED_IOCTLS)
        for part in (self._files, self.sockets, self.processes):
            yield from part.filter()

    @contextmanager
    def started(
        self, start: Callable[[tuple[str, ...]], Process], *, keeps_file_rights: bool = False
    ) -> Iterator[Process]:
        """`start` is given the words that go before its own. The block's end kills what is left.

        With `keeps_file_rights`, root can still change other users' files, within the rules.
        """
        listeners: SimpleQueue[int | None] = SimpleQueue()
        outcomes: list[Process | Exception] = []
        code = seccomp.program(self.filter())

        def confine_and_start(rules: int) -> None:
            try:
                kernel.drop_privileges(keeps_file_rights=keeps_file_rights)
                kernel.call("landlock_restrict_self", rules, 0)
                listeners.put(seccomp.install(code))
                outcomes.append(start(self.processes.prefix))
            except Exception as error:
                outcomes.append(error)

        with ExitStack() as stack:
            stopped, stop = os.pipe()
            stack.callback(os.close, stopped)
            stack.callback(os.close, stop)
            answering = threading.Thread(target=self._serve, args=(listeners, stopped), daemon=True)
            answering.start()
            stack.callback(answering.join)
            stack.callback(os.write, stop, b".")
            stack.callback(listeners.put, None)
            stack.enter_context(self.processes.watched())
            with ruleset(self._rules, self._abi, scopes_signals=not self._is_shared) as rules:
                starting = threading.Thread(target=confine_and_start, args=(rules,), daemon=True)
                stack.callback(_end, starting, outcomes)
                starting.start()
                starting.join()
            if isinstance(child := outcomes[0], Exception):
                raise child
            self.processes.first = child.pid
            yield child

    def _serve(self, listeners: SimpleQueue[int | None], stopped: int) -> None:
        if (listener := listeners.get()) is None:
            return
        handlers = self._files.handlers() | self.sockets.handlers() | self.processes.handlers()
        try:
            monitor.serve(listener, stopped, handlers, self.processes.reap)
        finally:
            os.close(listener)


def _end(starting: threading.Thread, outcomes: list[Process | Exception]) -> None:
    """After an interrupt, the process may start late, and have no mark yet to be found by."""
    if starting.is_alive():
        starting.join()
    for child in outcomes:
        if not isinstance(child, Exception):
            child.kill()
