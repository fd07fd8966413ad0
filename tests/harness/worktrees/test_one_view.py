"""Linked worktrees through the command line, which runs in this process."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from casel.cli.main import main
from casel.harness.actions import Action, Request
from casel.harness.workspace import Workspace
from support import repository, sh


@pytest.fixture
def cli(monkeypatch, capfd):
    def run(folder, *words):
        monkeypatch.chdir(folder)
        monkeypatch.setattr("gc.freeze", lambda: None)
        monkeypatch.setattr("signal.signal", lambda *_: None)
        status = main(list(words))
        out, err = capfd.readouterr()
        if "--json" in words:
            return status, [json.loads(line) for line in out.splitlines()]
        return status, out + err

    return run


@pytest.fixture
def trees(tmp_path):
    root = repository(tmp_path / "app", {"a.txt": "one\n", "gone.txt": "two\n"})
    sh(root, "git worktree add -q ../fix -b fix")
    return root, tmp_path / "fix"


def write(folder, path, content):
    return Workspace.open(folder).execute(Action("write", path=path, content=content))


def on_host(folder, command):
    """It waits, and nothing has run."""
    return Workspace.open(folder).execute(Action(command=command, on_host=True)).id


def test_what_waits_anywhere_is_settled_from_anywhere(trees, cli, tmp_path):
    root, fix = trees
    stranger = repository(tmp_path / "stranger", {"b": ""})
    held, other, foreign = (on_host(f, "pwd > where") for f in (fix, root, stranger))
    question = Workspace.open(fix).execute(Action("ask", content="Which?")).id
    for folder in trees:
        Workspace.open(folder).journal.ask(Request("abcdef123456", "review", "a tree", "why"))

    listed = {(row["id"], row["worktree"]) for row in cli(root, "pending", "--json")[1]}
    assert listed == {(row["id"], row["worktree"]) for row in cli(fix, "pending", "--json")[1]}
    assert {(held, str(fix)), (other, str(root)), (question, str(fix))} < listed
    assert len(listed) == 5
    (state,) = cli(root, "status", "--json")[1]
    assert {(row["id"], row["worktree"]) for row in state["pending"]} == listed
    assert held in cli(root, "status")[1]
    events = cli(root, "log", "--json")[1]
    assert [(e["id"], e["worktree"]) for e in events[:2]] == [(held, str(fix)), (other, str(root))]
    assert [line.split()[0] for line in cli(fix, "log")[1].splitlines()] == ["fix", "app", "fix"]
    assert held not in cli(root, "log", "--here")[1]
    assert f"worktree {fix}" in cli(root, "show", held[:6])[1]

    assert cli(root, "approve", held[:6])[0] == 0
    assert (fix / "where").read_text() == f"{fix}\n" and not (root / "where").exists()
    assert cli(root, "approve", held)[0] == 1
    (elsewhere,) = cli(root, "status", "--json")[1][0]["worktrees"]
    assert elsewhere["changes"] == [{"path": "where", "kind": "created"}]
    status, said = cli(root, "undo", "--to", f"{held[:6]}^")
    assert status == 1 and f"cd {fix}" in said and (fix / "where").exists()
    assert cli(fix, "deny", other, "--json")[1][0]["state"] == "denied"
    assert cli(root, "answer", question, "That.")[0] == 0
    assert Workspace.open(fix).outcome(question).stdout == "That."
    assert cli(root, "approve", "abcdef123456")[0] == 0
    assert cli(fix, "pending", "--json") == (0, [])

    for folder in (root, tmp_path):
        status, said = cli(folder, "approve", foreign)
        assert status == 2 and f"cd {stranger}" in said


@pytest.mark.parametrize(
    "removal",
    [
        pytest.param("rm -rf ../fix", marks=pytest.mark.slow),
        pytest.param(
            "rm -rf ../fix; git worktree prune; git branch -qD fix", marks=pytest.mark.slow
        ),
        "git worktree remove --force ../fix; git worktree add -q ../fix -b second",
    ],
)
def test_a_removed_worktrees_work_comes_back(trees, cli, removal):
    root, fix = trees
    work = "echo x > c; git add c; git commit -qm c; rm gone.txt; ln -s a.txt link; chmod +x c"
    assert cli(fix, "approve", on_host(fix, work))[0] == 0
    write(fix, "deep/new.txt", "first")
    last = write(fix, "deep/new.txt", "an hour of work").id
    Workspace.open(fix).undo(write(fix, "a.txt", "taken back").id)
    held = on_host(fix, "pwd > where")
    picture = (
        "git log --oneline; git branch --show-current; git status -s; cat deep/*; stat -c %a c"
    )
    before = sh(fix, picture)
    sh(root, removal)
    if is_replaced := fix.exists():
        write(fix, "second.txt", "another agent's")

    assert "+an hour of work" in cli(root, "show", last)[1]
    status, said = cli(root, "approve", held)
    assert status == 1 and not (fix / "where").exists()
    command = said.split("`")[1]
    assert command in cli(root, "log")[1] and f": {command}" in cli(root, "status")[1]
    assert cli(root, "gc")[0] == cli(root, "gc", "--all")[0] == 0
    (row,) = cli(root, "recover", "--json")[1]
    assert sorted(row["files"]) == ["c", "deep/new.txt", "gone.txt", "link"]
    assert row["has_own_commits"] == ("branch -qD" in removal)

    status, (done,) = cli(root, *shlex.split(command)[1:], "--json")
    back = Path(done["worktree"])
    assert (status, back.name) == (0, "fix-recovered" if is_replaced else "fix")
    assert sh(back, picture) == before and os.readlink(back / "link") == "a.txt"
    assert cli(root, "recover", "--json") == (0, [])
    assert cli(root, "approve", held)[0] == 0 and (back / "where").exists()
    Workspace.open(back).undo(last)
    assert (back / "deep/new.txt").read_text() == "first"
    assert (fix / "second.txt").exists() == is_replaced


def test_what_git_has_is_not_called_lost_and_what_it_lacks_is_named(trees, cli, tmp_path):
    root, fix = trees
    write(fix, "a.txt", "draft")
    sh(fix, "git commit -qam draft; echo final > a.txt; git commit -qam final")
    sh(fix, "echo by hand > staged; git add staged")
    write(fix, "lost.txt", "damaged later")
    journal = Workspace.open(fix).journal
    os.unlink(journal.store.location(sh(fix, "git hash-object lost.txt").strip()))
    shutil.rmtree(fix)

    assert cli(root, "recover", "--json")[1][0]["files"] == ["lost.txt"]
    assert cli(root, "recover", "fix", "--to", str(root))[0] == 1
    status, said = cli(root, "recover", "../fix", "--to", "../elsewhere")
    assert status == 0 and "no copy of 1 file: lost.txt" in said
    assert sh(tmp_path / "elsewhere", "cat a.txt staged") == "final\nby hand\n"


def test_moves_repairs_and_journals_without_a_marker(trees, cli, tmp_path):
    root, fix = trees
    held = on_host(fix, "true")
    os.unlink(f"{Workspace.open(fix).state}/workspace.json")  # as the first release left it

    def waits():
        (row,) = cli(root, "pending", "--json")[1]
        assert row["id"] == held
        return Path(row["worktree"]).name, row["worktree_removed"]

    assert waits() == ("fix", False)
    sh(root, "touch ../fix/.git")
    assert waits() == ("fix", False)
    sh(root, "git worktree move ../fix ../moved")
    assert waits() == ("moved", False)
    os.unlink(f"{Workspace.open(tmp_path / 'moved').state}/workspace.json")
    sh(root, "rm -rf ../moved")
    assert waits() == ("moved", True)
    sh(root, "git worktree prune; sleep 0.02; git worktree add -q ../moved fix")
    assert waits() == ("moved", True)
    root = root.rename(tmp_path / "renamed")
    assert waits() == ("moved", True)
    assert cli(root, "recover", "moved", "--forget")[0] == 0
    assert cli(root, "pending", "--json") == (0, [])


def test_an_unreadable_journal_hides_no_other(trees, cli):
    root, fix = trees
    held = on_host(root, "true")
    on_host(fix, "true")
    Workspace.open(fix).journal.database.change("PRAGMA user_version = 99")
    status, said = cli(root, "pending")
    assert status == 0 and held in said and f"{fix} is left out" in said
