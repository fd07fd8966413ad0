"""Undo and redo work after git has tidied up, and after renames."""

import subprocess

import pytest

from casel.agents.hosts.call import Call
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import FailedError
from checkouts import state
from support import repository, sh

PRUNE = "git reflog expire --expire-unreachable=now --all; git gc -q --prune=now"
HISTORY = """
git switch -qc side; echo idea > idea; git add idea; git commit -qm idea; git switch -q main
echo staged > staged; git add staged
"""


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", {"a": "one\n"})


@pytest.mark.parametrize(
    "command",
    [
        "git commit -qm two",
        "git commit -q --amend -m again",
        "git branch -D side",
        "git switch -qc topic; git tag -am note v1",
        "echo newer > staged; git add staged",
        "git stash -q",
    ],
)
def test_after_git_packs_and_prunes(root, command):
    sh(root, f"{HISTORY}\ngit pack-refs --all")
    workspace, before = Workspace.open(root), state(root)
    assert workspace.execute(command, confirm=lambda _: True).status == "committed"
    after = state(root)
    for step, expected in ((workspace.undo, before), (workspace.redo, after)):
        sh(root, PRUNE)
        step()
        assert state(root) == expected
        sh(root, "git fsck --no-reflogs")


@pytest.fixture
def reftable(tmp_path):
    root = tmp_path / "project"
    if subprocess.run(["git", "init", "-qb", "main", "--ref-format=reftable", root]).returncode:
        pytest.skip("needs git 2.45")
    sh(root, "git commit -qm start --allow-empty")
    return root


@pytest.mark.parametrize("command", ["git stash pop -q", "git stash pop -q stash@{1}"])
def test_with_reftable_each_stash_comes_back(reftable, command):
    sh(reftable, "for n in 1 2 3; do echo $n > file$n; git stash -qum $n; done")
    before = sh(reftable, stashes := "git stash list --format='%H %gs'; ls")
    workspace = Workspace.open(reftable)
    assert workspace.execute(command).status == "committed"
    after = sh(reftable, f"git branch mine; git gc -q --prune=now; {stashes}")
    workspace.undo()
    assert sh(reftable, f"git branch yours; {stashes}") == before != after
    workspace.redo()
    assert sh(reftable, stashes) == after


def test_with_reftable_only_its_own_refs_move(reftable):
    workspace = Workspace.open(root := reftable)
    workspace.execute("git switch -qc topic; git commit -qm two --allow-empty; git tag v1")
    sh(root, f"git branch mine main; {PRUNE}")
    workspace.undo()
    assert sh(root, "git tag; git branch") == "* main\n  mine\n"
    sh(root, PRUNE)
    workspace.redo()
    assert sh(root, "git branch --show-current; git log -1 --format=%s v1") == "topic\ntwo\n"


def test_a_renamed_workspace_keeps_its_journal_and_a_copy_does_not(root):
    Workspace.open(root).execute("echo two >> a; echo scratch > mine")
    sh(root.parent, "cp -a project copy; mv project renamed")
    with pytest.raises(FailedError, match="nothing to undo"):
        Workspace.open(root.with_name("copy")).undo()
    workspace = Workspace.open(root := root.with_name("renamed"))
    assert workspace.execute("rm mine").status == "committed"  # it is still known as casel's own
    workspace.undo(), workspace.undo()
    assert sh(root, "ls; cat a") == "a\none\n"


def test_a_renamed_workspace_keeps_its_journal_when_a_hook_is_the_first_to_call(root):
    Workspace.open(root).execute("echo two >> a")
    root = root.rename(root.with_name("renamed"))
    Call("claude", {"cwd": str(root), "session_id": "one"})
    Workspace.open(root).undo()
    assert (root / "a").read_text() == "one\n"


def test_a_new_clone_under_the_old_name_does_not_take_the_journal(root):
    Workspace.open(root).execute("echo two >> a")
    sh(root.parent, "mv project old; git clone -q old project")
    with pytest.raises(FailedError, match="nothing to undo"):
        Workspace.open(root).undo()
    Workspace.open(old := root.with_name("old")).undo()
    assert (old / "a").read_text() == "one\n"


def test_a_renamed_file_is_followed_and_its_older_twin_is_not(root):
    (root / "twin").write_text("one\ntwo\n")
    workspace = Workspace.open(root)
    workspace.execute("echo two >> a")
    sh(root, "sleep 0.02; mv a b")
    assert "a is now b" in workspace.undo().notes[0]
    assert sh(root, "cat b twin") == "one\none\ntwo\n"


def test_times_that_a_command_chose_come_with_approval_and_redo(root):
    (root / "own").write_text("the only copy")
    workspace = Workspace.open(root)
    command = "rm own; mkdir d; echo 1 > d/new; echo 2 > now; touch -d @1000000000 a d d/new"
    workspace.approve(workspace.execute(command).id)
    assert sh(root, "stat -c %Y a d d/new") == "1000000000\n" * 3
    workspace.undo()
    sh(root, "touch a; sleep 0.02; touch built; sleep 0.02")
    workspace.redo()
    assert sh(root, "stat -c %Y a d d/new; test now -nt built") == "1000000000\n" * 3
