import random
import shutil
import subprocess
import sys

import pytest

from casel.gates.merging import landing
from casel.sandboxes.errors import FailedError
from support import repository, sh

FILES = {"a.txt": "a\n", "b.txt": "b\n", "lib/c.txt": "c\n", ".gitignore": ".env\n*.db\nout\n"}


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "my project", FILES)


def ahead(project, change):
    """The commits of `main` and of a change on top of it."""
    script = f"git switch -qc next; {change}; git add -Af; git commit -qm next; git switch -q main"
    sh(project, script)
    return sh(project, "git rev-parse main next").split()


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and ".git" not in p.parts)
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def everything(folder):
    return contents(folder), sh(folder, "git ls-files --stage; git rev-parse main")


HARM = {
    "edited": ("echo new > a.txt", "echo mine > a.txt"),
    "staged": ("echo new > a.txt", "echo mine > a.txt; git add a.txt; echo a > a.txt"),
    "edited, and deleted there": ("rm a.txt", "echo mine > a.txt"),
    "untracked": ("echo new > n.txt", "echo mine > n.txt"),
    "ignored": ("echo new > .env", "echo mine > .env"),
    "ignored link": ("echo new > .env", "ln -s nowhere .env"),
    "ignored folder": ("echo new > out", "mkdir out; echo mine > out/result"),
    "ignored file above": ("mkdir out; echo new > out/x", "echo mine > out"),
    "ignored in a replaced folder": ("rm -r lib; echo new > lib", "echo mine > lib/data.db"),
    "staged in a new file's place": ("echo new > n", "mkdir n; echo mine > n/x; git add n"),
    "staged in a replaced folder": ("rm -r lib; echo new > lib", "echo mine > lib/x; git add lib"),
    "only in the index": ("mkdir n; echo new > n/x", "echo mine > n; git add n; rm n"),
    "no longer tracked": ("rm a.txt", "git rm -q --cached a.txt; echo a.txt > .git/info/exclude"),
    "assumed unchanged": (
        "echo new > a.txt",
        "git update-index --assume-unchanged a.txt; echo mine > a.txt",
    ),
    "skipped": ("echo new > a.txt", "git update-index --skip-worktree a.txt; echo mine > a.txt"),
    "stale lock": ("echo new > a.txt", "touch .git/index.lock"),
    "locked ref": ("echo new > a.txt; echo n > n.txt", "touch .git/refs/heads/main.lock"),
    "unfinished merge": ("echo new > a.txt", "git rev-parse next > .git/MERGE_HEAD"),
}


@pytest.mark.parametrize("case", HARM)
def test_what_is_in_the_way_stays_and_nothing_moves(project, case):
    change, work = HARM[case]
    old, new = ahead(project, change)
    sh(project, work)
    before = everything(project)
    with pytest.raises(FailedError):
        landing.land(str(project), "main", old, new)
    assert everything(project) == before


def test_work_elsewhere_in_the_checkout_is_kept_as_it_was(project):
    old, new = ahead(project, "echo new > a.txt; rm -r lib")
    sh(project, "echo staged > b.txt; git add b.txt; echo mine > b.txt; echo mine > lib/x.db")
    sh(project, "touch -d yesterday a.txt")
    assert landing.land(str(project), "main", old, new)
    assert sh(project, "git status --short --ignored; git show :b.txt; cat a.txt lib/x.db") == (
        "MM b.txt\n!! lib/\nstaged\nnew\nmine\n"
    )


def test_the_target_in_another_worktree_is_protected_and_then_updated(project, tmp_path):
    old, new = ahead(project, "echo new > .env")
    other = tmp_path / "other"
    sh(project, f"git switch -qc side; git worktree add -q {other} main; echo mine > {other}/.env")
    with pytest.raises(FailedError, match=r"other.*\.env"):
        landing.land(str(project), "main", old, new)
    sh(other, "mv .env mine.db")
    assert landing.land(str(project), "main", old, new)
    assert sh(other, "git status --short; cat .env") == "new\n"
    assert not (project / ".env").exists()


def test_a_submodule_with_files_is_not_replaced(project):
    repository(project / "sub", {"s.txt": "s\n"})
    sh(project, "git add sub 2>&1; git commit -qm sub; mv sub ../sub")
    old, new = ahead(project, "git rm -q --cached sub; echo file > sub")
    sh(project, "rmdir sub; mv ../sub sub")
    with pytest.raises(FailedError, match="sub/"):
        landing.land(str(project), "main", old, new)


