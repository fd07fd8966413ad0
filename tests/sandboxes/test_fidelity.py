"""On every backend a command leaves what plain bash leaves, and undo restores the start."""

import os
import random
import shlex

import pytest

from backends import PRIVATE, RUNNERS, VIEWS, on
from casel.harness.actions import Action
from checkouts import after_bash, state
from support import need_program, repository, sh

COMMANDS = [
    "sed -i s/sum/max/ app/sums.py && printf 'c\\r\\n' >> table.csv && chmod -x serve",
    "mkdir -p a/b/empty && echo x > a/b/f && ln -sfn a/b current && mkfifo pipe",
    "rm -r manual/parts && echo file > manual/parts && rm todo.txt && mkdir todo.txt",
    "rm -r dist && mkdir dist && echo new > dist/other.js && rmdir hollow",
    "echo a > $'two\\nlines' && echo b > ./--flag && echo c > $'\\xff' && mv café* 菜单",
    "git mv manual book && git commit -qm moved && git tag v1",
    "python3 -c \"import os; os.rename('app', 'lib')\"",
    "git clone -q third/party clone",
    "git stash -qu && git switch -q sketch",
    "git reset -q --hard && git clean -qffdx && git stash clear && git branch -qD sketch",
    "cd third/party && echo more >> party.c && git commit -qam more",
    "mkdir -p shut/in && echo x > shut/in/f && chmod 444 shut/in/f && chmod 555 shut/in shut",
    "rm -rf .git",
]

# A confined root has no capabilities, so unlike in bash it cannot write what is read-only.
MODES = ["700", "755", "555" if os.getuid() else "750"]


def run_and_undo(workspace, root, command, expected):
    before = state(root)
    outcome = workspace.execute(command, confirm=lambda _: True)
    assert (outcome.status, outcome.exit_code) == ("committed", 0), (command, outcome)
    assert state(root) == expected, command
    if expected != before:
        workspace.undo(outcome.id)
        assert state(root) == before, command
    return outcome


def test_it_equals_bash_and_is_undone(backend, checkout):
    for command in COMMANDS:
        run_and_undo(backend.open(checkout), checkout, command, after_bash(checkout, command))


def random_command(dice):
    def path():
        return shlex.quote("/".join(dice.choices(["a", "b", "é x"], k=dice.randint(1, 3))))

    def pair():
        """What a copy into itself leaves depends on the order of a folder's entries."""
        one, other = path(), path()
        return pair() if other.strip("'")[0] == one.strip("'")[0] else f"{one} {other}"

    steps = [
        lambda: f"mkdir -p {path()}",
        lambda: f"mkdir -p {path()}",
        lambda: f"echo {dice.random()} > {path()}",
        lambda: f"echo {dice.random()} > {path()}",
        lambda: f"echo {dice.random()} >> {path()}",
        lambda: f"rm -rf {path()}",
        lambda: f"mv -T {path()} {path()}",
        lambda: f"cp -aT {pair()}",
        lambda: f"ln -sT {dice.choice(['b', 'nowhere'])} {path()}",
        lambda: f"chmod {dice.choice(MODES)} {path()}",
        lambda: f"truncate -s 3 {path()}",
    ]
    return "cd play; " + "; ".join(dice.choice(steps)() for _ in range(12)) + " ; true"


@pytest.mark.slow
@on(*VIEWS)
def test_random_file_operations(backend, tmp_path):
    root = repository(tmp_path / "project", {"play/a/b": "one\n", "play/b/a/a": "two\n"})
    workspace, dice, start = backend.open(root), random.Random(backend.kind), state(root)
    done = []
    for _ in range(10):
        command, before = random_command(dice), state(root)
        expected = after_bash(root, f"set +e; {command}")
        outcome = run_and_undo(workspace, root, command, expected)
        if expected != before:
            workspace.redo(outcome.id)
            assert state(root) == expected, command
            done.append(outcome.id)
    assert done
    for id in reversed(done):
        workspace.undo(id)
    assert state(root) == start


def test_it_starts_in_the_callers_subfolder(backend, checkout):
    outcome = backend.open(checkout / "app").execute(Action(command="ls > listed", cwd="app"))
    assert [change.path for change in outcome.changes] == ["app/listed"]
    assert "sums.py" in (checkout / "app/listed").read_text()


def test_it_sees_what_was_edited_since_the_last_command(backend, checkout):
    workspace = backend.open(checkout)
    workspace.execute("echo trial > todo.txt; echo x > stray; exit 1")
    (checkout / "local.db").unlink()
    (checkout / "app/sums.py").write_text("typed\n")
    seen = workspace.execute("cat todo.txt app/sums.py; ls stray local.db 2>/dev/null; true")
    assert seen.stdout == "thoughts from the whole morning\ntyped\n"


def test_a_linked_worktree(backend, checkout, tmp_path):
    sh(checkout, "git worktree add -q ../linked -b linked")
    linked = tmp_path / "linked"
    workspace, before = backend.open(linked), (state(checkout), state(linked))
    assert workspace.execute("git stash clear").status == "pending"
    assert (state(checkout), state(linked)) == before

    done = workspace.execute("echo x > new && git add new && git commit -qm new")
    assert done.status == "committed", done
    assert sh(checkout, "git log -1 --format=%s linked") == "new\n"
    assert sh(linked, "git status --porcelain") == ""
    workspace.undo(done.id)
    assert (state(checkout), state(linked)) == before


