"""A call through the resident process does what it would have done in the caller's process."""

import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import casel.cli
from casel.cli.resident.client import START_VARIABLES
from casel.sandboxes.daemon import stop_all
from support import CASEL, has_ended, need_overlay, repository, residents, sh, wait_for
from support import casel as run

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
FILES = {"a.txt": "one\n", "sub/b.txt": "two\n"}
STATE = "state" * 25  # longer than a socket's path may be


@pytest.fixture
def cold(tmp_path, resident, monkeypatch):
    need_overlay()
    monkeypatch.setenv("CASEL_HOME", str(tmp_path / STATE))
    return repository(tmp_path / "my project", FILES)


@pytest.fixture
def own_project(cold):
    """For a test that ends the resident process, or starts another."""
    warm_up(cold)
    return cold


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resident")
    yield folder
    assert stop_all(str(folder / STATE)) == []


@pytest.fixture
def project(shared_folder, home, monkeypatch):
    """Its resident process stays from one test to the next."""
    need_overlay()
    monkeypatch.delenv("CASEL_RESIDENT")
    monkeypatch.setenv("CASEL_HOME", str(shared_folder / STATE))
    shutil.copytree(home, shared_folder / "home", dirs_exist_ok=True)
    monkeypatch.setenv("HOME", str(shared_folder / "home"))
    root = shared_folder / "my project"
    if root.exists():
        sh(root, "git clean -qfdx")
    else:
        repository(root, FILES)
    warm_up(root)
    return root


def warm_up(folder):
    def is_served():
        served = call(folder, "true").by_resident
        wait_for(residents)
        return served

    wait_for(is_served)


def start(folder, command, *prefix, **options):
    """A child that also knows, from the debug log, which process runs its call."""
    argv = [*prefix, CASEL, "exec", "-v", "-c", command]
    child = subprocess.Popen(argv, cwd=folder, text=True, **{**PIPES, **options})
    first = b""
    while not first.endswith(b"\n") and (more := os.read(child.stderr.fileno(), 1)):
        first += more
    child.worker = int(re.search(rb"starts in process (\d+)", first)[1])
    child.by_resident = child.worker != child.pid
    return child


def call(folder, command, *prefix, input="", **options):
    with start(folder, command, *prefix, **options) as child:
        child.out, child.err = child.communicate(input, timeout=60)
    return child


def paused(folder, *prefix, **options):
    """It has written, and waits for a line of input."""
    child = start(folder, "echo once >> log; echo paused; read -r _", *prefix, **options)
    assert child.stdout.readline() == "paused\n" and child.by_resident
    return child


def test_it_takes_the_callers_streams_folder_variables_umask_and_status(project, monkeypatch):
    monkeypatch.setenv("NODE_ENV", "first")
    done = call(project / "sub", "cat > new; echo $NODE_ENV; echo oh >&2", input="hi", umask=0o077)
    assert (done.by_resident, done.returncode, done.out) == (True, 0, "first\n")
    assert "oh\n" in done.err
    new = project / "sub/new"
    assert (new.read_text(), new.stat().st_mode & 0o777) == ("hi", 0o600)

    monkeypatch.delenv("NODE_ENV")
    done = call(project, "echo ${NODE_ENV-unset}; umask; exit 7", umask=0o002)
    assert (done.by_resident, done.returncode, done.out) == (True, 7, "unset\n0002\n")
    assert run(project, "exec", "--nonsense").returncode == 2
    assert run(project, "exec", "--help").stdout.startswith("usage: casel exec")
    assert not list(Path(os.environ["CASEL_HOME"]).glob("workspaces/*/journal.sqlite-wal"))
    assert run(project, "exec", "--json", "-c", f"echo {'é' * 40_000}").returncode == 0


