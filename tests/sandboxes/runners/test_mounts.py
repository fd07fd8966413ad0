"""What a confined command cannot reach, and the setting that allows it."""

import os
import pwd
import socket
import tempfile
import threading
from contextlib import suppress

import pytest

from backends import CONFINED, MOUNTING, on
from casel.harness.actions import Action
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError


def script(backend, root, source, settings=""):
    """The command's text says nothing about what it does."""
    (root / "job.py").write_text(f"import os, socket\nprint('ran', flush=True)\n{source}\n")
    (root / "casel.toml").write_text(f"[sandbox]\n{settings}")
    outcome = backend.open(root).execute("python3 job.py")
    assert outcome.stdout.startswith("ran"), outcome
    return outcome


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:

        def greet():
            with suppress(OSError), server.accept()[0] as connection:
                connection.sendall(b"hello")

        threading.Thread(target=greet, daemon=True).start()
        yield server.getsockname()[1]


def test_each_outcome_says_whether_it_was_confined(backend, checkout):
    outcome = backend.open(checkout).execute("touch new")
    name = "in-place" if backend.kind in ("landlock", "seatbelt") else backend.name
    assert (outcome.backend, outcome.confined) == (name, backend.kind in CONFINED)


@on(*CONFINED)
def test_files_outside_survive_until_opened(backend, checkout, home):
    (papers := home / "papers").mkdir()
    (papers / "thesis").write_text("one")
    write = f"open('{papers}/thesis', 'w').write('two')"
    assert "under [sandbox]" in script(backend, checkout, write).notes[0]
    assert (papers / "thesis").read_text() == "one"
    assert not script(backend, checkout, write, 'writable = ["~/papers"]').undoable
    assert (papers / "thesis").read_text() == "two"


@on(*CONFINED)
def test_a_port_is_closed_until_relayed(backend, checkout, port):
    greet = f"print(socket.create_connection(('127.0.0.1', {port})).recv(9))"
    assert f"ports = [{port}]" in script(backend, checkout, greet).notes[0]
    assert script(backend, checkout, "", f"ports = [{port}]").undoable
    opened = script(backend, checkout, greet, f"ports = [{port}]")
    assert "hello" in opened.stdout and not opened.undoable


@on(*CONFINED)
def test_a_socket_of_the_host_is_out_of_reach(backend, checkout, monkeypatch):
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as home,
        socket.socket(socket.AF_UNIX) as server,
    ):
        monkeypatch.setenv("HOME", home)  # short enough for a socket's path
        os.mkdir(f"{home}/shown")
        server.bind(f"{home}/shown/s")
        server.listen()
        connect = f"socket.socket(socket.AF_UNIX).connect('{home}/shown/s')"
        assert script(backend, checkout, connect).exit_code


@on("overlay")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_socket_in_a_folder_that_cannot_be_listed_stays_closed(backend, checkout, monkeypatch):
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as home,
        socket.socket(socket.AF_UNIX) as server,
    ):
        monkeypatch.setenv("HOME", home)
        os.makedirs(folder := f"{home}/shown/run")
        server.bind(f"{folder}/s")
        server.listen()
        os.chmod(f"{folder}/s", 0o777)
        os.chmod(folder, 0o711)
        os.chown(folder, 54321, 54321)
        connect = f"socket.socket(socket.AF_UNIX).connect('{folder}/s')"
        assert script(backend, checkout, connect).exit_code


@on("overlay", "landlock")
def test_a_home_inside_the_accounts_own_is_private_too(backend, checkout, tmp_path, monkeypatch):
    (inner := tmp_path / "account/profile").mkdir(parents=True)
    (inner / "key.pem").write_text("made-up")
    account = pwd.struct_passwd(("me", "x", os.getuid(), os.getgid(), "", str(inner.parent), ""))
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: account)
    monkeypatch.setenv("HOME", str(inner))
    outcome = script(backend, checkout, f"print(open('{inner}/key.pem').read())")
    assert outcome.exit_code and "made-up" not in outcome.stdout


