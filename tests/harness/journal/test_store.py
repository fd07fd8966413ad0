"""Versions are stored once, verified before they are used, and cost no more than undo needs."""

import os
import random
import re
from pathlib import Path

import pytest

from casel.harness.workspace import Workspace
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import remove_tree, tree_size
from checkouts import files
from support import casel, need_overlay, repository, sh


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", {"a": "one\n", ".gitignore": "node_modules\n"})


@pytest.fixture
def workspace(root):
    return Workspace.open(root)


def stored(workspace):
    return tree_size(workspace.journal.store.folder)


def test_a_damaged_version_is_not_restored_and_is_mended_before_it_is_needed(workspace, root):
    workspace.execute("echo two >> a; touch b")
    old = workspace.journal.entry(next(workspace.journal.events()).id).edits[0].old
    Path(workspace.journal.store.location(old.digest)).write_text("0ne\n")
    with pytest.raises(FailedError, match="copy of a is damaged"):
        workspace.undo()
    assert sh(root, "ls -A; cat a") == ".git\n.gitignore\na\nb\none\ntwo\n"
    sh(root, "git checkout a")
    workspace.execute("rm a")
    workspace.undo()
    assert (root / "a").read_text() == "one\n"


@pytest.mark.slow
def test_versions_of_a_large_file_share_their_blocks(workspace, root):
    (root / "large").write_bytes(data := random.Random(1).randbytes(12 << 20))
    for letter in "ab":
        workspace.execute(f"printf {letter * 2} | dd of=large bs=1 seek=9 conv=notrunc status=none")
    workspace.undo(), workspace.undo()
    assert (root / "large").read_bytes() == data
    workspace.redo()
    assert stored(workspace) < 15 << 20


def test_a_sparse_file_stays_sparse(workspace, root):
    sh(root, "truncate -s 20M image; echo data >> image")
    workspace.execute("echo more >> image; cp image copy")
    workspace.undo(), workspace.redo()
    assert sh(root, "tail -qc 10 image copy") == "data\nmore\n" * 2
    assert sum((root / name).stat().st_blocks for name in ("image", "copy")) < 200
    assert stored(workspace) < 100_000


@pytest.mark.parametrize("backend", ["auto", "worktree"])
def test_an_install_is_stored_only_once_it_is_undone(root, backend):
    workspace = Workspace.open(root, backend)
    workspace.execute("mkdir -p node_modules/x; head -c 2000000 /dev/urandom > node_modules/x/y")
    installed = files(root)
    assert stored(workspace) == 0 and os.listxattr(root / "node_modules") == []
    workspace.undo()
    assert not (root / "node_modules").exists()
    workspace.redo()
    assert files(root) == installed


def test_a_dry_run_expires_nothing(root):
    (root / "casel.toml").write_text("[journal]\nmax_megabytes = 1")
    workspace = Workspace.open(root)
    first, _ = workspace.execute("echo 1 > b"), workspace.execute("echo 2 > c")
    assert not workspace.execute("head -c 3000000 /dev/urandom > big", dry_run=True).notes
    workspace.undo(first.id)
    assert not (root / "b").exists()


@pytest.mark.slow
def test_log_and_gc_work_on_a_full_disk(root, tmp_path):
    need_overlay()
    script = """
    mount -t tmpfs -o size=3m none "$CASEL_HOME"
    head -c 1000000 /dev/urandom > large; casel exec --yes -c 'rm large'
    cat /dev/zero > "$CASEL_HOME/filler" || true
    casel exec -c 'echo two >> a' || true
    casel log | grep -q 'rm large'; casel gc --all; casel exec -c 'echo three >> a'
    """
    (tmp_path / "script").write_text(script)
    sh(root, "mkdir -p ../state; unshare -Urm bash -e ../script")
    assert (root / "a").read_text() == "one\nthree\n"


@pytest.mark.parametrize("backend", ["auto", "worktree"])
def test_a_runaway_tree_is_refused_and_breaks_nothing(root, backend):
    runaway = "n=$(printf 'd%.0s' $(seq 200)); for i in $(seq 25); do mkdir $n; cd $n; done"
    done = casel(root, "exec", "--backend", backend, "-c", runaway)
    assert done.returncode and re.search("longer than 3,000 bytes|name too long", done.stderr)
    assert casel(root, "exec", "--backend", backend, "-c", "touch b").returncode == 0
    assert sh(root, "ls") == "a\nb\n"


def test_any_tree_can_be_removed(tmp_path):
    sh(
        tmp_path,
        "mkdir -p $(printf 'tree/%.0s' $(seq 1200)); ln -s $HOME tree/l; chmod 0 tree/tree",
    )
    remove_tree(str(tmp_path / "tree"))
    assert not (tmp_path / "tree").exists() and (tmp_path / "home/.gitconfig").exists()


def test_gc_spares_a_worktree_in_the_stored_tmp(workspace, root):
    stored_tmp = Path(workspace.folders.make("tmp", "tmp-1"))
    sh(root, f"git worktree add -q '{stored_tmp}/work'; cd '{stored_tmp}'; touch junk work/draft")
    assert "work stays" in casel(root, "gc", "--all").stderr
    assert os.listdir(stored_tmp) == ["work"] and (stored_tmp / "work/draft").exists()


@pytest.mark.slow
def test_thousands_of_new_files_are_applied_undone_and_redone(workspace, root):
    workspace.execute(
        "mkdir -p many/more; seq 2100 | split -l1 -a3 - many/more/; seq 3 | split -l1"
    )
    made = files(root)
    assert len(made) == 2108
    workspace.undo()
    assert sh(root, "ls") == "a\n"
    workspace.redo()
    assert files(root) == made
