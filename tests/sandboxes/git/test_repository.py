"""Each operation, on every kind of repository that git makes."""

import os
import subprocess

import pytest

from casel.sandboxes import git
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.objects import Difference, TreeEntry
from casel.sandboxes.git.repository import Repository
from support import repository, sh

ODD = ':naïve "file"\n.txt'
KINDS = {"sha1": "", "sha256": "--object-format=sha256", "reftable": "--ref-format=reftable"}


@pytest.fixture(params=KINDS)
def project(request, tmp_path):
    root = tmp_path / "my project"
    flags = KINDS[request.param].split()
    if subprocess.run(["git", "init", "-qb", "main", *flags, root], capture_output=True).returncode:
        pytest.skip("needs git 2.45, for reftable")
    (root / ODD).write_text("odd\n")
    sh(
        root,
        r"""echo a > a; echo '*.log' > .gitignore; git add -A; git commit -qm start
        git switch -qc side; echo b > b; git add b; git commit -qm side -m 'Key: one'
        git switch -q main; echo c > a; git commit -qam main
        git update-index --index-version 4""",
    )
    return root


@pytest.fixture
def plain(tmp_path):
    return repository(tmp_path / "plain", {"a": "a\n"})


def id_of(project, name):
    return sh(project, f"git rev-parse {name}").strip()


def test_head_is_the_branch_or_the_commit(project):
    assert git.head(str(project)) == "refs/heads/main"
    sh(project, "git worktree add -q ../linked side; git switch -q --detach")
    assert git.head(str(project)) == id_of(project, "main")
    assert git.head(str(project.with_name("linked"))) == "refs/heads/side"
    assert git.head(str(project.parent)) == ""
    found = [(w.branch, w.is_detached) for w in Repository(project).worktrees.all()]
    assert found == [("", True), ("refs/heads/side", False)]


@pytest.mark.parametrize("hot_path", [False, True])
def test_refs_and_history(project, hot_path):
    repository = Repository(project, hot_path=hot_path)
    refs, history = repository.refs, repository.history
    start, main, side = (id_of(project, name) for name in ("main~", "main", "side"))
    assert (refs.commit("side"), refs.commit("--all"), refs.id("side")) == (side, "", "")
    assert (history.merge_base(main, side), history.parents(main)) == (start, [start])
    assert (history.is_ancestor(start, side), history.is_ancestor(main, side)) == (True, False)
    assert history.unshared(side, [main]) == ([side], [start])
    assert history.between(start, main) == history.unsigned(main, since=start) == [main]
    assert [c[1:] for c in history.with_trailer("Key", side)] == [("side", ("one",))]
    with pytest.raises(git.GitError):
        refs.update("refs/heads/side", main, old=start)
    refs.update("refs/tags/side", main, old="")
    assert (refs.is_ambiguous("side"), refs.is_ambiguous("main")) == (True, False)
    assert {name: ref.id for name, ref in refs.all("refs/tags").items()} == {"refs/tags/side": main}
    sh(project, "echo d > a; git stash -q")
    assert refs.stashes() == [id_of(project, "stash")]


def test_trees_are_read_edited_merged_and_committed(project):
    repository = Repository(project)
    objects = repository.objects
    entries = objects.tree_entries("main")
    assert objects.blob(entries[ODD].id) == b"odd\n"
    assert (objects.file_at("side", "b"), objects.file_at("main", "b")) == (b"b\n", None)
    assert objects.ids(["main:a", "main:b", "main:"]) == {"main:a": entries["a"].id}
    new = TreeEntry("100755", objects.write_blob(b"new"))
    edited = repository.edited_tree("main", {"a": None, "a/in": new})
    assert objects.differences("main", edited) == [
        Difference("a", entries["a"], None),
        Difference("a/in", None, new),
    ]
    merged = objects.merge("main", "side")
    assert merged.is_clean
    assert set(objects.tree_entries(merged.tree)) == {*entries, "b"}
    commits = {objects.commit(edited, ["main~"], "Same", time=7) for _ in range(2)}
    assert len(commits) == 1
    assert not objects.merge("main", commits.pop()).is_clean
    assert objects.tree_entries(objects.empty_tree()) == {}