def test_the_hook_and_the_command_that_it_rewrites_import_next_to_nothing(cold, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    event = {"hook_event_name": "PreToolUse", "cwd": str(cold), "session_id": "s"}
    event |= {"tool_name": "Bash", "tool_input": {"command": "echo new > file"}}

    def imported(*argv, input=""):
        done = subprocess.run(argv, cwd=cold, input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return set(re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.M)), done.stdout

    def hook():
        return imported(CASEL, "hook", "claude", input=json.dumps(event))

    bare = imported(sys.executable, "-c", "import re")[0]  # as older installers' scripts do
    wait_for(lambda: "argparse" not in hook()[0])
    by_hook, reply = hook()
    command = json.loads(reply)["hookSpecificOutput"]["updatedInput"]["command"]
    by_command = imported("bash", "-c", command)[0]
    assert (cold / "file").read_text() == "new\n"
    client = {"casel", "casel.cli", "casel.cli.main", "casel.cli.resident", "_socket"}
    assert (by_hook | by_command) - bare - {"casel.cli.resident.client"} <= client


def test_changed_settings_count_at_once(project):
    (project / "casel.toml").write_text("misson = 'x'")
    done = call(project, "true")
    assert (done.by_resident, done.returncode) == (True, 2)


@pytest.mark.slow
def test_changed_code_counts_at_once(cold, tmp_path, monkeypatch):
    installed = Path(casel.cli.__file__).parents[1]
    copy = tmp_path / "copy/casel"
    shutil.copytree(installed, copy)
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))
    warm_up(cold)
    (old,) = residents()
    with (copy / "cli/exec.py").open("a") as source:
        source.write("\nrun = lambda args: 42\n")
    assert call(cold, "true").returncode == 42
    wait_for(lambda: has_ended(old))
    warm_up(cold)
    assert call(cold, "true").returncode == 42


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_the_command(project, number):
    with paused(project) as child:
        family = [child.worker, *(p.pid for p in psutil.Process(child.worker).children(True))]
        child.send_signal(number)
        assert child.wait(60) == (-number if number == signal.SIGKILL else 128 + number)
        wait_for(lambda: all(map(has_ended, family)))
    assert not (project / "log").exists()


def test_a_signal_that_the_caller_ignores_stays_ignored(project):
    with paused(project, "nohup") as child:
        child.send_signal(signal.SIGHUP)
        os.kill(child.worker, signal.SIGHUP)
        child.communicate("\n")
    assert child.returncode == 0


def test_suspending_the_caller_suspends_the_call(project):
    with paused(project, process_group=0) as child:
        child.send_signal(signal.SIGTSTP)
        for pid in (child.worker, child.pid):
            wait_for(lambda pid=pid: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
        child.send_signal(signal.SIGCONT)
        child.communicate("\n", timeout=60)
    assert child.returncode == 0


@pytest.mark.parametrize("how", ["kill", "stop"])
@pytest.mark.slow
def test_a_call_outlives_the_resident_process(own_project, home, how):
    (pid,) = residents()
    with paused(own_project) as child:
        if how == "kill":
            os.killpg(os.getpgid(pid), signal.SIGKILL)
        else:
            assert run(home, "stop", "--all").returncode == 0
        wait_for(lambda: has_ended(pid))
        child.communicate("\n")
    assert (child.returncode, (own_project / "log").read_text()) == (0, "once\n")
    warm_up(own_project)


def test_a_call_that_was_killed_is_not_run_again(project):
    with paused(project) as child:
        os.kill(child.worker, signal.SIGKILL)
        out, err = child.communicate("\n")
    assert (child.returncode, out) == (137, "") and "was killed" in err
    assert not (project / "log").exists()


@pytest.mark.slow
def test_a_resident_process_that_hangs_is_done_without(own_project):
    (pid,) = residents()
    server = psutil.Process(pid)
    server.suspend()
    try:
        calls = [call(own_project, "echo once >> log") for _ in range(2)]  # one may get the spare
    finally:
        server.resume()
    assert not calls[1].by_resident
    warm_up(own_project)
    assert (own_project / "log").read_text() == "once\n" * 2


@pytest.mark.slow
def test_each_call_runs_once_while_the_resident_process_is_killed_again_and_again(own_project):
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(call, own_project, f"echo once >> out{n}") for n in range(45)]
        for done in calls[::6]:
            done.result()
            for pid in residents():
                if not has_ended(pid):
                    os.kill(pid, signal.SIGKILL)
    assert [done.result().returncode for done in calls] == [0] * 45
    assert sh(own_project, "cat out*") == "once\n" * 45


