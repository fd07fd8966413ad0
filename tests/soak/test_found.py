"""Faults that the state machine found, each in its shortest form."""

import itertools
import os
import shutil
import time
from pathlib import Path

import pytest

from backends import on
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import FailedError
from casel.sandboxes.views.listing import Entry, Listing
from casel.sandboxes.views.mirror import mirrors_in
from checkouts import files
from soak.faults import Fault, in_fork
from support import repository, sh

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", {"src/deep/c": "committed\n", "a": "one\n"})


def test_a_copy_whose_update_was_killed_gets_its_folders_modes_back(root, tmp_path):
    def update():
        with mirrors_in(str(tmp_path / "copy"), folders) as (mirror,):
            mirror.update(mirror.source_differences())
            return Path(mirror.copy)

    folders = Workspace.open(root).folders
    time.sleep(0.02)  # or git's files, which are new, would be copied each time
    in_fork(update, None, None)
    for write in itertools.count():
        (root / "src/deep/c").write_text(f"typed {write}\n")
        if not in_fork(update, Fault("kill", write), None).met_fault:
            break
        assert files(in_fork(update, None, None).value) == files(root)
    assert write > 3


@on("host")
def test_a_time_that_was_chosen_in_place_is_there_after_approval(backend, root):
    (root / "notes").write_text("the only copy")
    workspace = backend.open(root)
    workspace.approve(workspace.execute("rm notes; touch -d @1000000000 new").id)
    assert (root / "new").stat().st_mtime == 1_000_000_000


@on("overlay")
@pytest.mark.parametrize("read_only", ["src/deep", "src src/deep"])
def test_a_folder_with_a_read_only_one_in_it_is_renamed(backend, root, read_only):
    sh(root, f"chmod 555 {read_only}")
    assert backend.open(root).execute("mv src lib").exit_status == 0
    assert sorted(os.listdir(root)) == [".git", "a", "lib"]
    assert files(root)["lib/deep"] == ("dr-xr-xr-x", False)


def test_a_file_where_git_has_a_folder_is_judged_as_any_other(root):
    sh(root, "rm -r src && echo 'the only copy' > src")
    held = Workspace.open(root).execute("rm src")
    assert held.reason == "it deletes a file that git does not have (src)"


def test_a_copys_listing_reports_a_full_disk_as_a_file_does(tmp_path):
    def save():
        Listing(str(tmp_path / "listing")).save({"a": Entry(None, None)})

    assert "No space left" in str(in_fork(save, Fault("full disk", 0), None).error)


def test_a_path_through_a_link_to_itself_fails_as_in_bash(root):
    (root / "loop").symlink_to("loop")
    assert Workspace.open(root).execute("mkdir -p loop/in").exit_code == 1


def test_an_append_to_a_file_with_two_names_is_redone_once(root):
    sh(root, "echo one > first && ln first second")
    workspace = Workspace.open(root, "host")
    workspace.execute("echo two >> first")
    workspace.undo()
    workspace.redo()
    assert (root / "second").read_text() == "one\ntwo\n"


def test_an_approval_whose_check_fails_is_still_waiting(root):
    workspace = Workspace.open(root)
    sh(root, "echo 'the only copy' > draft")
    held = workspace.execute("rm draft; git tag v1")
    scratch = Path(workspace.state, "scratch")
    sh(root, f"rm -rf '{scratch}'; touch '{scratch}'")
    with pytest.raises(FailedError, match="still waiting"):
        workspace.approve(held.id)
    scratch.unlink()
    assert workspace.approve(held.id).status == "committed"


def test_an_action_that_could_not_be_checked_can_be_approved(root, home, monkeypatch):
    workspace = Workspace.open(root)
    sh(root, "echo 'the only copy' > draft")
    (git := home / "git").write_text(
        f'#!/bin/sh\ncase "$*" in *cat-file*) exit 128;; esac\nexec {shutil.which("git")} "$@"\n'
    )
    git.chmod(0o755)
    monkeypatch.setenv("PATH", str(home), prepend=":")
    held = workspace.execute("rm draft")
    assert "could not be checked" in held.reason
    git.write_text(git.read_text().replace("cat-file", "nothing"))
    assert workspace.approve(held.id).status == "committed"
    workspace.undo()
    assert (root / "draft").read_text() == "the only copy\n"


def test_a_failed_command_whose_changes_are_applied_may_have_set_only_a_time(root):
    Workspace.open(root).execute("touch -d @1000000000 a; false", keep_on_failure=True)
    assert (root / "a").stat().st_mtime == 1_000_000_000
