"""With a feed for the workspace and one for its copy, an action scans neither."""

import logging
import os
import signal
from pathlib import Path

import pytest

from backends import on
from casel.sandboxes.folders import Folders
from casel.sandboxes.system import system
from casel.sandboxes.views import feed
from casel.sandboxes.views.mirror import mirrors_in
from casel.sandboxes.views.watched_tree import WatchedTree
from support import casel, repository, sh


@pytest.fixture
def folders(tmp_path, resident):
    sh(tmp_path, "mkdir -p state work/lib/deep; cd work; touch lib/a lib/deep/b lib/deep/c")
    return Folders(str(tmp_path / "work"), str(tmp_path / "state"), str(tmp_path / "state"))


@on("worktree", "host")
def test_after_the_first_action_nothing_is_scanned(backend, tmp_path, resident, caplog):
    root = repository(tmp_path / "project", {"src/a": "a\n", "src/deep/b": "b\n"})
    workspace = backend.open(root)
    workspace.execute("echo 1 >> src/a")
    caplog.set_level(logging.DEBUG, "casel.view")
    sh(root, "echo typed >> src/deep/b; touch . src")
    outcome = workspace.execute("cat src/deep/b >> src/a; mv src/deep lib; chmod 700 src")
    assert (root / "src/a").read_text() == "a\n1\nb\ntyped\n"
    assert {change.path for change in outcome.changes} >= {"src/a", "src/deep/b", "lib/b"}
    assert (root / "src").stat().st_mode & 0o777 == 0o700
    assert not caplog.records

    # The feed would name only `twin`.
    outcome = workspace.execute("ln src/a twin; echo 2 >> twin; rm twin")
    assert [change.path for change in outcome.changes] == ["src/a"]
    assert "scan" in caplog.text


def test_damage_to_the_copy_is_mended_and_is_not_the_next_commands_change(folders):
    with mirrors_in(folders.state, folders) as (mirror,):
        for damage in (":", "rm -r lib/deep; echo stray | tee lib/a new; chmod 500 lib"):
            sh(mirror.copy, damage)
            mirror.update_for_trial()
            with mirror.changed_by_command() as differences:
                sh(mirror.copy, f"diff -r . {folders.root}; touch lib lib/deep/c")
            assert [difference.path for difference in differences] == ["lib/deep/c"]


@pytest.mark.parametrize("resident_setting", ["0", "1"])
def test_an_interrupted_command_costs_no_new_copy(folders, monkeypatch, resident_setting):
    monkeypatch.setenv("CASEL_RESIDENT", resident_setting)
    with pytest.raises(KeyboardInterrupt), mirrors_in(folders.state, folders) as (mirror,):
        mirror.update_for_trial()
        with mirror.changed_by_command():
            sh(mirror.copy, "rm -r lib/deep; touch new")
            raise KeyboardInterrupt
    top = os.open(mirror.copy, os.O_RDONLY)  # so that its inode cannot be used again
    with mirrors_in(folders.state, folders) as (mirror,):
        mirror.update_checkpoint(mirror.source_differences(), "")
        sh(mirror.copy, f"diff -r . {folders.root}")
        assert os.path.samestat(os.fstat(top), os.stat(mirror.copy))
    os.close(top)


@on("host")
def test_a_command_in_place_that_a_restart_cuts_off_can_be_undone(backend, tmp_path, monkeypatch):
    root = repository(tmp_path / "project", {"a": "a\n", "torn": "whole\n"})
    sh(root, "echo unsaved > notes")
    (root / "cut.sh").write_text("echo 2 >> a; echo > torn; rm notes; kill -9 $1")
    done = casel(root, "exec", *backend.flags, "-c", "sh cut.sh $PPID")
    assert done.returncode == -signal.SIGKILL and not (root / "notes").exists()
    next(Path(os.environ["CASEL_HOME"]).glob("**/worktrees/0/*/project/torn")).write_text("")
    monkeypatch.setattr(system, "boot_id", lambda: "the next")
    workspace = backend.open(root)
    workspace.undo()
    assert sh(root, "cat a notes torn") == "a\nunsaved\n\n"
    assert [change.path for change in workspace.execute("echo 3 >> a").changes] == ["a"]


def test_only_what_can_lead_out_of_the_copy_is_looked_at_for_ties(folders):
    links = {"lib/near": "../lib/a", "far": "../work", "lib/root": "/", "round": "lib/root/../x"}
    for name, target in links.items():
        Path(folders.root, name).symlink_to(target)
    Path(folders.root, "lib/pyvenv.cfg").touch()
    with mirrors_in(folders.state, folders) as (mirror,):
        mirror.update_for_trial()
        Path(folders.root, "far").unlink()
        assert set(mirror.listing.leading_back()) == {"far", "lib/root", "round", "lib/pyvenv.cfg"}
        mirror.update_for_trial()
        assert "far" not in mirror.listing.leading_back()


def test_a_touched_folder_does_not_stand_for_all_that_is_in_it(folders):
    tree = WatchedTree(folders.root)
    position = tree.changed_since("")[1]
    sh(folders.root, "touch . lib")
    assert tree.changed_since(position)[0] == {"lib/."}


def test_a_feed_whose_cookie_does_not_come_is_not_trusted(folders):
    tree = WatchedTree(folders.root)
    position = tree.changed_since("")[1]
    # Behind its back, the queue is swapped for one that stays empty.
    silent, other_end = os.pipe()
    os.dup2(silent, tree.descriptors()[0])
    os.close(silent), os.close(other_end)
    sh(folders.root, "touch unseen")
    paths, position = tree.changed_since(position)
    assert paths is None
    sh(folders.root, "touch seen")
    assert tree.changed_since(position)[0] == {"seen"}


def test_a_limit_that_is_too_low_is_named_once_with_its_remedy(folders):
    starved, flooded = WatchedTree(folders.root, most_watches=2), WatchedTree(folders.root)
    assert starved.changed_since("") == (None, "")
    position = flooded.changed_since("")[1]
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        os.utime(f"{folders.root}/lib/deep/{'bc'[number % 2]}")
    assert flooded.changed_since(position)[0] is None
    limits = {starved.low_limit, flooded.low_limit, ""}
    queue, watches = feed.advice(folders, limits)
    assert "sysctl fs.inotify.max_queued_events=" in queue
    assert "sysctl fs.inotify.max_user_watches=" in watches
    assert feed.advice(folders, limits) == []
