"""What helps to find a fault in casel: the debug log, and the traceback of an internal error."""

import os
import sys
import time

from casel.harness.home import state_home
from casel.harness.text import printable

_MOST_LOG_BYTES = 1_000_000


def show_debug_log() -> None:
    """Send casel's records to standard error, each with the time since this call."""
    import logging

    started = time.time()

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            milliseconds = (record.created - started) * 1000
            return printable(f"[{milliseconds:7.1f} ms] {record.name}: {record.getMessage()}")

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Formatter())
    logger = logging.getLogger("casel")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.DEBUG)


def traceback_of(error: BaseException) -> str:
    import traceback

    return "".join(traceback.format_exception(error))


def save_traceback(error: BaseException) -> str:
    """Add it to the error log. Returns the message for the user."""
    message = f"unexpected error: {type(error).__name__}: {error}"
    details = traceback_of(error)
    path = os.path.join(state_home(), "error.log")
    try:
        os.makedirs(state_home(), 0o700, exist_ok=True)
        with open(path, "a", errors="backslashreplace") as log:
            if log.tell() > _MOST_LOG_BYTES:
                log.truncate(0)
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S %z')}\n{details}\n")
    except OSError:
        return f"{message}\n{details}"
    return f"{message} (details in {path})"
