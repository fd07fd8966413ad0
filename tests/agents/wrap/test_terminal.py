"""`casel wrap` stands between a shell and an agent, and neither should notice."""

import signal
import subprocess
import termios

import pytest

from backends import on
from support import CASEL, casel, wait_for

AGENT = r"""
trap 'echo size $(stty size)' WINCH
trap 'echo interrupted' INT
echo "started $(stty size < /dev/tty)"
until [ "$line" ]; do read -r -t 0.2 line; done
echo "got $line" | tee typed.txt
exit 7
"""


@on("overlay", "landlock")
def test_keys_size_suspension_and_status_pass_through(project, backend, open_window):
    (project / "agent.sh").write_text(AGENT)
    window = open_window(project)
    modes = termios.tcgetattr(window.device)
    window.type(f"{CASEL} wrap -- bash agent.sh\n")
    window.expect("started 24 80")
    wait_for(lambda: termios.tcgetattr(window.device) != modes)
    window.resize(40, 120)
    window.expect("size 40 120")
    window.type("\x03")
    window.expect("interrupted")
    window.type("\x1a")
    window.expect("Stopped")
    window.expect("ready> ")
    window.type("fg\n")
    wait_for(lambda: termios.tcgetattr(window.device) != modes)
    window.type("héllo\r")
    window.expect("got héllo")
    window.expect("ready> ")
    window.type("echo status $?\n")
    window.expect("status 7")
    assert termios.tcgetattr(window.device) == modes
    assert (project / "typed.txt").read_text() == "got héllo\n"


@pytest.mark.slow
def test_streams_that_are_no_terminal_stay_apart(project, open_window):
    window = open_window(project)
    agent = "bash -c 'cat; test -t 0 || test -t 1 || test ! -t 2 || echo on-$((6*7)) >&2'"
    window.type(f"printf 'a\\nb' | {CASEL} wrap -- {agent} > ../out\n")
    window.expect("on-42")
    window.expect("ready> ")
    assert (project.parent / "out").read_bytes() == b"a\nb"


@pytest.mark.slow
@pytest.mark.parametrize(("script", "status"), [("trap 'exit 9' TERM;", 9), ("", 143)])
def test_a_signal_for_casel_reaches_the_agent(project, script, status):
    argv = [CASEL, "wrap", "--", "bash", "-c", f"{script} rm notes.txt; echo up; sleep 99 & wait"]
    with subprocess.Popen(argv, cwd=project, stdout=subprocess.PIPE) as wrapped:
        assert wrapped.stdout.readline() == b"up\n"
        wrapped.send_signal(signal.SIGTERM)
        assert wrapped.wait(60) == status
    assert casel(project, "undo").returncode == 0
    assert (project / "notes.txt").exists()


def test_a_missing_program_is_named(project):
    done = casel(project, "wrap", "--", "no-such-agent")
    assert done.returncode == 127
    assert "'no-such-agent' did not start" in done.stderr
    assert casel(project, "wrap", "--").returncode == 2
