"""What tests of all packages share."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from fork_server import ForkServer

CASEL = str(Path(sys.executable).with_name("casel"))
IMAGE = os.environ.get("CASEL_TEST_IMAGE", "casel-test")
GIT_IDENTITY = "[user]\nname = Dev\nemail = dev@example.com\n"
# git's own template, without its sample hooks: they would be half the files of a small project.
GIT_INIT = "git init -q --template= -b main && mkdir .git/{hooks,info} && : > .git/info/exclude"
_SERVER = ForkServer()
# For calls with one of these arguments. Their large libraries would make every other fork slower.
_LARGE_SERVERS = {
    "--model": ForkServer("casel.agents.models.chat"),
    "calibrate": ForkServer("casel.harness.lab.refit"),
}
_PROBES = {}


def need(available, what):
    """A missing backend or tool fails in CI, and skips on a user's machine."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_linux():
    if sys.platform != "linux":
        pytest.skip("needs Linux")


def need_program(name):
    need(shutil.which(name), f"`{name}` on PATH")


@functools.cache
def _succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def need_docker():
    need_program("docker")
    need(_succeeds("docker", "image", "inspect", IMAGE), f"a Docker engine with the image {IMAGE}")


def need_landlock():
    need_linux()
    from casel.sandboxes.runners.landlock.kernel import landlock_abi

    need(landlock_abi(), "Landlock")


def need_overlay():
    need_linux()
    need_program("bwrap")
    probe = ("bwrap", "--unshare-all", "--bind", "/", "/", "true")
    need(_succeeds(*probe), "user namespaces for bubblewrap")


def sh(cwd, script):
    done = subprocess.run(["bash", "-ec", script], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def casel(cwd, *args, input="", timeout=180, fresh=False):
    """Run casel in a process of its own. With `fresh`, start the installed program itself."""
    argv = [CASEL, *map(str, args)]
    if fresh or not _SERVER.fits():
        done = subprocess.run(
            argv,
            cwd=cwd,
            input=input,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    else:
        server = next((_LARGE_SERVERS[word] for word in argv if word in _LARGE_SERVERS), _SERVER)
        done = server.run(argv, cwd, input, timeout)
    assert "unexpected error" not in done.stderr, Path(
        os.environ["CASEL_HOME"], "error.log"
    ).read_text()
    return done


def casel_json(cwd, command, *args, **options):
    done = casel(cwd, command, "--json", *args, **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def repository(path, files):
    """A repository on `main` whose one commit holds `files`."""
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    sh(path, f"{GIT_INIT} && git add -A && git commit -qm start")
    return path


def probed(root):
    """Spare a new workspace bubblewrap's probe, by giving it what the first one stored."""
    from casel.harness.workspace import Workspace
    from casel.sandboxes.runners.bubblewrap_probe import abilities

    if program := shutil.which("bwrap"):
        folders = Workspace.open(root).folders
        stored = Path(folders.views, "probe")
        if program not in _PROBES:
            abilities(folders)
            _PROBES[program] = stored.read_text()
        elif not stored.exists():
            stored.write_text(_PROBES[program])
    return root


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def residents():
    """The process ids of the resident processes that take calls."""
    sockets = Path(os.environ["CASEL_HOME"]).glob("resident/*/socket")
    return [int(socket.with_name("pid").read_text()) for socket in sockets]
