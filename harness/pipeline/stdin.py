"""Piped input, kept so that a command can be tried twice or approved later."""

import os
import select
import stat
import threading
from collections.abc import Callable, Iterator

from casel.harness.journal.timeline import Journal
from casel.sandboxes.runners.output import CHUNK

_SILENCE = 1.0  # seconds; agents' hosts leave a pipe open that nobody writes to


class PipedInput:
    """Each call gives the input from its start, reading the pipe only as far as is asked."""

    def __init__(self, descriptor: int, folder: str) -> None:
        self._descriptor = descriptor
        self._path = os.path.join(folder, f"input-{os.urandom(4).hex()}")
        self._spool: int | None = None
        self._size = 0
        self._ended = False
        self._reading = threading.Lock()

    def __call__(self) -> Iterator[bytes]:
        offset = 0
        while offset < self._size or self._read_past(offset):
            assert self._spool is not None
            chunk = os.pread(self._spool, CHUNK, offset)
            offset += len(chunk)
            yield chunk

    def is_silent(self) -> bool:
        return not self._size and not select.select([self._descriptor], [], [], _SILENCE)[0]

    def _read_past(self, offset: int) -> bool:
        with self._reading:
            if offset == self._size and not self._ended:
                chunk = os.read(self._descriptor, CHUNK)
                self._ended = not chunk
                if self._spool is None:
                    self._spool = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
                    os.unlink(self._path)
                with open(self._spool, "ab", closefd=False) as spool:
                    spool.write(chunk)
                self._size += len(chunk)
            return offset < self._size


def piped_input(folder: str) -> PipedInput | None:
    """This process's standard input, unless it is a terminal or has ended."""
    try:
        if stat.S_ISCHR(os.fstat(0).st_mode):
            return None
    except OSError:
        return None
    poll = select.poll()
    poll.register(0, select.POLLIN)
    return None if poll.poll(0) == [(0, select.POLLHUP)] else PipedInput(0, folder)


def save_input(journal: Journal, source: Callable[[], Iterator[bytes]]) -> str | None:
    """Store all of it, and return its digest."""
    if isinstance(source, PipedInput) and source.is_silent():
        return None
    path = os.path.join(journal.folder, f"input-{os.urandom(4).hex()}")
    try:
        with open(path, "wb") as file:
            file.writelines(source())
        version = journal.store.identify(path, keep=True)
    finally:
        os.unlink(path)
    return version.digest if version and version.size else None
