"""The debug log: each decision, sandbox command line and git call, through `logging`.

Importing `logging` costs more than most of what is logged, so a program that has not imported it
gets no records.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class Words:
    """A command line in a record: quoted for a shell, but only if the record is shown."""

    def __init__(self, argv: Sequence[str]) -> None:
        self._argv = argv

    def __str__(self) -> str:
        import shlex

        return shlex.join(self._argv)


def log(topic: str, message: str, *values: object) -> None:
    """A record at DEBUG level for the logger `casel.TOPIC`."""
    if logging := sys.modules.get("logging"):
        logging.getLogger(f"casel.{topic}").debug(message, *values)


@contextmanager
def timed(topic: str, message: str, *values: object) -> Iterator[None]:
    """Log the block when it ends, with the time that it took."""
    started = time.perf_counter()
    try:
        yield
    finally:
        log(topic, f"{message} (%.1f ms)", *values, (time.perf_counter() - started) * 1000)
