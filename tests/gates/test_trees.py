import random

import pytest

from casel.gates import trees
from casel.gates.contents import Contents
from casel.harness.journal.store import File
from casel.sandboxes.errors import UsageError
from support import repository, sh


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "p", {"a": "1", "d/b": "2", ".gitignore": "*.log\n"})


def test_the_working_tree_has_untracked_files_and_leaves_the_index_alone(project):
    sh(project, "echo 2 > a; git add a; echo 3 > a; rm d/b; touch new x.log")
    index = (project / ".git/index").read_bytes()
    contents = Contents(str(project), trees.working_tree(str(project)))
    assert (sorted(contents.entries), contents.text("a")) == ([".gitignore", "a", "new"], "3\n")
    assert (project / ".git/index").read_bytes() == index


@pytest.mark.parametrize("seed", range(5))
def test_changes_laid_over_give_the_tree_that_applying_them_gives(project, tmp_path, seed):
    chance, changes, script = random.Random(seed), {}, []
    sh(project, "mkdir cache; echo '*' > cache/.gitignore")
    sh(project, "git init -q d/nested; cd d/nested; git commit -qm x --allow-empty")
    (tmp_path / "text").write_text("new")
    for path in chance.sample(["a", "d/b", "d/c", "x.log", "cache/y", "e/*", "d/nested/z"], 5):
        file, command = chance.choice(
            [
                (None, "true"),
                (File(0o100755, str(tmp_path / "text")), "install ../text"),
                (File(0o120777, "target"), "ln -s target"),
            ]
        )
        changes[path] = file
        script.append(f"mkdir -p e; rm -f '{path}'; {command} '{path}'")
    expected = trees.working_tree(str(project), changes)
    sh(project, "\n".join(script))
    assert trees.working_tree(str(project)) == expected


def test_the_base_is_where_the_branch_left_the_default_one(project):
    start = trees.commit_of(str(project), "main")
    sh(project, "git commit -qm on --allow-empty; git switch -q --detach main~")
    sh(project, "git commit -qm off --allow-empty")
    assert trees.resolve_base(str(project)) == trees.resolve_base(str(project), "main") == start


def test_commits_on_the_default_branch_are_held_to_what_was_pushed(project, tmp_path):
    sh(tmp_path, "git -C p branch -m stable; git clone -q p c; git -C c commit -qm x --allow-empty")
    assert trees.resolve_base(str(tmp_path / "c")) == trees.commit_of(str(project), "HEAD")


@pytest.mark.parametrize("flags", ["", "--no-single-branch"])
@pytest.mark.parametrize("named", [None, "origin/main"])
def test_a_shallow_clone_is_told_a_fetch_that_works(project, tmp_path, flags, named):
    sh(project, "git switch -qc work; git commit -qm work --allow-empty; git switch -q main")
    sh(tmp_path, f"git clone -q --depth 1 {flags} -b work file://{project} c; git -C c switch -qd")
    with pytest.raises(UsageError, match="git fetch") as error:
        trees.resolve_base(str(tmp_path / "c"), named)
    sh(tmp_path / "c", str(error.value).split("`")[1])
    assert trees.resolve_base(str(tmp_path / "c"), named) == trees.commit_of(str(project), "main")


@pytest.mark.parametrize(
    ("script", "named", "words"),
    [
        ("", "--help", "names no commit"),
        ("git switch -q --orphan new", None, "no commit yet"),
        ("git switch -q --orphan new; git commit -qm x --allow-empty", None, "share no history"),
        ("git branch -m one; git branch two", None, "no default branch"),
    ],
)
def test_a_missing_base_is_explained(project, script, named, words):
    sh(project, script)
    with pytest.raises(UsageError, match=words):
        trees.resolve_base(str(project), named)
