import os
import select
import subprocess
import termios
import time

import pytest

from support import need_overlay, probed, repository

FILES = {"casel.toml": "# the rules\n", "kept.txt": "one\n", "sub/inner.txt": "inner\n"}


@pytest.fixture
def project(tmp_path):
    """With uncommitted work in notes.txt."""
    need_overlay()
    root = repository(tmp_path / "my project", FILES)
    (root / "notes.txt").write_text("an hour of careful thought\n")
    return probed(root)


class Window:
    """A person's terminal, with an interactive shell in it."""

    def __init__(self, cwd):
        self.keys, self.device = os.openpty()
        self.unread = ""
        self.resize(24, 80)
        self.shell = subprocess.Popen(
            ["bash", "--norc", "--noediting", "-i"],
            cwd=cwd,
            env={**os.environ, "PS1": "ready> "},
            preexec_fn=lambda: os.login_tty(self.device),
        )
        self.expect("ready> ")

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.device, (rows, columns))

    def type(self, text):
        os.write(self.keys, text.encode())

    def expect(self, text, seconds=90):
        """Returns what was shown before it."""
        deadline = time.monotonic() + seconds
        while text not in self.unread:
            assert time.monotonic() < deadline, f"no {text!r} in {self.unread[-3000:]!r}"
            if select.select([self.keys], [], [], 1)[0]:
                self.unread += os.read(self.keys, 65536).decode(errors="replace")
        before, _, self.unread = self.unread.partition(text)
        return before

    def close(self):
        os.close(self.keys)
        os.close(self.device)
        self.shell.wait(30)


@pytest.fixture
def open_window():
    windows = []
    yield lambda cwd: windows.append(Window(cwd)) or windows[-1]
    for window in windows:
        window.close()
