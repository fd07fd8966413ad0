"""Let a waiting fork copy its memory ahead of time.

A fork shares its parent's pages until it writes to one, and Python writes to each object that it
uses. Those faults would be half the time of a hook's decision.
"""

import ctypes
from collections.abc import Callable, Iterator

_POPULATE_READ, _POPULATE_WRITE = 22, 23  # an older kernel refuses them, which does no harm
_STEP_BYTES = 1 << 19


def copy_until(is_called: Callable[[], object]) -> None:
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    for start, end, advice in _mappings():
        for address in range(start, end, _STEP_BYTES):
            if is_called():
                return
            madvise(address, min(_STEP_BYTES, end - address), advice)


def _mappings() -> Iterator[tuple[int, int, int]]:
    with open("/proc/self/maps", "rb") as table:
        rows = [line.split() for line in table]
    for addresses, rights, *_ in rows:
        start, end = (int(number, 16) for number in addresses.split(b"-"))
        if rights == b"rw-p":
            yield start, end, _POPULATE_WRITE
        elif rights == b"r-xp":
            yield start, end, _POPULATE_READ
