"""Whether other processes wrote to a file.

No system says who did, but Linux counts the bytes that each process writes.
"""

from casel.sandboxes.files import look
from casel.sandboxes.system import system


class OtherWriters:
    def __init__(self) -> None:
        """Start counting."""
        self._at_start = system.bytes_written()

    def may_have_written(self, file: str, least: int) -> bool:
        """Whether one wrote `least` bytes or more, to any file. True where that is not known."""
        found = look(file)
        holders = system.holders(found) if found else []
        before, now = self._at_start, system.bytes_written()
        for pid in holders:
            if pid not in before or pid not in now or now[pid] - before[pid] >= least:
                return True
        return not holders
