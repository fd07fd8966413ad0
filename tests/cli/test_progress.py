import contextlib
import os
import pty
import subprocess

import pytest

from runs import ALONE, COMPLETE, FIX, project, reply, server
from support import CASEL

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("terminal", [False, True])
def test_an_agents_words_stay_text(tmp_path, terminal):
    root = project(tmp_path, ALONE)
    near, far = pty.openpty() if terminal else os.pipe()
    with server(reply(FIX, COMPLETE, note="[/b] \x1b]0;title\x07\n::error::x")) as (url, _):
        command = [CASEL, "run", "--model", "[/m]", "--base-url", url]
        env = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
        process = subprocess.Popen(command, cwd=root, stdin=subprocess.DEVNULL, stderr=far, env=env)
        os.close(far)
        shown = b""
        with open(near, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    assert process.wait() == 0
    assert rb"[/b] \x1b]0;title\x07 ::error::x" in shown
    assert (b"\x1b[" in shown, b"roles: founder" in shown) == (terminal, terminal)
