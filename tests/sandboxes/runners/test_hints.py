"""A limit that a command met is named, wherever its output went. Other commands get no note."""

import socket

import psutil
import pytest

from backends import on


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@on("overlay", "docker")
def test_a_refused_connection_is_counted_when_its_error_is_swallowed(run, root, port):
    (root / "job.sh").write_text(f"echo > /dev/tcp/127.0.0.1/{port}")
    assert f"ports = [{port}]" in run("bash job.sh 2> /dev/null; true").notes[0]


@on("overlay", "docker")
def test_a_missing_route_is_counted(run, root):
    addresses = [one for group in psutil.net_if_addrs().values() for one in group]
    own = [a.address for a in addresses if a.family == socket.AF_INET and a.address[:4] != "127."]
    if not own:
        pytest.skip("this machine has only a loopback address")
    with socket.create_server((own[0], 0)) as server:
        (root / "job.py").write_text(
            f"import socket\nsocket.socket().connect_ex({server.getsockname()})"
        )
        assert "`network = " in run("python3 job.py").notes[0]


@on("overlay")
def test_a_command_that_waits_for_its_own_server_gets_no_note(run, root, port):
    (root / "job.py").write_text(
        "import socket\nown = ('127.0.0.1', 4567)\nassert socket.socket().connect_ex(own)\n"
        "server = socket.create_server(own)\nsocket.create_connection(own)\nserver.accept()"
    )
    outcome = run("python3 job.py")
    assert (outcome.exit_code, outcome.notes) == (0, ())


@on("overlay", "no-bubblewrap")
def test_a_withheld_variable_is_named_when_it_is_used(run, root, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "made-up")
    (root / "app.py").write_text("import config\n")
    (root / "config.py").write_text("import os\nkey = os.environ.get('SHOP_KEY')\n")
    run("true")  # the first command of an unconfined backend announces it
    for command in ("python3 app.py | tail", 'echo "${SHOP_KEY:-none}"', "printenv SHOP_KEY"):
        assert 'env = ["SHOP_KEY"]' in run(command).notes[0], command
    for command in ("grep -r SHOP_KEY .", "cat config.py", "SHOP_KEY=test python3 app.py"):
        assert run(command).notes == (), command


@on("overlay")
def test_a_hidden_or_read_only_path_is_named(run, root, put):
    put(".myapp/config", "x")
    put("papers/old", "")
    (root / "read.sh").write_text('cat "$HOME/.myapp/config" 2> /dev/null || true')
    (root / "write.sh").write_text("touch ~/papers/new")
    assert 'readable = ["~/.myapp/config"]' in run("sh read.sh").notes[0]
    assert 'writable = ["~/papers"]' in run("sh write.sh 2>&1 | tail -1").notes[0]


@on("overlay")
@pytest.mark.parametrize(
    "command",
    [
        "python3 -c 'import missing'",
        "echo 'Connection refused. Could not resolve host. Read-only file system'",
        "ls ~ /tmp /etc/passwd /dev/null ~/.gitconfig ~/.missing > /dev/null",
        "git status && git commit -q --allow-empty -m next",
    ],
)
def test_other_commands_get_no_note(run, command, port):
    assert run(command).notes == ()