def test_a_person_approves_at_the_terminal(project):
    (project / "notes.txt").write_text("an afternoon of work\n")
    keys, terminal = pty.openpty()
    argv = ["setsid", "--ctty", CASEL, "exec", "-v", "-c", "rm notes.txt"]
    seen = b""
    with subprocess.Popen(
        argv, cwd=project, stdin=terminal, stdout=terminal, stderr=terminal
    ) as child:
        os.write(keys, b"y\n")
        assert child.wait(60) == 0
    while select.select([keys], [], [], 0)[0]:
        seen += os.read(keys, 65536)
    os.close(keys)
    os.close(terminal)
    assert int(re.search(rb"starts in process (\d+)", seen)[1]) != child.pid
    assert not (project / "notes.txt").exists()


@pytest.mark.parametrize(
    ("prefix", "question", "answer"),
    [
        (("prlimit", "--nofile=321"), "ulimit -n", "321"),
        (("nice", "-n", "40"), "nice", "19"),
    ],
)
@pytest.mark.slow
def test_a_caller_with_other_limits_gets_a_resident_process_of_its_own(
    own_project, prefix, question, answer
):
    first = call(own_project, question, *prefix)
    assert (first.by_resident, first.out.strip()) == (False, answer)
    wait_for(lambda: len(residents()) == 2)
    assert call(own_project, question).out.strip() != answer


def test_the_callers_disk_priority_is_copied(project):
    done = call(project, "ionice", "ionice", "-c3")
    assert (done.by_resident, done.out) == (True, "idle\n")


def test_it_is_private_and_serves_no_caller_in_another_namespace(project):
    (socket,) = Path(os.environ["CASEL_HOME"]).glob("resident/*/socket")
    assert [path.stat().st_mode & 0o077 for path in (socket, socket.parent)] == [0, 0]
    assert call(project, f"test -e {socket}").returncode == 1
    greeting = (
        "import socket; s = socket.socket(socket.AF_UNIX); s.connect('socket'); print(s.recv(99))"
    )

    def greeted(*prefix):
        argv = [*prefix, sys.executable, "-c", greeting]
        return b"ready" in subprocess.check_output(argv, cwd=socket.parent)

    assert greeted()
    assert not greeted("unshare", "-Urn")


@pytest.mark.parametrize(
    "prefix",
    [("env", "CASEL_RESIDENT=0"), ("setpriv", "--no-new-privs"), (sys.executable, "-Xdev")],
)
def test_some_callers_do_without(cold, prefix):
    assert call(cold, "true", *prefix).returncode == 0
    assert not Path(os.environ["CASEL_HOME"], "resident").exists()


def test_it_keeps_no_secret_of_its_first_caller_and_ends_with_the_workspace(cold, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "made-up")
    warm_up(cold)
    server = psutil.Process(*residents())
    assert "SERVICE_TOKEN" not in server.environ() and server.num_threads() == 1
    family = [server.pid, *(spare.pid for spare in server.children())]
    shutil.rmtree(cold)
    wait_for(lambda: all(map(has_ended, family)))
    assert residents() == []


def test_nothing_that_is_loaded_ahead_reads_a_callers_variables(tmp_path):
    """It would keep the resident process's value for every call."""
    script = """if True:
        import os, sys
        from casel.harness.home import state_home
        def spy(self, name, real=type(os.environ).__getitem__):
            frame = sys._getframe(1)
            while not frame.f_globals["__name__"].startswith(("casel", "importlib", "__main__")):
                if frame.f_code.co_name == "<module>":
                    return real(self, name)
                frame = frame.f_back
            print(name)
            return real(self, name)
        type(os.environ).__getitem__ = spy
        from casel.cli.resident import preload
        preload.load_modules()
        preload.warm_up()
    """
    read = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "CASEL_HOME" in read
    per_caller = {name for name in read if not name.startswith(START_VARIABLES)}
    assert per_caller <= {"CASEL_HOME", "XDG_STATE_HOME"}
