"""Learn in which folder a sandboxed command ended, for a host whose shell keeps its folder."""

import os
import re

from casel.sandboxes.base import Listener, Stream

_MARK = "\0casel-folder\0"
# Its standard error is the only way out that every backend has. A plain process runs at another
# path, so the folder in which it began is told too.
PRELUDE = (
    r"""_casel_start=$PWD; trap '{ set +x; } 2>/dev/null; """
    r"""printf "\0casel-folder\0%s\0%s\0" "$_casel_start" "$PWD" >&2' EXIT; """
)


def without_report(listener: Listener) -> Listener:
    def filtered(stream: Stream, data: bytes) -> None:
        if stream == "stderr":
            data = data.partition(_MARK.encode())[0]
        listener(stream, data)

    return filtered


def without_folder(stderr: str) -> str:
    """The command's own standard error."""
    return re.sub(f"{_MARK}[^\0]*\0?[^\0]*\0?", "", stderr)


def final(start: str, stderr: str) -> str:
    """Where the command ended; `start` if it did not say, or if that is only in the sandbox."""
    # A command that runs in steps reports after each.
    fields = stderr.rpartition(_MARK)[2].split("\0") if _MARK in stderr else []
    if len(fields) < 3 or not all(fields[:2]):
        return start
    folder = os.path.normpath(os.path.join(start, os.path.relpath(fields[1], fields[0])))
    return folder if os.path.isdir(folder) else start
