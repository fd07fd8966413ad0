"""The pipeline, through the Python API."""

import pytest

from backends import on
from casel.harness.actions import Action
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from checkouts import state
from support import sh


def test_reading_is_direct_and_writing_is_tried(workspace):
    assert workspace.execute("git status --short && cat todo.txt").mode == "direct"
    assert workspace.execute("touch new").mode == "sandbox"


def test_a_failed_command_keeps_its_edits_on_request_unless_it_deleted(workspace, checkout):
    assert workspace.execute("touch new; false", keep_on_failure=True).status == "committed"
    assert workspace.execute("rm serve; false", keep_on_failure=True).status == "discarded"
    assert (checkout / "new").exists() and (checkout / "serve").exists()


def test_a_failed_command_keeps_caches(workspace, checkout):
    workspace.execute("mkdir .pytest_cache && touch .pytest_cache/failed; false")
    assert (checkout / ".pytest_cache/failed").exists()


def test_permissions_apply_to_measured_effects(workspace, checkout):
    def permit(_, paths):
        return "only the manual" if any(not p.startswith("manual/") for p in paths) else None

    before = state(checkout)
    refused = workspace.execute("sed -i s/sum/max/ app/sums.py", permit=permit)
    assert (refused.exit_status, refused.reason) == (77, "only the manual")
    assert state(checkout) == before
    assert workspace.execute("touch manual/new.md", permit=permit).status == "committed"


def test_a_write_over_a_file_that_changed_returns_the_file(workspace, checkout):
    workspace.execute(Action("read", path="todo.txt"))
    (checkout / "todo.txt").write_text("newer")
    outcome = workspace.execute(Action("write", path="todo.txt", content="newer still"))
    assert (outcome.mode, outcome.status, outcome.stdout) == ("verify", "conflict", "newer")
    assert (checkout / "todo.txt").read_text() == "newer"


def test_an_edit_keeps_line_ends_and_must_match_once(workspace, checkout):
    workspace.execute(Action("edit", path="table.csv", old="a\nb", content="a\nc"))
    assert (checkout / "table.csv").read_bytes() == b"a\r\nc\r\n"
    twice = workspace.execute(Action("edit", path="table.csv", old="\n", content=""))
    assert "occurs 2 times" in twice.stderr


@pytest.mark.parametrize("path", ["../outside", "door/outside", "{parent}/outside"])
def test_the_file_tools_stay_inside(workspace, checkout, tmp_path, path):
    (checkout / "door").symlink_to(tmp_path)
    action = Action("write", path=path.format(parent=tmp_path), content="x")
    assert workspace.execute(action).status == "refused"
    assert not (tmp_path / "outside").exists()


def test_an_id_runs_once(workspace, checkout):
    action = Action(command="echo again >> count", id="once")
    assert workspace.execute(action) == workspace.execute(action)
    assert (checkout / "count").read_text() == "again\n"


@on("overlay", "docker")
def test_verify_reruns_and_keeps_only_what_agrees(backend, checkout):
    (checkout / "casel.toml").write_text('[[rule]]\nmatch = "sh *"\nseverity = 1.0')
    workspace = backend.open(checkout)

    def after_failures(script):
        (checkout / "job.sh").write_text("exit 1")
        while workspace.route("sh job.sh").mode != "verify":
            assert len(list(workspace.journal.events())) < 20
            workspace.execute("sh job.sh")
        (checkout / "job.sh").write_text(script)
        return workspace.execute("sh job.sh")

    steady = after_failures("echo once >> count")
    assert (steady.status, (checkout / "count").read_text()) == ("committed", "once\n")
    unsteady = after_failures("touch made-$(date +%s%N)")
    assert unsteady.rejected and not list(checkout.glob("made-*"))


def test_a_home_folder_is_no_project(home):
    sh(home, "git init -q && mkdir notes")
    with pytest.raises(UsageError, match="home folder"):
        Workspace.open(home / "notes")


def test_the_state_cannot_be_inside_the_workspace(checkout, monkeypatch):
    monkeypatch.setenv("CASEL_HOME", str(checkout / "state"))
    with pytest.raises(UsageError, match="inside the workspace"):
        Workspace.open(checkout)


@pytest.mark.parametrize("keyword", ["command", "action"])
def test_the_command_can_be_given_by_keyword(workspace, keyword):
    assert workspace.route(**{keyword: "echo hi"}).mode == "direct"
    assert workspace.execute(**{keyword: "echo hi"}).stdout == "hi\n"
