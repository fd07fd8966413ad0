"""`hide`, `sockets` and `devices` under [sandbox]."""

import os
import socket
import stat
import tempfile
from pathlib import Path

import pytest

from backends import CONFINED, on
from casel.harness.actions import Action
from casel.harness.settings.load import parse
from casel.sandboxes.errors import UsageError
from support import repository, sh

HIDE = 'hide = [".env", "**/*.pem", "vault", "~/papers"]'
PRIVATE = {".env": "made-up\n", "deep/key.pem": "made-up\n", "vault/a": "made-up\n"}


@pytest.fixture
def private(root, put):
    put("papers/tax", "made-up\n")
    for name, text in PRIVATE.items():
        put(root / name, text)
    (root / "alias").symlink_to(".env")
    (root / ".git/info").mkdir(exist_ok=True)
    (root / ".git/info/exclude").write_text(".env\n*.pem\n")
    yield
    assert {name: (root / name).read_text() for name in PRIVATE} == PRIVATE


@on(*CONFINED)
def test_what_is_hidden_is_neither_read_nor_lost(run, root, private):
    (root / "job.sh").write_text(
        """cat .env alias deep/* vault/* ~/papers/*; grep -r made- . --exclude=job.sh
        echo x >> .env; touch vault/b; rm -rf .env deep vault; mv .env b; touch new"""
    )
    outcome = run("sh job.sh", HIDE)
    assert "made-up" not in outcome.stdout and "`hide` under" in outcome.notes[0]
    assert [change.path for change in outcome.changes] == ["new"]


@on("overlay", "docker")
def test_git_takes_no_hidden_file_for_deleted_or_emptied(run, root, private):
    sh(root, "git add -f vault .env; git commit -qm private")
    run("git add -A; git commit -qam all; git add vault; git commit -qm vault; true", HIDE)
    assert sh(root, "git show HEAD:vault/a HEAD:.env") == "made-up\n" * 2


@on("overlay")
@pytest.mark.parametrize("kind", ["read", "write"])
def test_file_tools_keep_off_what_is_hidden(run, private, kind):
    outcome = run(Action(kind=kind, path="alias"), HIDE)
    assert outcome.status == "refused" and "`hide`" in outcome.reason


@on("no-bubblewrap")
def test_without_confinement_hide_is_said_to_have_no_effect(run, private):
    assert "has no effect" in run("touch new", HIDE).notes[-1]


@on("overlay", "worktree", "docker")
@pytest.mark.parametrize("name", ["s", "app/s"])
def test_a_socket_is_named_until_it_is_listed(backend, name):
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as top,  # short enough for a socket's path
        socket.socket(socket.AF_UNIX) as server,
    ):
        code = f"import socket\nsocket.socket(socket.AF_UNIX).connect('{top}/{name}')"
        root = repository(Path(top, "app"), {"job.py": code})
        server.bind(f"{top}/{name}")
        server.listen()
        setting = f'sockets = ["{top}/s"]' if name == "s" else 'sockets = ["s"]'
        assert setting in backend.open(root).execute("python3 job.py").notes[0]
        (root / "casel.toml").write_text(f"[sandbox]\n{setting}")
        assert backend.open(root).execute("python3 job.py", dry_run=True).exit_code
        outcome = backend.open(root).execute("python3 job.py")
        assert (outcome.exit_code, outcome.undoable, outcome.changes) == (0, False, ())
        assert stat.S_ISSOCK(os.stat(f"{top}/{name}").st_mode)


@on("overlay", "docker")
@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="needs a device that sandboxes lack")
def test_a_device_is_named_until_it_is_listed(run):
    assert 'devices = ["/dev/fuse"]' in run("test -c /dev/fuse").notes[0]
    assert run("test -c /dev/fuse", 'devices = ["/dev/fus*", "/dev/missing"]').exit_code == 0


@pytest.mark.parametrize("line", ['hide = [""]', 'hide = ["./"]', 'devices = ["/etc/passwd"]'])
def test_a_senseless_path_is_refused(line):
    with pytest.raises(UsageError, match=line.split()[0]):
        parse(f"[sandbox]\n{line}".encode())
