"""Which of the host's processes are a workspace's jobs, where no namespace sets them apart."""

import fcntl
import os
from contextlib import AbstractContextManager, suppress

from casel.sandboxes.files import temporary_lock
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.process import in_session


def registered(folders: Folders, leader: int) -> AbstractContextManager[None]:
    """The session is a job's during the block. The lock tells it from a number used again."""
    os.makedirs(folder := f"{folders.views}/job-sessions", exist_ok=True)
    return temporary_lock(f"{folder}/{leader}")


def pids(folders: Folders) -> list[int]:
    found = []
    with suppress(FileNotFoundError):
        for name in os.listdir(folder := f"{folders.views}/job-sessions"):
            with suppress(FileNotFoundError), open(f"{folder}/{name}", "rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    found += in_session(int(name))
    return found