def test_git_gc_spares_the_other_worktrees(backend, checkout, tmp_path):
    sh(checkout, "git worktree add -q --detach ../other")
    sh(tmp_path / "other", "echo only here > f && git add f && git commit -qm detached")
    command = "git -c gc.worktreePruneExpire=now gc -q --prune=now"
    assert backend.open(checkout).execute(command).status == "committed"
    assert sh(tmp_path / "other", "git fsck --no-dangling && git show HEAD:f") == "only here\n"


def test_a_submodule(backend, checkout, tmp_path):
    repository(tmp_path / "library", {"code.c": "one\n"})
    sh(checkout, "git -c protocol.file.allow=always submodule -q add ../library sub")
    command = "cd sub && echo two >> code.c && git commit -qam two"
    head = sh(checkout / "sub", "git rev-parse HEAD")
    run_and_undo(backend.open(checkout), checkout, command, after_bash(checkout, command))
    assert sh(checkout / "sub", "git rev-parse HEAD; git status --porcelain") == head


@on("overlay", "worktree", "host")
def test_a_file_in_lfs_comes_back_as_content(backend, checkout):
    need_program("git-lfs")
    sh(
        checkout,
        "git lfs install --local; git lfs track '*.bin'; head -c 9000 /dev/urandom > a.bin",
    )
    sh(checkout, "git add a.bin .gitattributes; git commit -qm large")
    workspace, before = backend.open(checkout), state(checkout)
    assert workspace.execute("rm a.bin").status == "committed"
    workspace.undo()
    assert state(checkout) == before


@on(*VIEWS)
def test_clean_up_does_not_follow_a_link(backend, checkout, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "one.md").write_text("precious")
    workspace = backend.open(checkout)
    swap = f"rm -r manual/parts && ln -s {outside} manual/parts"
    workspace.execute(f"{swap}; exit 1")
    assert workspace.execute(swap).status == "committed"
    workspace.undo()
    assert workspace.execute("cat manual/parts/one.md").stdout == "A part.\n"
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"one.md": "precious"}


def test_files_belong_to_the_user(backend, checkout):
    backend.open(checkout).execute("mkdir made && id -u > made/by")
    assert (checkout / "made/by").read_text() == f"{os.getuid()}\n"
    assert {(checkout / name).stat().st_uid for name in ("made", "made/by")} == {os.getuid()}


@on(*RUNNERS)
def test_git_opens_no_editor(backend, checkout, monkeypatch):
    monkeypatch.setenv("EDITOR", "sleep 100")
    sh(checkout, "git config core.editor 'sleep 100'")
    outcome = backend.open(checkout).execute("git commit", timeout=30)
    assert (outcome.exit_code, outcome.timed_out) == (1, False)


@pytest.mark.parametrize("how", ["GIT_EDITOR={} git", "git -c sequence.editor={}"])
def test_an_editor_that_the_command_names_is_used(workspace, checkout, how):
    sh(checkout, "git commit -qam second && git config sequence.editor false")
    git = how.format("'sed -i 2s/^pick/fixup/'")
    assert workspace.execute("git rebase -qi --root").exit_code == 0
    assert workspace.execute(f"{git} rebase -qi --root").status == "committed"
    assert sh(checkout, "git log --format=%s") == "first\n"


@on(*PRIVATE)
def test_a_dry_run_never_touches_the_workspace(backend, checkout):
    workspace, stamp = backend.open(checkout), (checkout / "app/sums.py").stat().st_ctime_ns
    outcome = workspace.execute("sed -i s/sum/max/ app/sums.py", dry_run=True)
    assert "+    return max(rows)" in workspace.diff(outcome.id)
    assert (checkout / "app/sums.py").stat().st_ctime_ns == stamp


@on("landlock")
def test_a_virtual_environment_ties_only_unknown_code_to_the_real_files(backend, checkout):
    sh(checkout, "mkdir env; touch env/pyvenv.cfg")
    workspace, stamp = backend.open(checkout), (checkout / "todo.txt").stat().st_ctime_ns
    assert workspace.execute("rm todo.txt").status == "pending"
    assert workspace.execute("sed -i 1d todo.txt", dry_run=True).changes
    assert (checkout / "todo.txt").stat().st_ctime_ns == stamp
    assert workspace.execute("python3 -c pass", dry_run=True).backend == "in-place"


@on("landlock")
def test_a_save_that_is_taken_back_with_a_held_command_is_named(backend, checkout):
    (checkout / "tidy.sh").write_text("rm todo.txt; echo on; until [ -e dr*t ]; do sleep .01; done")
    workspace = backend.open(checkout)

    def save(*_):
        (checkout / "draft").write_text("typed\n")

    outcome = workspace.execute("sh tidy.sh", listener=save)
    assert outcome.status == "pending"
    assert outcome.notes[-1].startswith("draft also changed")
    assert "+typed" in workspace.diff(outcome.id)


@on("no-bubblewrap")
def test_a_command_tied_to_the_real_path_runs_there_and_is_reversed_if_held(backend, checkout):
    before = state(checkout)
    outcome = backend.open(checkout).execute(f"rm '{checkout}/todo.txt'")
    assert (outcome.backend, outcome.status, outcome.confined) == ("host", "pending", False)
    assert state(checkout) == before


@on("worktree")
@pytest.mark.skipif(os.geteuid() == 0, reason="root reads any file")
def test_a_file_that_a_copy_lacks_does_not_pass_for_removed(backend, checkout):
    (checkout / "key").touch(0)
    (note,) = backend.open(checkout).execute("rm -f key").notes
    assert "lacks key" in note and (checkout / "key").exists()
