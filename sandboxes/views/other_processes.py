"""What other processes do in a workspace: where they work, and whether they wrote to a file.

Linux does not say who wrote to a file, but it counts the bytes that each process writes.
"""

import os
from contextlib import suppress

from casel.sandboxes.files import look


class OtherWriters:
    def __init__(self) -> None:
        """Start counting."""
        self._at_start = {pid: _bytes_written(pid) for pid in _processes()}

    def may_have_written(self, file: str, least: int) -> bool:
        """Whether one wrote `least` bytes or more, to any file. True where that is not known."""
        found = look(file)
        holders = [pid for pid in _processes() if found and _has_open(pid, found)]
        for pid in holders:
            before, now = self._at_start.get(pid), _bytes_written(pid)
            if before is None or now is None or now - before >= least:
                return True
        return not holders


def working_folders() -> set[str]:
    """The current folders of the processes that can be seen."""
    found = set()
    for pid in _processes():
        with suppress(OSError):
            found.add(os.readlink(f"/proc/{pid}/cwd"))
    return found


def _processes() -> list[int]:
    """Importing psutil would cost a command in place more than all of this does."""
    with suppress(FileNotFoundError):
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return []


def _bytes_written(pid: int) -> int | None:
    with suppress(OSError, IndexError), open(f"/proc/{pid}/io", "rb", buffering=0) as file:
        return int(file.read(200).partition(b"wchar:")[2].split()[0])
    return None


def _has_open(pid: int, file: os.stat_result) -> bool:
    """By inode: a job may know the file by another path."""
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.path.samestat(os.stat(f"/proc/{pid}/fd/{name}"), file):
                    return True
    return False
