"""Nothing is lost that another process has open, has locked, or moves during a trial."""

import os
import resource
import sqlite3
from contextlib import closing

import pytest

from casel.harness.actions import Action
from casel.harness.journal import open_files
from casel.harness.journal.apply import applying, exclusive
from casel.harness.journal.conflicts import InUseError
from casel.harness.journal.store import Edit
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import CaselError, FailedError
from casel.sandboxes.files import open_elsewhere
from support import need_overlay, repository, sh


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", {"log": "first\n", "a": "one\n"})


@pytest.fixture
def workspace(root):
    return Workspace.open(root)


def edit_to(workspace, path, data):
    store = workspace.journal.store
    old = store.identify(os.path.join(workspace.root, path), keep=True)
    return Edit(path, old, old._replace(digest=store.put(data), size=len(data)))


def apply(workspace, *edits):
    journal = workspace.journal
    with exclusive(journal), applying(journal, workspace.root, edits, "late"):
        pass


def try_while(root, command, meanwhile):
    """`meanwhile` is called once the command has done its work, and before it ends."""
    need_overlay()
    once = [meanwhile]
    return Workspace.open(root, "overlay").execute(
        f"{command}; echo paused", listener=lambda *_: once and once.pop()()
    )


def test_a_lease_tells_readers_from_writers(root):
    path = str(root / "log")
    assert not open_elsewhere(path)
    with open(path):
        assert open_elsewhere(path) and not open_elsewhere(path, for_writing=True)
    with open(path, "a"):
        assert open_elsewhere(path, for_writing=True)


def test_a_writer_keeps_its_file_through_apply_undo_and_redo(workspace, root):
    with open(root / "log", "a", buffering=1) as log:
        workspace.execute("echo ours >> log")
        workspace.undo()
        log.write("second\n")
        workspace.redo()
        log.write("last\n")
        with pytest.raises(FailedError, match="changed in the meantime"):
            workspace.undo()
    assert (root / "log").read_text() == "first\nsecond\nours\nlast\n"


def test_lines_that_both_append_during_a_trial_are_all_there(root):
    with open(root / "log", "a", buffering=1) as log:
        try_while(root, "echo ours >> log", lambda: log.write("theirs\n"))
        log.write("last\n")
    assert sorted((root / "log").read_text().split()) == ["first", "last", "ours", "theirs"]


def test_a_line_that_comes_just_before_the_trials_is_no_conflict(root):
    command = "echo started; until grep -q theirs log; do sleep 0.01; done; sleep 0.03"
    with open(root / "log", "a", buffering=1) as log:
        try_while(root, f"{command}; echo ours >> log", lambda: log.write("theirs\n"))
    assert (root / "log").read_text() == "first\ntheirs\nours\n"


def test_lines_that_a_writer_cut_off_do_not_come_back(root):
    with open(root / "log", "a", buffering=1) as log:
        log.write("second\n")
        outcome = try_while(root, "echo ours >> log", lambda: log.truncate(len("first\n")))
    assert (outcome.status, (root / "log").read_text()) == ("conflict", "first\n")


def test_build_output_that_is_dropped_for_anothers_is_named(root):
    sh(root, "echo dist > .gitignore; mkdir dist; echo old > dist/a")
    outcome = try_while(root, "date | tee dist/a dist/b", lambda: sh(root, "echo theirs > dist/a"))
    assert (outcome.status, outcome.changes) == ("committed", ())
    assert outcome.notes == ("nothing was applied, as another program wrote to dist/a meanwhile",)
    assert sh(root, "cat dist/*") == "theirs\n"


def test_a_writer_follows_its_file_when_that_is_renamed(workspace, root):
    with open(root / "log", "a", buffering=1) as log:
        workspace.execute("mv log log.1; touch log")
        log.write("last\n")
    assert sh(root, "cat log; echo -; cat log.1") == "-\nfirst\nlast\n"


def test_undo_does_not_delete_what_is_being_written(workspace, root):
    workspace.execute("echo start > results")
    with open(root / "results", "a"), pytest.raises(FailedError, match="running process"):
        workspace.undo()