def test_a_copy_of_the_index_takes_the_working_tree_and_leaves_the_users_alone(project):
    sh(project, "echo d > a; echo n > new; touch x.log")
    repository = Repository(project)
    index = repository.index
    assert (index.modified(), index.untracked(), index.ignored()) == (["a"], ["new"], ["x.log"])
    assert index.ignored_among([":y.log", "a"]) == {":y.log"}
    with repository.with_index_copy() as copy:
        copy.index.add_all()
        assert [change.path for change in copy.index.staged("HEAD")] == ["a", "new"]
    assert index.staged("HEAD") == []
    with pytest.raises(git.GitError, match="'a' not uptodate"):
        index.switch("main", "side")
    assert (project / "a").read_text() == "d\n"


def test_commits_and_notes_travel(project, tmp_path):
    source = Repository(project)
    other = Repository.create(tmp_path / "other", "main", hash_name=source.objects.hash_name())
    source.notes.replace("refs/notes/x", "main", [b"one", b"two"])
    other.remotes.fetch(str(project), "refs/notes/*:refs/notes/*")
    source.remotes.write_bundle(bundle := str(tmp_path / "bundle"), ["main"])
    main = id_of(project, "main")
    assert other.remotes.read_bundle(bundle) == {"refs/heads/main": main}
    assert other.notes.lines("refs/notes/x", main) == [b"one", b"two"]
    side = id_of(project, "side")
    assert not other.objects.exists(side)
    other.objects.unpack(source.objects.pack([side, f"^{main}"]))
    assert other.objects.file_at(side, "b") == b"b\n"


def test_a_submodules_new_commit_is_staged_even_where_it_is_ignored(plain):
    repository(plain / "sub", {"s": "s\n"})
    sh(plain, "git add sub 2>&1; echo sub > .gitignore; git -C sub commit -qm next --allow-empty")
    index = Repository(plain).index
    index.add_all()
    assert {e.path: e.id for e in index.entries()}["sub"] == id_of(plain / "sub", "HEAD")


@pytest.mark.parametrize("hot_path", [False, True])
def test_the_callers_variables_do_not_steer_git(plain, monkeypatch, hot_path):
    main = id_of(plain, "main")
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", "'core.bare'='true'")
    assert Repository(plain, hot_path=hot_path).refs.commit("main") == main
    assert Repository(plain, hot_path=hot_path).index.modified() == []


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a checkout away")
@pytest.mark.parametrize("way", ["count", "parameters", "file"])
def test_a_checkout_that_the_environment_calls_safe_can_be_used(plain, monkeypatch, way):
    sh(plain, f"git config -f ../safe safe.directory {plain}; chown -R 1234 .")
    with pytest.raises(UsageError, match=r"safe\.directory"):
        Repository(plain).refs.commit("main")
    variables = {
        "count": {"COUNT": "1", "KEY_0": "safe.directory", "VALUE_0": str(plain)},
        "parameters": {"PARAMETERS": f"'safe.directory'='{plain}'"},
        "file": {"GLOBAL": str(plain.with_name("safe"))},
    }
    for name, value in variables[way].items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert Repository(plain).index.paths() == {"a"}


def test_settings_follow_their_files(plain):
    config = Repository(plain).config
    sh(plain, "git config include.path ../more")
    assert config.values("Some.Sub.Key") == []
    for value in ("one", "two"):
        sh(plain, f"git config -f more some.Sub.key {value}")
        assert config.values("Some.Sub.Key") == [value]
    assert config.values("core.hooksPath") == []


@pytest.mark.parametrize("hot_path", [False, True])
def test_a_missing_git_is_named(plain, monkeypatch, hot_path):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(UsageError, match="git is not on PATH"):
        Repository(plain, hot_path=hot_path).refs.commit("main")
