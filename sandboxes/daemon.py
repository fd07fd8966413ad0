"""Start, find and stop the processes that stay between commands to make the next one quick.

Each has a folder under CASEL_HOME, which only the user can enter and no sandbox shows. It holds a
lock on that folder while it lives, listens on the `socket` in it, and ends when the `pid` file in
it is removed. So no process is ever found or stopped by a number that may have been reused.
"""

import fcntl
import os
import select
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from casel.sandboxes import debug
from casel.sandboxes.system import system

IDLE_SECONDS = 900.0
# One workspace needs several if its callers differ, but not one for each caller.
_MOST_OF_A_KIND = 4
_STOP_SECONDS = 10
_SECONDS_BETWEEN_LOOKS = 0.25  # where no event tells of a removal
_LOCK_VARIABLE = "CASEL_RESIDENT_LOCK"  # the descriptor of the locked folder


def is_enabled() -> bool:
    return os.environ.get("CASEL_RESIDENT") != "0"


def folder_of(state_home: str, name: str) -> str:
    """A name is `KIND.VARIANT`, where the kind includes the workspace."""
    return os.path.join(state_home, "resident", name)


def python_variables() -> dict[str, str]:
    """A process that outlives its caller gets none of that caller's secrets."""
    needed = ("PYTHON", "LANG", "LC_", "LD_", "HOME")
    return {key: value for key, value in os.environ.items() if key.startswith(needed)}


def connect(folder: str, timeout: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        system.connect_in(connection, folder, "socket")
    except OSError:
        connection.close()
        raise
    return connection


def start(folder: str, argv: Sequence[str], env: Mapping[str, str]) -> bool:
    """Start `argv` unless it runs already, and do not wait. False if there are too many."""
    parent, name = os.path.split(folder)
    with suppress(FileExistsError):
        os.mkdir(parent, 0o700)
    kind = name.rpartition(".")[0]
    siblings = [other for other in os.listdir(parent) if other != name]
    alive = [other for other in siblings if not _remove_if_ended(os.path.join(parent, other))]
    if sum(other.rpartition(".")[0] == kind for other in alive) >= _MOST_OF_A_KIND:
        return False
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if _try_lock(lock):
            _empty(lock)
            os.close(os.open("pid", os.O_WRONLY | os.O_CREAT, 0o600, dir_fd=lock))
            debug.log("resident", "start %r", argv)
            with open(f"{parent}.log", "wb") as log:
                # The shell leaves at once, so that the process is no child of this one.
                subprocess.run(
                    ["/bin/sh", "-c", '"$@" &', "sh", *argv],
                    cwd="/",
                    env={**env, _LOCK_VARIABLE: str(lock)},
                    pass_fds=[lock],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                    start_new_session=True,
                )
    finally:
        os.close(lock)
    return True


def stop_all(state_home: str, kind: str = "") -> list[str]:
    """Ask each to end, and wait. Returns the folders of those that have not ended yet."""
    parent = os.path.dirname(folder_of(state_home, "any"))
    try:
        left = [os.path.join(parent, name) for name in os.listdir(parent) if name.startswith(kind)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    deadline = time.monotonic() + _STOP_SECONDS
    while True:
        for folder in left:
            ask_to_end(folder)
        left = [folder for folder in left if not _remove_if_ended(folder)]
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(0.005)


def is_running(folder: str) -> bool:
    """Or starting."""
    return not _remove_if_ended(folder)


def ask_to_end(folder: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(os.path.join(folder, "pid"))


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _remove_if_ended(folder: str) -> bool:
    try:
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return True
    try:
        if ended := _try_lock(lock):
            _remove(folder, lock)
        return ended
    finally:
        os.close(lock)


def _empty(lock: int) -> None:
    for name in ("socket", "pid"):
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=lock)


def _remove(folder: str, lock: int) -> None:
    _empty(lock)
    with suppress(OSError):
        if os.path.samestat(os.stat(folder), os.fstat(lock)):
            os.rmdir(folder)


class Daemon:
    """The started process's own side. It is wanted while the folders in `needs` exist."""

    def __init__(self, folder: str, needs: Sequence[str]) -> None:
        from casel.sandboxes import inotify  # ctypes is slow to import, and callers need none

        self.folder = folder
        self._needs = [os.path.join(folder, "pid"), *needs]
        self._lock = int(os.environ.pop(_LOCK_VARIABLE))
        self.started_ns = os.fstat(self._lock).st_mtime_ns  # on the clock that stamps files
        self.listener = socket.socket(socket.AF_UNIX)
        self._removals = system.file_events()
        # A folder's own event comes only once nobody is in it, so its parent is watched.
        if self._removals:
            for path in self._needs:
                with suppress(OSError):
                    self._removals.add(os.path.dirname(path), inotify.DELETE | inotify.MOVED_FROM)
        with suppress(FileNotFoundError):
            descriptor = os.open("pid", os.O_WRONLY, dir_fd=self._lock)
            os.write(descriptor, b"%d\n" % os.getpid())
            os.close(descriptor)
        self.note_use()

    def is_wanted(self) -> bool:
        return all(map(os.path.exists, self._needs))

    def note_use(self) -> None:
        self._idle_at = time.monotonic() + IDLE_SECONDS

    def listen(self) -> None:
        os.fchdir(self._lock)
        self.listener.bind("socket")
        os.chmod("socket", 0o600)
        os.chdir("/")
        self.listener.listen(128)

    def wait(self, *descriptors: int) -> list[int]:
        """Those that can be read; none when it is time to end."""
        while self.is_wanted() and (seconds := self._idle_at - time.monotonic()) > 0:
            if events := self._removals:
                ready = select.select([*descriptors, events.fileno()], [], [], seconds)[0]
            else:
                ready = select.select(descriptors, [], [], _SECONDS_BETWEEN_LOOKS)[0]
            if events and events.fileno() in ready:
                list(events.read())
            elif ready:
                return ready
        return []

    def close_in_fork(self) -> None:
        """A fork must not keep the lock, or it would count as the process itself."""
        os.close(self._lock)
        if self._removals:
            self._removals.close()

    def close(self) -> None:
        self.listener.close()
        _remove(self.folder, self._lock)