@pytest.mark.parametrize("backend", ["auto", "worktree"])
@pytest.mark.parametrize(
    "command, other", [("echo two > a", "two\n"), ("sed -i s/one/two/ a", "one\n")]
)
def test_a_hard_link_changes_as_in_bash(root, backend, command, other):
    os.link(root / "a", root.with_name("other"))
    workspace = Workspace.open(root, backend)
    workspace.execute(command)
    assert sh(root, "cat a ../other") == f"two\n{other}"
    workspace.undo()
    assert sh(root, "cat a ../other") == "one\none\n"


def test_undo_takes_apart_a_file_that_was_moved_over_another_and_linked(workspace, root):
    workspace.execute("echo two > a; mv log a; ln a b")
    workspace.undo()
    assert sh(root, "cat a log; ls") == "one\nfirst\na\nlog\n"


def test_a_file_moved_over_a_hard_link_leaves_the_other_name_alone(workspace, root):
    sh(root, "ln a other; ln log second; touch -a -d tomorrow a log")  # as if read in one tick
    workspace.execute("mv second a")
    assert sh(root, "cat a other") == "first\none\n"


def test_the_file_tools_keep_a_hard_link(workspace, root):
    os.link(root / "a", root / "b")
    workspace.execute(Action("edit", path="a", old="one", content="two"))
    assert (root / "b").read_text() == "two\n"


def test_a_new_hard_link_is_one(root):
    need_overlay()
    Workspace.open(root, "overlay").execute("ln a b")
    assert (root / "a").samefile(root / "b")


def test_an_open_database_is_refused(workspace, root):
    with closing(sqlite3.connect(root / "app.data")) as database:
        database.execute("CREATE TABLE t (n)")
        for edit in (
            edit_to(workspace, "app.data", b"other"),
            Edit("app.data-wal", None, edit_to(workspace, "a", b"x").new),
        ):
            with pytest.raises(InUseError, match="database"):
                apply(workspace, edit)


def test_a_write_through_that_fails_halfway_is_taken_back(workspace, root):
    (root / "log").write_bytes(before := b"o" * 2_000_000)
    edit = edit_to(workspace, "log", b"n" * 3_000_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with open(root / "log", "r+b") as held:
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_500_000, limits[1]))
        try:
            with pytest.raises(CaselError, match=r"none was.*too large"):
                apply(workspace, edit)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert held.read() == before
    (root / "log").write_bytes(b"typed" * 500_000)
    assert not open_files.is_half_written(workspace.journal.store, str(root / "log"), edit)


@pytest.mark.parametrize("move", ["mv results build/", "mv build old; mv results build"])
def test_what_is_moved_in_during_a_trial_survives(root, move):
    sh(root, "echo build > .gitignore; mkdir build results; touch build/a.o; echo 1 > results/run")
    try_while(root, "rm -r build", lambda: sh(root, move))
    assert sh(root, "find build -name run")


@pytest.mark.parametrize(
    ("command", "person", "status"),
    [
        ("git tag v1", "git tag -am mine v1; git pack-refs --all", "conflict"),
        ("git commit -q --allow-empty -m trial", "git switch -qc other", "conflict"),
        ("git branch -d spare", "git switch -q spare", "conflict"),
        ("git tag v1", "git switch -qc other; git pack-refs --all", "committed"),
    ],
)
def test_what_a_person_does_to_refs_during_a_trial_stands(root, command, person, status):
    sh(root, "git branch spare")
    refs, theirs = "git for-each-ref", []
    outcome = try_while(root, command, lambda: theirs.append(sh(root, f"{person}; {refs}")))
    assert outcome.status == status
    assert sh(root, refs).startswith(theirs[0])


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
def test_gits_locks_are_respected(workspace, root, lock, monkeypatch):
    monkeypatch.setattr("casel.harness.journal.git_locks._SECONDS_TO_WAIT", 0.05)
    workspace.execute("echo two >> a; git commit -qam two")
    (root / ".git" / lock).touch()
    with pytest.raises(FailedError, match="held by a git command"):
        workspace.undo()
    assert sh(root, "find .git -name '*.lock'") == f".git/{lock}\n"
    (root / ".git" / lock).unlink()
    workspace.undo()
    assert sh(root, "find .git -name '*.lock'; git log --format=%s") == "start\n"


def test_a_path_outside_the_workspace_is_applied_with_the_rest(workspace, root, tmp_path):
    (draft := tmp_path / "draft").write_text("old")
    apply(workspace, edit_to(workspace, str(draft), b"new"), edit_to(workspace, "a", b"two"))
    assert (draft.read_text(), (root / "a").read_text()) == ("new", "two")
