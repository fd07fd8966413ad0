"""Applying and undoing are all or nothing, wherever they are interrupted.

tests/soak puts a kill and a full disk at each write.
"""

import itertools
import os
import shutil
import sys
import tempfile

import pytest

from casel.harness.journal import snapshots
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import CaselError
from checkouts import files
from support import casel, need, need_overlay, repository, sh

COMMAND = """
echo new > edited; rm gone own; chmod +x mode; ln -sfn mode link
rm -r folder; echo file > folder; rm file; mkdir -p file/deep; echo x > file/deep/x; chmod 555 file
"""
WRITES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.symlink", "os.utime"}


@pytest.fixture
def root(tmp_path):
    names = ("edited", "gone", "mode", "file", "folder/inner")
    root = repository(tmp_path / "project", {name: f"{name}\n" for name in names})
    sh(root, "ln -s edited link; echo 'only copy' > own")
    return root


def interrupted(root, step, work):
    """Do `work` in a child that dies at its nth write to the workspace."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 9
    steps = itertools.count()

    def hook(event, arguments):
        writes = event in WRITES or (event == "open" and arguments[2] & os.O_CREAT)
        if writes and str(arguments).count(f"{root}/") and next(steps) == step:
            os._exit(9)

    try:
        sys.addaudithook(hook)
        work(Workspace.open(root))
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_recovery_can_be_interrupted_too_and_spares_what_was_typed_since(root):
    before = files(root)
    id = casel(root, "exec", "-c", COMMAND).stderr.split()[-1]
    assert interrupted(root, 14, lambda workspace: workspace.approve(id))
    assert files(root) != before
    (root / "edited").write_text("typed")
    while interrupted(root, 6, lambda _: None):
        pass
    assert files(root) == {**before, "edited": ("-rw-r--r--", b"typed")}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_folder_that_a_crash_left_read_only_gets_its_mode_back(root):
    before = files(root)
    id = casel(root, "exec", "-c", "rm own folder/inner; chmod 555 folder").stderr.split()[-1]

    def dies_before_the_record(workspace):
        snapshots.restore = lambda *_: os._exit(9)  # the last step before it
        workspace.approve(id)

    assert interrupted(root, -1, dies_before_the_record)
    assert files(root) != before
    Workspace.open(root)
    assert files(root) == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_crash_keeps_the_mode_that_a_person_gave_a_folder(root):
    id = casel(root, "exec", "-c", "rm -r own folder").stderr.split()[-1]
    (root / "folder").chmod(0o750)
    before = files(root)
    assert interrupted(root, 2, lambda workspace: workspace.approve(id))
    Workspace.open(root)
    assert files(root) == before


def test_an_edited_file_that_went_with_its_folder_is_not_made_again(root):
    workspace = Workspace.open(root)
    workspace.execute("echo more >> folder/inner")
    shutil.rmtree(root / "folder")
    with pytest.raises(CaselError, match="folder changed in the meantime"):
        workspace.undo()
    assert not (root / "folder").exists()


def test_the_state_may_be_on_another_file_system(root, monkeypatch):
    need(os.path.isdir("/dev/shm"), "/dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        monkeypatch.setenv("CASEL_HOME", elsewhere)
        before = files(root)
        assert casel(root, "exec", "--yes", "-c", COMMAND).returncode == 0
        assert files(root) != before
        assert casel(root, "undo").returncode == 0
        assert files(root) == before


@pytest.mark.parametrize("backend", ["worktree", "host"])
def test_nothing_runs_or_changes_on_a_full_disk(root, tmp_path, backend):
    need_overlay()
    sh(root, "head -c 3000000 /dev/urandom > large; mkdir ../state")
    before = files(root)
    command = f"casel exec --backend {backend} --yes -c 'rm large own'"
    small = f"mount -t tmpfs -o size=2m none {tmp_path}/state"
    said = sh(root, f'unshare -Urm sh -c "{small} && {command}" 2>&1 || echo "status $?"')
    assert "No space left" in said and said.endswith("status 125\n")
    assert files(root) == before


@pytest.mark.parametrize("backend", ["auto", "worktree", "host"])
def test_the_journal_needs_nothing_of_git(root, home, monkeypatch, backend):
    """No identity, a signer that fails, a stale lock and another repository's variables."""
    other = repository(root.with_name("other"), {"theirs": "x"})
    (home / ".gitconfig").write_text("[commit]\ngpgSign = true\n[gpg]\nprogram = false\n")
    (root / ".git/index.lock").touch()
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    workspace, before = Workspace.open(root, backend), files(root)
    held = workspace.execute("rm own gone")
    assert next(line for line in held.at_stake if ":" in line).startswith("own:")
    workspace.approve(held.id)
    workspace.undo()
    assert files(root) == before


def test_a_journal_that_cannot_be_read_stops_the_command(root):
    workspace = Workspace.open(root)
    shutil.rmtree(workspace.state)
    os.mkdir(workspace.state)
    with open(f"{workspace.state}/journal.sqlite", "w") as file:
        file.write("damaged " * 100)
    done = casel(root, "exec", "--backend", "host", "-c", "rm own")
    assert done.returncode == 125 and "cannot be used" in done.stderr
    assert (root / "own").exists()


def test_a_newer_format_is_refused(root):
    Workspace.open(root).journal.database.change("PRAGMA user_version = 99")
    with pytest.raises(CaselError, match="newer casel"):
        Workspace.open(root)
