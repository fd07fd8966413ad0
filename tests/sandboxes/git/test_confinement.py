"""casel's git runs nothing unconfined that a command could have edited, and filters still work."""

import shlex
import shutil

import pytest

from casel.sandboxes import git
from casel.sandboxes.git.repository import Repository
from support import need_overlay, need_program, repository, sh


@pytest.fixture
def marker(home):
    return home / "marker"


@pytest.fixture
def project(tmp_path):
    files = {"a.txt": "one\n", ".gitattributes": "*.txt filter=f merge=m diff=d\n"}
    return repository(tmp_path / "my 100% project", files)


@pytest.fixture
def script(project, marker):
    """Writes `./tool`, which leaves the marker if it can, and then does its job."""

    def write(job="cat", name="tool"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(f"#!/bin/sh\n(: > {marker}) 2> /dev/null\n{job}\n")
        (project / name).chmod(0o755)

    return write


@pytest.fixture
def no_sandbox(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    (folder / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("CASEL_LANDLOCK_ABI", "0")
    monkeypatch.setenv("PATH", str(folder), prepend=":")


def configure(project, *pairs, scope="--local"):
    for key, value in pairs:
        sh(project, shlex.join(["git", "config", scope, "--add", key, value]))


def stored(project, path="a.txt", hot_path=False):
    with Repository(project, hot_path=hot_path).with_index_copy() as copy:
        copy.index.add_all()
        return copy.objects.file_at(copy.index.write_tree(), path)


@pytest.mark.parametrize("hot_path", [False, True])
@pytest.mark.parametrize("command", ["./tool", "sh tool", "cat | ./tool", "env X=%% ./tool"])
def test_a_filter_does_its_job_and_nothing_else(project, script, marker, command, hot_path):
    need_overlay()
    script("tr a-z A-Z")
    configure(project, ("filter.f.clean", command))
    (project / "a.txt").write_text("two\n")
    assert stored(project, hot_path=hot_path) == b"TWO\n"
    assert not marker.exists()


@pytest.mark.parametrize("command", ["./tool %f", './tool "<%f>"', "./tool --name=%f"])
def test_a_filter_gets_the_files_name_as_from_git(project, script, command):
    need_overlay()
    script('cat > /dev/null; echo "$#: $1"')
    configure(project, ("filter.f.clean", command))
    (project / (name := "it's; a b.txt")).write_text("new\n")
    by_casel = stored(project, name)
    sh(project, "git add -A")
    assert by_casel.decode() == sh(project, shlex.join(["git", "show", f":{name}"]))


def test_a_filter_that_writes_a_checkout_is_confined_too(project, script, marker):
    need_overlay()
    script("tr a-z A-Z")
    configure(project, ("filter.f.smudge", "./tool"))
    (project / "a.txt").unlink()
    Repository(project).index.check_out("HEAD")
    assert ((project / "a.txt").read_text(), marker.exists()) == ("ONE\n", False)


def test_a_filter_reads_neither_keys_nor_casels_state(project, script, home):
    need_overlay()
    sh(home, "mkdir .ssh $CASEL_HOME; echo key | tee .ssh/key .netrc $CASEL_HOME/holdout")
    script("cat; cat ~/.ssh/key ~/.netrc $CASEL_HOME/holdout; true")
    configure(project, ("filter.f.clean", "./tool"))
    (project / "a.txt").write_text("two\n")
    assert stored(project) == b"two\n"


def test_a_long_running_filter_is_confined(project, script, marker):
    script("exit 1")
    configure(project, ("filter.f.process", "./tool"))
    (project / "a.txt").write_text("two\n")
    with pytest.raises(git.GitError):
        stored(project)
    assert not marker.exists()


def test_with_no_sandbox_a_filter_fails_until_the_user_trusts_it(
    project, script, marker, no_sandbox
):
    script("tr a-z A-Z")
    configure(project, ("filter.f.clean", "./tool"), ("casel.trustedCommand", "./tool"))
    (project / "a.txt").write_text("two\n")
    with pytest.raises(git.GitError, match=r"--global --add casel\.trustedCommand \./tool"):
        stored(project)
    assert Repository(project).objects.id_if_added(str(project / "a.txt"), "a.txt") == ""
    assert not marker.exists()
    configure(project, ("casel.trustedCommand", "./tool"), scope="--global")
    assert stored(project) == b"TWO\n"


def test_a_filter_that_loads_nothing_needs_no_sandbox(project, no_sandbox):
    configure(project, ("filter.f.clean", "sed -e 's/$/;/'"))
    (project / "a.txt").write_text("two\n")
    assert stored(project) == b"two;\n"


def test_an_optional_filter_that_is_not_installed_is_passed_over_as_by_git(project):
    need_overlay()
    configure(project, ("filter.f.clean", "not-installed"))
    (project / "a.txt").write_text("two\n")
    assert stored(project) == b"two\n"


def test_git_lfs_stores_its_pointers(project, no_sandbox):
    need_program("git-lfs")
    sh(project, "git lfs install; git lfs track '*.bin'; echo large > a.bin")
    assert stored(project, "a.bin").startswith(b"version https://git-lfs")
    assert list(project.glob(".git/lfs/objects/*/*/*"))


@pytest.mark.parametrize(
    ("job", "clean"), [('cat $2 >> $1; echo "$3" >> $1', True), ("false", False)]
)
def test_a_merge_driver_does_its_job_and_nothing_else(project, script, marker, job, clean):
    need_overlay()
    sh(project, "git switch -qc side; echo side > a.txt; git commit -qam side; git switch -q main")
    sh(project, "echo main > a.txt; git commit -qam main")
    script(job)
    configure(project, ("merge.m.driver", "./tool %A %B %P"))
    objects = Repository(project).objects
    merged = objects.merge("main", "side")
    assert (merged.is_clean, marker.exists()) == (clean, False)
    if clean:
        assert objects.file_at(merged.tree, "a.txt") == b"main\nside\na.txt\n"


def test_a_submodules_filter_is_not_run(project, script, marker):
    repository(project / "sub", {"s.txt": "s\n", ".gitattributes": "* filter=own\n"})
    sh(project, "git add sub 2>&1; git commit -qm sub; echo t > sub/s.txt")
    script()
    configure(project / "sub", ("filter.own.clean", "../tool"))
    stored(project)
    Repository(project).index.is_clean(but_for="a.txt")
    assert not marker.exists()


def test_hooks_monitors_and_diff_programs_are_not_run(project, script, marker):
    script()
    script(name="hooks/reference-transaction")
    keys = ("core.fsmonitor", "diff.d.textconv", "diff.external", "gpg.program", "hook.h.command")
    configure(project, *((key, "./tool") for key in keys), ("core.hooksPath", "hooks"))
    configure(project, ("hook.h.event", "reference-transaction"), ("commit.gpgSign", "true"))
    (project / "a.txt").write_text("two\n")
    with Repository(project).with_index_copy() as copy:
        assert copy.index.modified() == ["a.txt"]
        copy.index.add_all()
        copy.refs.update("refs/heads/new", copy.objects.commit(copy.index.write_tree(), [], "New"))
        assert b"+two" in copy.objects.patch("main", "new")
        with pytest.raises(git.GitError, match="trustedCommand"):
            copy.objects.signed_copy("new", [])
    assert not marker.exists()


@pytest.mark.parametrize("way", ["setting", "variable"])
def test_a_checkouts_script_is_not_run_to_reach_a_remote(project, script, marker, monkeypatch, way):
    script("exit 1")
    if way == "setting":
        configure(project, ("core.sshCommand", "./tool"))
    else:
        monkeypatch.setenv("GIT_SSH_COMMAND", "./tool")
    with pytest.raises(git.GitError, match="trustedCommand"):
        Repository(project).remotes.fetch("ssh://host.invalid/x", "main")
    assert not marker.exists()


@pytest.mark.parametrize("hot_path", [False, True])
def test_a_git_inside_the_checkout_is_not_run(project, script, marker, monkeypatch, hot_path):
    script(f'exec {shutil.which("git")} "$@"', name="bin/git")
    monkeypatch.setenv("PATH", str(project / "bin"), prepend=":")
    assert stored(project, hot_path=hot_path) == b"one\n"
    assert not marker.exists()
