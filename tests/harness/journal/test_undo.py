"""Undo takes back one action's changes, and nobody else's."""

import pytest

from casel.harness.actions import Action
from casel.sandboxes.errors import FailedError
from checkouts import state
from support import sh


def test_undo_and_redo_walk_the_history(workspace, checkout):
    states = [state(checkout)]
    for command in ("echo 1 > n", "echo 2 >> n", "git add n && git commit -qm n"):
        workspace.execute(command)
        states.append(state(checkout))
    for expected in states[-2::-1]:
        workspace.undo()
        assert state(checkout) == expected
    with pytest.raises(FailedError, match="nothing to undo"):
        workspace.undo()
    for expected in states[1:]:
        workspace.redo()
        assert state(checkout) == expected


def test_it_spares_a_file_that_it_never_captured(workspace, checkout):
    workspace.execute("mkdir made && touch made/ours")
    (checkout / "made/theirs").write_text("later")
    assert "made/ stays" in workspace.undo().notes[0]
    assert [path.name for path in (checkout / "made").iterdir()] == ["theirs"]


def test_it_spares_later_staging(workspace, checkout):
    workspace.execute("echo x >> app/sums.py")
    sh(checkout, "git add todo.txt")
    workspace.undo()
    assert sh(checkout, "git diff --cached --name-only") == "ready.txt\ntodo.txt\n"


@pytest.mark.parametrize(
    "command, later",
    [
        ("echo x >> app/sums.py", "echo mine >> app/sums.py"),
        ("rm serve", "echo mine > serve"),
        ("git add app", "git add todo.txt"),
        ("git commit -qm one", "git commit -qam two"),
        ("git stash -q", "git stash -qu"),
        ("git switch -qc topic", "git commit -qm later"),
        ("git branch topic", "git switch -q topic"),
        ("git commit -qm one", "git commit -qm two --allow-empty && git pack-refs --all"),
        ("git commit -qm one", "git switch -q sketch"),
        ("git init -q fresh", "cd fresh && git commit -qm mine --allow-empty"),
    ],
)
def test_it_refuses_to_drop_later_work(workspace, checkout, command, later):
    assert workspace.execute(command).status == "committed"
    sh(checkout, later)
    before = state(checkout)
    with pytest.raises(FailedError, match="nothing was touched"):
        workspace.undo()
    assert state(checkout) == before


def test_it_spares_another_agents_work(workspace, checkout):
    first = workspace.execute(Action(command="touch first", role="one"))
    workspace.execute(Action(command="touch second", role="other"))
    workspace.undo(first.id)
    assert not (checkout / "first").exists() and (checkout / "second").exists()


def test_it_never_deletes_git_objects(workspace, checkout):
    workspace.execute("git hash-object -w todo.txt; touch marker")
    sh(checkout, "git add todo.txt && git commit -qm todo")
    workspace.undo()
    assert "morning" in sh(checkout, "git fsck --no-dangling && git show HEAD:todo.txt")


def test_a_refreshed_index_is_no_conflict(workspace, checkout):
    before = state(checkout)
    workspace.execute("git commit -qm ready")
    sh(checkout, "touch -d 2001-01-01 serve; git status")
    workspace.undo()
    assert state(checkout) == before


def test_a_bare_undo_passes_over_caches_and_takes_a_whole_turn(workspace, checkout):
    before = state(checkout)
    for command in ("touch one", "touch two"):
        workspace.execute(Action(command=command, turn="first"))
    workspace.execute("mkdir __pycache__ && touch __pycache__/x.pyc")
    workspace.undo()
    sh(checkout, "rm -r __pycache__")
    assert state(checkout) == before


def test_another_programs_edit_can_be_journaled(workspace, checkout):
    before, captured = state(checkout), workspace.capture(["todo.txt", "new.txt"])
    sh(checkout, "echo edited > todo.txt; echo made > new.txt")
    workspace.record(Action("write", path="todo.txt"), captured)
    workspace.undo()
    assert state(checkout) == before
