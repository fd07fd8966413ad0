"""A command's input and output, in bounded memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from casel.sandboxes.base import Command, Listener, Result, Stream
from casel.sandboxes.errors import TIMED_OUT

CHUNK = 1 << 16
KEPT_BYTES = 200_000  # of the start of each stream, and again of its end


class Output:
    """Passes all output to the listener, and keeps the start and the end of each stream."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener
        self._kept: dict[Stream, bytearray] = {"stdout": bytearray(), "stderr": bytearray()}
        self._dropped: dict[Stream, int] = {"stdout": 0, "stderr": 0}

    def add(self, stream: Stream, data: bytes) -> None:
        if self._listener:
            self._listener(stream, data)
        self._kept[stream] += data
        if len(self._kept[stream]) > 16 * KEPT_BYTES:
            self._cut(stream)

    def result(self, exit_code: int, *, timed_out: bool, confined: bool) -> Result:
        status = TIMED_OUT if timed_out else exit_code
        return Result(status, self._text("stdout"), self._text("stderr"), timed_out, confined)

    def _cut(self, stream: Stream) -> None:
        kept = self._kept[stream]
        if (excess := len(kept) - 2 * KEPT_BYTES) > 0:
            del kept[KEPT_BYTES:-KEPT_BYTES]
            self._dropped[stream] += excess

    def _text(self, stream: Stream) -> str:
        self._cut(stream)
        kept, dropped = self._kept[stream], self._dropped[stream]
        gap = f"\n[... {dropped:,} bytes left out ...]\n".encode() if dropped else b""
        return (kept[:KEPT_BYTES] + gap + kept[KEPT_BYTES:]).decode(errors="replace")


class WithoutRepeats:
    """Listeners for two runs of one command. The second skips the lines that the first showed."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener
        self._shown: dict[Stream, bytearray] = {"stdout": bytearray(), "stderr": bytearray()}

    def first(self, stream: Stream, data: bytes) -> None:
        if self._listener:
            self._listener(stream, data)
            self._shown[stream] += data[: 5 * KEPT_BYTES - len(self._shown[stream])]

    def second(self, stream: Stream, data: bytes) -> None:
        shown = self._shown[stream]
        if shown.startswith(data):
            del shown[: len(data)]
            return
        lines = data.splitlines(keepends=True)
        while lines and shown.startswith(lines[0]):
            del shown[: len(lines.pop(0))]
        shown.clear()
        if self._listener:
            self._listener(stream, b"".join(lines))


def send_input(
    command: Command, write: Callable[[bytes], object], close: Callable[[], object]
) -> None:
    """Send the command's input in the background: its source may never end."""

    def send(chunks: Iterator[bytes]) -> None:
        with suppress(OSError, ValueError):  # the command need not read it all
            for chunk in chunks:
                write(chunk)
        with suppress(OSError):
            close()

    if command.stdin:
        threading.Thread(target=send, args=(command.stdin(),), daemon=True).start()


class Deadline:
    """Calls `expire` after the timeout, even while a slow reader holds up the output."""

    def __init__(self, timeout: float | None, expire: Callable[[], object]) -> None:
        self.passed = False
        self._expire = expire
        self._timer = None if timeout is None else threading.Timer(timeout, self._pass)

    def _pass(self) -> None:
        self.passed = True
        self._expire()

    def __enter__(self) -> "Deadline":
        if self._timer:
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