@on(*CONFINED)
def test_keys_and_casels_state_are_hidden(backend, checkout, home, tmp_path, monkeypatch):
    secrets = [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".npmrc",
        ".cargo/credentials.toml",
        "key.pem",
    ]
    for name in secrets:
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text("token = made-up")
    monkeypatch.setenv("SERVICE_TOKEN", "made-up")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:made-up@localhost/db")
    paths = " ".join(str(home / name) for name in secrets)
    find_state = f"grep -rl . {tmp_path}/state --include=journal.sqlite"
    look = f"print(os.environ, flush=True); os.system('cat {paths}; {find_state}')"
    seen = script(backend, checkout, look).stdout
    assert "made-up" not in seen and "journal.sqlite" not in seen

    read = "print(os.environ['SERVICE_TOKEN'])"
    assert 'env = ["SERVICE_TOKEN"]' in script(backend, checkout, read).notes[0]
    assert "made-up" in script(backend, checkout, read, 'env = ["SERVICE_TOKEN"]').stdout


@on(*MOUNTING)
def test_var_tmp_is_private_and_lasts(backend, checkout, tmp_path):
    workspace, name = backend.open(checkout), f"/var/tmp/casel-{tmp_path.name}"
    workspace.execute(f"echo kept > {name}")
    assert workspace.execute(f"cat {name}").stdout == "kept\n"
    with pytest.raises(FileNotFoundError):
        open(name).close()


@on("overlay", "old-bubblewrap", "worktree")
def test_package_caches_are_copied_on_write(backend, checkout, home):
    (home / ".cache").mkdir()
    (home / ".cache/entry").write_text("old\n")
    assert (
        script(backend, checkout, f"open('{home}/.cache/entry', 'a').write('new')").exit_code == 0
    )
    assert backend.open(checkout).execute("cat ~/.cache/entry").stdout == "old\nnew"
    assert (home / ".cache/entry").read_text() == "old\n"


@on("overlay", "docker")
def test_a_command_can_be_approved_to_run_on_the_host(backend, checkout, home):
    workspace = backend.open(checkout)
    held = workspace.execute(Action(command="touch ~/outside inside", on_host=True))
    assert held.status == "pending" and not (home / "outside").exists()
    assert not workspace.approve(held.id).confined
    assert "outside the workspace stays" in workspace.undo().notes[0]
    assert (home / "outside").exists() and not (checkout / "inside").exists()


@on("docker")
def test_a_container_has_caps_and_no_capabilities(backend, checkout):
    status = script(backend, checkout, "print(open('/proc/self/status').read())").stdout
    assert "CapEff:\t0000000000000000" in status
    hungry = script(backend, checkout, "b'x' * 300_000_000", 'memory = "64m"')
    assert hungry.exit_code == 137
    spawn = "import subprocess; [subprocess.Popen(['sleep', '9']) for _ in range(40)]"
    assert "BlockingIOError" in script(backend, checkout, spawn, "processes = 20").stderr


@on("docker")
def test_a_containers_environment_is_kept_apart(backend, checkout):
    (checkout / ".venv").mkdir()
    (checkout / ".venv/mine").touch()
    workspace = backend.open(checkout)
    assert workspace.execute("mkdir .venv && touch .venv/theirs").changes == ()
    assert workspace.execute("ls .venv").stdout == "theirs\n"
    assert [path.name for path in (checkout / ".venv").iterdir()] == ["mine"]


@on("no-bubblewrap")
def test_only_auto_falls_back(backend, checkout):
    assert Workspace.open(checkout).execute("touch new").backend == "worktree"
    with pytest.raises(UsageError, match="bubblewrap"):
        Workspace.open(checkout, "overlay").execute("touch other")


@on("overlay")
@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
def test_another_users_socket_does_not_keep_ps_from_starting(run):
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        socket.socket(socket.AF_UNIX) as own,
    ):
        own.bind(f"{folder}/socket")
        os.chown(folder, 4321, 4321)
        assert run(f"ps -o pid= -p {os.getpid()}").stdout.split() == [str(os.getpid())]