def test_a_submodule_that_git_is_told_to_ignore_moves_in_the_index(project):
    (project / ".gitmodules").write_text('[submodule "sub"]\npath = sub\nurl = .\nignore = all\n')
    link = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm sub"
    sh(project, f"git add -A; mkdir sub; {link}; git switch -qc next; {link}; git switch -q main")
    assert landing.land(str(project), "main", *sh(project, "git rev-parse main next").split())
    assert sh(project, "git write-tree") == sh(project, "git rev-parse main^{tree}")


@pytest.mark.parametrize(
    "state",
    [
        "GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi --root",
        "git switch -q --detach; git worktree add -q ../gone main; mv ../gone ../away",
    ],
)
def test_a_branch_that_is_in_use_out_of_sight_is_not_moved(project, state):
    old, new = ahead(project, "echo new > a.txt")
    sh(project, state)
    with pytest.raises(FailedError):
        landing.land(str(project), "main", old, new)
    assert landing.tip(str(project), "main") == old


def test_a_target_that_moved_is_left_alone(project):
    old, new = ahead(project, "echo new > a.txt")
    sh(project, "git commit -q --allow-empty -m theirs")
    before = everything(project)
    assert not landing.land(str(project), "main", old, new)
    assert everything(project) == before


MANY = "echo new > a.txt; rm -r lib; echo flat > lib; mkdir -p n/deep; echo 1 | tee n/deep/x z.txt"


def killed(project, old, new, at, instead):
    """Land in another process. At the git command `at`, do `instead` and kill them both."""
    (folder := project.with_name("bin")).mkdir(exist_ok=True)
    (folder / "git").write_text(
        f"""#!/bin/sh
        real() {{ {shutil.which("git")} "$@"; }}
        case "$*" in *"{at}"*) cd "$2"; {instead}; kill -9 $PPID $$;; esac
        exec {shutil.which("git")} "$@"
        """
    )
    (folder / "git").chmod(0o755)
    code = f"import {landing.__name__} as l; l.land({str(project)!r}, 'main', {old!r}, {new!r})"
    command = ["sh", "-c", f'PATH="{folder}:$PATH" exec "$@"', "sh", sys.executable, "-c", code]
    assert subprocess.run(command).returncode == -9


WRITING = "read-tree -m"
CRASHES = {
    "before the first file": (WRITING, "touch $GIT_INDEX_FILE.lock"),
    "within a file": (WRITING, "rm -r lib; echo flat > lib; : > a.txt; mkdir -p n/deep"),
    "after the last file": (WRITING, 'real "$@"'),
    "before the ref moves": ("update-ref", "true"),
}


@pytest.mark.parametrize("case", CRASHES)
def test_a_landing_that_was_killed_can_be_repeated(project, case):
    old, new = ahead(project, MANY)
    sh(project, "echo mine > b.txt")
    killed(project, old, new, *CRASHES[case])
    assert landing.land(str(project), "main", old, new)
    assert sh(project, "git status --short; cat b.txt a.txt") == " M b.txt\nmine\nnew\n"
    assert not list(project.glob(".git/*index.lock"))


def test_an_edit_made_after_the_kill_stays_and_the_rest_is_put_back(project):
    old, new = ahead(project, MANY)
    killed(project, old, new, *CRASHES["after the last file"])
    sh(project, "echo mine >> a.txt")
    with pytest.raises(FailedError, match=r"a\.txt"):
        landing.land(str(project), "main", old, new)
    assert sh(project, "git status --short; cat a.txt; ls") == (
        " M a.txt\nnew\nmine\na.txt\nb.txt\nlib\n"
    )


def test_a_failure_half_way_through_the_files_leaves_the_checkout_as_it_was(project):
    old, new = ahead(project, f"{MANY}; echo 'z.txt filter=f' > .gitattributes")
    sh(project, "git config filter.f.smudge false; git config filter.f.required true")
    before = everything(project)
    with pytest.raises(FailedError):
        landing.land(str(project), "main", old, new)
    assert everything(project) == before


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_no_random_merge_loses_a_line_of_uncommitted_work(project, seed):
    chance = random.Random(seed)
    paths = ["a.txt", "a.txt/x.db", "lib", "lib/c.txt", "lib/d.db", ".env", "out", "out/x", "n"]

    def writes(word):
        steps = []
        for path in chance.sample(paths, 2):
            above = path.rpartition("/")[0] or "."
            steps.append(f"test -d {above} || {{ rm -f {above}; mkdir {above}; }}")
            steps.append(f"rm -rf {path}; echo {word} > {path}")
        return "; ".join(steps)

    old, new = ahead(project, writes("new"))
    sh(project, writes("mine"))
    if seed % 2:
        sh(project, "git add -Af")
    before = everything(project)
    mine = {path: text for path, text in before[0].items() if text == "mine\n"}
    try:
        assert landing.land(str(project), "main", old, new)
        assert mine.items() <= contents(project).items()
    except FailedError:
        assert everything(project) == before
