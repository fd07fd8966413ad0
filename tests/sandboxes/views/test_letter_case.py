"""Disks that ignore case and Unicode normal form, for the workspace, for casel's state, or both."""

import os
from pathlib import Path

import pytest

from backends import on
from casel.agents.team.roles import Role, permit_for
from casel.harness.actions import Action
from casel.harness.effects.protected import what_is_controlled
from casel.harness.workspace import Workspace
from casel.sandboxes import names
from casel.sandboxes.errors import FailedError
from casel.sandboxes.folders import Folders
from casel.sandboxes.views.listing import scan
from casel.sandboxes.views.mirror import mirrors_in
from soak.faults import Fault, in_fork
from support import need_overlay, sh

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
BEFORE = {"Readme.md": "hello\n", "Docs/Guide": "guide\n", COMPOSED: "menu\n"}
AFTER = {"README.md": "hello\n", "docs/Guide": "guide\n", DECOMPOSED: "menu\n"}
RENAMES = "; ".join(
    f"mv {old} moving; mv moving {new}"
    for old, new in (("Readme.md", "README.md"), ("Docs", "docs"), (COMPOSED, DECOMPOSED))
)


def project(parent, files=BEFORE):
    """No file of it is committed, so any loss is for good."""
    root = parent / "Project"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    sh(root, "git init -q --template=")
    return root


def listed(root):
    paths = scan(str(root), lambda folder: folder == ".git")
    return {path: Path(root, path).read_text() for path in paths if Path(root, path).is_file()}


@pytest.fixture
def strict_disk(tmp_path):
    if names.ignores_case(str(tmp_path)):
        pytest.skip("needs a disk that tells case apart")
    return tmp_path


def test_names_are_spelled_as_the_disk_lists_them(folding_disk, strict_disk):
    root, strict = project(folding_disk), project(strict_disk, {"a": "", "A": ""})
    assert names.ignores_case(str(root)) and not names.ignores_case(str(strict))
    assert names.real_path(f"{folding_disk}/PROJECT/dOCS/guide/New") == f"{root}/Docs/Guide/New"
    assert names.real_path(f"{root}/{DECOMPOSED.upper()}") == f"{root}/{COMPOSED}"
    assert names.real_path(f"{strict}/A") == f"{strict}/A"
    paths = ["Docs", "Docs/Guide", "docs", "docs/Guide", "docs/new", "README.md"]
    assert names.unlisted_twins(str(root), paths) == {"docs", "docs/Guide", "docs/new"}
    assert not names.unlisted_twins(str(strict), ["a", "A"])
    assert Workspace.open(f"{folding_disk}/PROJECT/docs").root == str(root)


def test_a_kept_copy_follows_a_change_of_spelling_in_either_direction(folding_disk):
    root = project(folding_disk)
    folders = Folders(str(root), str(folding_disk / "state"), str(folding_disk))
    with mirrors_in(folders.views, folders) as (mirror,):
        mirror.update_for_trial()
        with mirror.changed_by_command() as differences:
            sh(mirror.copy, RENAMES)
        assert {path for path, _, now in differences if not now} == {*BEFORE, "Docs"}
        mirror.update_for_trial()
        assert listed(mirror.copy) == BEFORE
        sh(root, RENAMES)
        mirror.update_for_trial()
        assert listed(mirror.copy) == AFTER


@pytest.mark.slow
@on("worktree", "host")
def test_a_change_of_spelling_is_applied_undone_and_redone(backend, folding_disk, monkeypatch):
    monkeypatch.setenv("CASEL_HOME", str(folding_disk / "state"))
    # Not by `backend.open`, which takes for granted that overlays work on this disk.
    workspace = Workspace.open(root := project(folding_disk), backend.name)
    assert workspace.execute(RENAMES).status == "committed"
    assert listed(root) == AFTER
    workspace.undo()
    assert listed(root) == BEFORE
    workspace.redo()
    assert listed(root) == AFTER

    held = workspace.execute("rm readme.MD")
    assert (held.status, held.changes[0].path) == ("pending", "README.md")
    assert listed(root) == AFTER


