"""An approval covers one action, once, as the person saw it."""

import pytest

from casel.harness.actions import Action
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import FailedError, RefusedError
from checkouts import state
from support import casel, sh

PUSH = "git push -q origin main"


@pytest.fixture
def remote(checkout):
    sh(checkout, "git init -q --bare ../remote.git && git remote add origin ../remote.git")
    return lambda: sh(checkout, "git ls-remote --heads origin")


def test_a_held_trial_is_applied_once_and_not_run_again(workspace, checkout):
    held = workspace.execute("rm local.db; date +%s%N | tee stamp")
    assert workspace.approve(held.id).status == "committed"
    assert (checkout / "stamp").read_text() == held.stdout
    with pytest.raises(FailedError, match="already"):
        workspace.approve(held.id)


def test_a_denied_trial_changes_nothing(workspace, checkout):
    before, held = state(checkout), workspace.execute("rm local.db")
    assert workspace.deny(held.id).status == "refused"
    assert state(checkout) == before and not workspace.journal.waiting()


@pytest.mark.parametrize("later", ["echo more >> todo.txt", "git commit -qm ready"])
def test_it_does_not_cover_what_changed_since(workspace, checkout, later):
    held = workspace.execute("rm todo.txt")
    sh(checkout, later)
    before = state(checkout)
    assert workspace.approve(held.id).status == "conflict"
    assert state(checkout) == before


def test_a_push_runs_only_once_approved(workspace, remote):
    held = workspace.execute(PUSH)
    assert (held.mode, held.exit_code, remote()) == ("approve", None, "")
    done = workspace.approve(held.id)
    assert (done.exit_code, done.undoable) == (0, False) and "main" in remote()


def test_a_push_is_bound_to_the_commit_that_the_person_saw(workspace, checkout, remote):
    held = workspace.execute(PUSH)
    sh(checkout, "git commit -qam later")
    assert workspace.approve(held.id).status == "conflict"
    assert remote() == ""


def test_a_standing_rule_lets_it_through(checkout, remote):
    (checkout / "casel.toml").write_text(f'[[rule]]\nmatch = "{PUSH}"\nthen = "allow"')
    assert Workspace.open(checkout).execute(PUSH).status == "committed"
    assert "main" in remote()


def test_piped_input_waits_with_its_command(checkout, home):
    id = casel(checkout, "exec", "--host", "-c", "cat > ~/got", input="kept").stderr.split()[-1]
    assert casel(checkout, "approve", id).returncode == 0
    assert (home / "got").read_text() == "kept"


def test_with_approvals_off_it_is_refused(checkout):
    (checkout / "casel.toml").write_text("[router]\napprovals = false")
    workspace = Workspace.open(checkout)
    assert [workspace.execute(c).exit_status for c in ("rm todo.txt", PUSH)] == [77, 77]
    assert (checkout / "todo.txt").exists()


def test_missing_intent_is_a_question_and_nothing_runs(workspace):
    asked = workspace.execute('rm -rf "$NOT_SET_ANYWHERE"/dist')
    assert (asked.mode, asked.status, asked.exit_code) == ("clarify", "pending", None)
    assert workspace.answer(asked.id, "the one here").stdout == "the one here"


def test_an_agent_cannot_approve_or_leave_the_sandbox(workspace, checkout, monkeypatch):
    seen = workspace.execute(Action(command="printenv CASEL_AGENT", role="founder"))
    held = workspace.execute("rm todo.txt")
    monkeypatch.setenv("CASEL_AGENT", seen.stdout.strip())
    with pytest.raises(RefusedError):
        workspace.approve(held.id)
    attempts = [["approve", held.id], ["answer", held.id, "x"], ["gc", "--all"]]
    attempts += [["exec", "--yes", "-c", "rm todo.txt"]]
    attempts += [["exec", "--backend", "host", "-c", "true"]] * workspace.sandbox.runner.confined
    assert {casel(checkout, *words).returncode for words in attempts} == {77}
    assert (checkout / "todo.txt").exists()
