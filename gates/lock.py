"""Let one casel at a time write to a repository's refs and checkouts."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from casel.sandboxes import git
from casel.sandboxes.errors import FailedError

_MOST_SECONDS = 300


@contextmanager
def repository_lock(root: str) -> Iterator[int]:
    """For `Repository.holding`. It is taken on git's folder, so no file is left there."""
    lock = os.open(folder := git.common_folder(root), os.O_RDONLY)
    try:
        deadline = time.monotonic() + _MOST_SECONDS
        while not _try(lock):
            if time.monotonic() > deadline:
                raise FailedError(f"another process keeps {folder} locked: `fuser` names it")
            time.sleep(0.02)
        yield lock
    finally:
        os.close(lock)


def _try(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
