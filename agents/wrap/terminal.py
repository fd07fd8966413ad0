"""A terminal of the agent's own, joined to the person's.

With the person's own, a confined program could type a command into their shell.
"""

import fcntl
import os
import select
import termios
import tty
from contextlib import suppress
from typing import Any

_CHUNK = 1 << 16
_OUTPUT_FLAGS = 1  # their place in what `tcgetattr` returns


class Terminal:
    def __init__(self, screen: int) -> None:
        """`screen` is one of casel's standard streams that is a terminal."""
        self.outer_end, self.inner_end = os.openpty()
        self._screen = screen
        self._saved: list[Any] | None = None  # the person's settings, while keys go to the agent
        self._typed = b""
        os.set_blocking(self.outer_end, False)
        termios.tcsetattr(self.inner_end, termios.TCSANOW, termios.tcgetattr(screen))
        self.resize()

    @classmethod
    def if_any(cls) -> "Terminal | None":
        return next((cls(stream) for stream in (1, 2, 0) if os.isatty(stream)), None)

    @property
    def has_keyboard(self) -> bool:
        return self._saved is not None

    def resize(self) -> None:
        """The kernel then sends the agent SIGWINCH."""
        with suppress(OSError):
            size = fcntl.ioctl(self._screen, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self.inner_end, termios.TIOCSWINSZ, size)

    def take_keyboard(self) -> None:
        """Keys such as Ctrl-C then get their meaning from the agent's terminal."""
        if self.has_keyboard or not os.isatty(0):
            return
        with suppress(OSError):  # it is not casel's controlling terminal, so it has no foreground
            if os.tcgetpgrp(0) != os.getpgrp():
                return
        self._saved = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSADRAIN)
        if not os.isatty(1):  # the rest of a pipeline prints here too
            raw = termios.tcgetattr(0)
            raw[_OUTPUT_FLAGS] = self._saved[_OUTPUT_FLAGS]
            termios.tcsetattr(0, termios.TCSADRAIN, raw)

    def release_keyboard(self) -> None:
        if self._saved:
            with suppress(termios.error):  # the window was closed
                termios.tcsetattr(0, termios.TCSADRAIN, self._saved)
        self._saved = None

    def watched(self) -> tuple[list[int], list[int]]:
        """For `select`. A long paste waits until the agent reads it, and holds up no output."""
        if self._typed:
            return [self.outer_end], [self.outer_end]
        return [self.outer_end, *([0] if self.has_keyboard else [])], []

    def relay(self, readable: list[int]) -> None:
        if self.outer_end in readable:
            self._show()
        if 0 in readable:
            with suppress(OSError):
                self._typed = os.read(0, _CHUNK)
            if not self._typed:
                self.release_keyboard()
        if self._typed:
            with suppress(BlockingIOError):
                self._typed = self._typed[os.write(self.outer_end, self._typed) :]

    def show_rest(self) -> None:
        """What is there now. A process that the agent left may print for ever."""
        for _ in range(64):
            if not self._show():
                return

    def close(self) -> None:
        self.release_keyboard()
        os.close(self.outer_end)
        os.close(self.inner_end)

    def _show(self) -> bool:
        try:
            rest = printed = os.read(self.outer_end, _CHUNK)
        except OSError:
            return False
        with suppress(OSError):  # the window was closed, and SIGHUP follows
            while rest:
                select.select([], [self._screen], [])
                with suppress(BlockingIOError):
                    rest = rest[os.write(self._screen, rest) :]
        return bool(printed)
