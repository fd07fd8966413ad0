"""A person commits on a run's branch while the run has no worktree."""

import pytest

from runs import ALONE, COMPLETE, FIX, QUICK, SECOND, project, reply, run_script, server, write
from support import casel, casel_json, sh

pytestmark = pytest.mark.slow


def stopped_and_committed_on(tmp_path, change):
    root = project(tmp_path, QUICK + SECOND)
    replies = [reply(FIX, COMPLETE), reply(write("two")), reply(COMPLETE)]
    branch = run_script(root, replies, "--max-turns", "2")[1]["branch"]
    remove_worktree(root)
    sh(root, f"git switch -q {branch}")
    sh(root, f"{change} && git add -A && git commit -qm mine && git switch -q main")
    return root, branch


def test_the_next_milestone_does_not_take_the_commit_back(tmp_path):
    root, branch = stopped_and_committed_on(tmp_path, "echo mine > notes")
    assert casel_json(root, "resume", "--max-turns", "9")[1]["closed"] == ["mean", "two"]
    assert sh(root, f"git show {branch}:notes {branch}:two") == "mine\nx = 1\n"


def test_a_commit_that_conflicts_with_unfinished_work_is_named(tmp_path):
    root, branch = stopped_and_committed_on(tmp_path, "echo mine > two")
    result = casel(root, "resume", "--max-turns", "9")
    assert (result.returncode, "unfinished work in two" in result.stderr) == (1, True)
    assert sh(root, f"git show {branch}:two") == "mine\n"
    sh(root, result.stderr.split("`")[1])
    assert casel_json(root, "resume", "--max-turns", "9")[1]["closed"] == ["mean", "two"]
    assert sh(root, f"git show {branch}:two {branch}-mine:two") == "x = 1\nmine\n"


def test_the_run_may_change_what_it_has_taken_in_and_lose_its_worktree_again(tmp_path):
    root = project(tmp_path, 'run.on_review = "continue"\nrole.docs.enabled = false\n' + ALONE)
    with server(reply(FIX, COMPLETE), reply(write("notes", "ours\n")), reply(COMPLETE)) as (url, _):
        branch = casel_json(root, "run", "--model", "m", "--base-url", url)[1]["branch"]
        sh(root, f"git switch -q {branch} && echo mine | tee notes > kept && git add -A")
        sh(root, "git commit -qm mine && git switch -q main")
        casel(root, "resume", "--say", "Reword the notes.", "--max-turns", "2")
        remove_worktree(root)
        assert casel_json(root, "resume", "--max-turns", "9")[1]["review"] == ["mean.2"]
    assert sh(root, f"git show {branch}:notes {branch}:kept") == "ours\nmine\n"


def remove_worktree(root):
    [worktree] = root.parent.glob("state/workspaces/*/runs/*/casel-*")
    sh(root, f"git worktree remove --force '{worktree}'")