@pytest.mark.slow
def test_undo_of_a_change_of_spelling_spares_later_work_and_survives_a_kill(folding_disk):
    root = project(folding_disk, {"Docs/a": "one\n", "b": "two\n"})
    id = Workspace.open(root, "host").execute("mv Docs x; mv x docs; mv b x; mv x B").id
    renamed = listed(root)
    for path in ("docs/later", "B"):
        (root / path).write_text("typed later\n")
        with pytest.raises(FailedError, match="nothing was touched"):
            Workspace.open(root).undo(id)
        assert listed(root) == renamed | {path: "typed later\n"}
        sh(root, "rm -f docs/later; echo two > B")

    kills = 0
    while listed(root) == renamed:
        in_fork(lambda: Workspace.open(root).undo(id) and None, Fault("kill", kills), None)
        Workspace.open(root)  # settles what was half applied
        kills += 1
    assert listed(root) == {"Docs/a": "one\n", "b": "two\n"}
    assert kills > 8


def test_where_only_the_workspace_ignores_case_commands_do_too(folding_disk, strict_disk):
    need_overlay()
    root = project(folding_disk, BEFORE | {"casel.toml": '[sandbox]\nhide = ["**/*.pem"]\n'})
    (root / "KEY.PEM").write_text("secret\n")
    workspace, before = Workspace.open(root), listed(root)
    first = workspace.execute("cat readme.md")
    assert first.stdout == "hello\n"
    assert "CASEL_HOME on the workspace's disk" in "".join(first.notes)
    dry = workspace.execute("rm Readme.md", dry_run=True)
    assert (dry.status, dry.backend != "in-place", listed(root)) == ("discarded", True, before)
    outcome = workspace.execute("cat key.pem KEY.PEM; echo more >> README.MD")
    assert (outcome.stdout, outcome.confined) == ("", True)
    assert listed(root) == before | {"Readme.md": "hello\nmore\n"}
    assert "CASEL_HOME" not in "".join(outcome.notes)


@pytest.mark.slow
def test_where_only_the_state_ignores_case_twins_stay_apart(folding_disk, strict_disk, monkeypatch):
    monkeypatch.setenv("CASEL_HOME", str(folding_disk))
    twins = {"a": "lower\n", "A": "upper\n", COMPOSED: "one\n", DECOMPOSED: "two\n", "X" * 200: ""}
    workspace = Workspace.open(root := project(strict_disk, twins))
    assert workspace.execute(f"rm A {DECOMPOSED}").status == "pending"
    assert workspace.execute("cat A >> a; echo new > b; echo other > B").status == "committed"
    assert listed(root) == twins | {"a": "lower\nupper\n", "b": "new\n", "B": "other\n"}
    workspace.undo()
    assert listed(root) == twins


def test_file_tools_and_roles_know_a_file_by_any_spelling(folding_disk):
    root = project(folding_disk, BEFORE | {"casel.toml": '[sandbox]\nhide = ["DOCS"]\n'})
    workspace = Workspace.open(root)
    assert workspace.execute(Action("read", path="docs/guide")).status == "refused"
    edited = workspace.execute(Action("edit", path="README.MD", old="hello", content="hello you"))
    assert [change.path for change in edited.changes] == ["Readme.md"]
    assert workspace.execute(Action("write", path=DECOMPOSED, content="")).status == "pending"
    for path in (".GIT/hooks/pre-commit", "CASEL.toml", "ca\u017fel.toml", ".Claude/settings.json"):
        assert what_is_controlled(str(root), path), path
        assert workspace.execute(Action("write", path=path, content="#")).status == "pending"
    assert listed(root)["Readme.md"] == "hello you\n"

    writer, tester = Role("writer", writes=("*",)), Role("tester", owns=("tests/",))
    assert "tester" in permit_for(writer, [tester], str(root), "run")(None, ["Tests/test_a.py"])
    assert not permit_for(tester, [writer], str(root), "run")(None, ["TESTS/test_a.py"])


@pytest.mark.slow
def test_a_branch_can_change_its_spelling(folding_disk):
    root = project(folding_disk, {"a": ""})
    sh(root, "git commit -q --allow-empty -m start; git branch Topic")
    workspace = Workspace.open(root, "host")
    workspace.execute("git branch -m Topic x; git branch -m x topic")
    workspace.undo()
    assert "Topic" in os.listdir(root / ".git/refs/heads")
