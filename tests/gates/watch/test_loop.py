import random
import signal
import subprocess
import threading

import pytest

from casel.gates.watch.loop import Watch
from casel.gates.watch.scan import scan
from casel.harness.workspace import Workspace
from support import CASEL, casel, repository, sh

RULES = """
[gate]
carry = ["service.db"]

[[check]]
name = "clean"
run = "! grep -qs BUG *.txt service.db"
"""


@pytest.fixture
def project(tmp_path):
    files = {"casel.toml": RULES, "a.txt": "a\n", "b.txt": "b\n", ".gitignore": "*.db\ndata/\n"}
    project = repository(tmp_path / "project", files)
    sh(project, "touch service.db")
    return project


class Watcher:
    """Drives a watch step by step. `meanwhile` is done before the next red verdict is acted on."""

    def __init__(self, project, rollback=True):
        self.project, self.lines, self.meanwhile = project, [], ""
        self.ws = Workspace.open(project)
        self.watch = Watch(self.ws, self.tell, None, rollback)

    def tell(self, message):
        self.lines.append(message.kind)
        self.text = message.text
        if self.lines[-1] == "red":
            script, self.meanwhile = self.meanwhile, ""
            sh(self.project, script)

    def after(self, script):
        self.lines.clear()
        sh(self.project, script)
        while not self.watch.is_current(now := scan(self.ws.root)):
            self.watch.step(now)
        return list(self.lines)


def text(project, *names):
    return "".join((project / name).read_text() for name in names)


def test_a_breaking_change_goes_and_redo_returns_it_for_good(project):
    watcher = Watcher(project)
    assert watcher.after("echo good > a.txt") == ["changed", "green"]
    told = watcher.after("echo BUG >> a.txt; rm b.txt; echo new > c.txt")
    assert told == ["changed", "red", "rolled back", "changed", "green"]
    assert (text(project, "a.txt", "b.txt"), (project / "c.txt").exists()) == ("good\nb\n", False)
    assert watcher.after("casel redo") == ["changed", "red", "not rolled back"]
    assert watcher.after("echo more >> c.txt") == ["changed", "red"]
    assert text(project, "a.txt", "c.txt") == "good\nBUG\nnew\nmore\n"


def test_without_the_flag_nothing_is_taken_back(project):
    watcher = Watcher(project, rollback=False)
    assert watcher.after("echo BUG > a.txt") == ["changed", "red"]
    assert "`edit a.txt` broke what passed before: clean; `casel undo " in watcher.text
    assert text(project, "a.txt") == "BUG\n"


@pytest.mark.slow
def test_an_edit_elsewhere_during_the_gate_outlives_the_rollback(project):
    watcher = Watcher(project)
    watcher.meanwhile = "echo mine > b.txt"
    assert "rolled back" in watcher.after("echo BUG > a.txt")
    assert text(project, "a.txt", "b.txt") == "a\nmine\n"


@pytest.mark.parametrize(
    ("meanwhile", "left"),
    [
        ("echo mine >> a.txt", "BUG\nmine\nb\n"),
        ("echo mended > a.txt", "mended\nb\n"),
        ("echo BUG > b.txt", "BUG\nBUG\n"),
        ("git commit -qam mine", "BUG\nb\n"),
    ],
)
@pytest.mark.slow
def test_work_that_builds_on_the_change_keeps_it(project, meanwhile, left):
    watcher = Watcher(project)
    watcher.meanwhile = meanwhile
    assert "rolled back" not in watcher.after("echo BUG > a.txt")
    assert text(project, "a.txt", "b.txt") == left


@pytest.fixture
def renaming(project):
    """Green while a.txt, b.txt and c.txt hold the same name."""
    rules = "[[check]]\nname = 'same'\nrun = 'cmp a.txt b.txt && cmp a.txt c.txt && ! test -e bug'"
    (project / "casel.toml").write_text(rules)
    sh(project, "echo old | tee a.txt b.txt c.txt; git add -A; git commit -qm names")
    return Watcher(project)


@pytest.mark.slow
def test_a_rename_that_is_saved_file_by_file_comes_back_whole(project, renaming):
    for name in ("a.txt", "b.txt"):
        assert "rolled back" in renaming.after(f"echo new > {name}")
    told = renaming.after("echo new > c.txt")
    assert told == ["changed", "red", "restored", "restored", "changed", "green"]
    assert text(project, "a.txt", "b.txt", "c.txt") == "new\n" * 3


@pytest.mark.slow
def test_a_rename_is_completed_by_edits_that_come_with_its_rollback(project, renaming):
    assert "rolled back" in renaming.after("touch bug")
    sh(project, "echo new > a.txt")
    renaming.watch.step(scan(str(project)))
    assert text(project, "a.txt") == "old\n"
    assert renaming.after("echo new | tee b.txt c.txt")[-1] == "green"
    assert text(project, "a.txt", "b.txt", "c.txt") == "new\n" * 3
    assert not (project / "bug").exists()


@pytest.mark.slow
def test_what_was_rolled_back_never_replaces_a_later_edit(project, renaming):
    renaming.after("echo new > a.txt")
    assert "restored" not in renaming.after("echo mine > a.txt; echo new | tee b.txt c.txt")


@pytest.mark.slow
def test_an_edit_is_not_blamed_for_what_broke_around_it(project):
    watcher = Watcher(project)
    assert watcher.after("echo BUG > service.db; echo mine > a.txt")[-1] == "not rolled back"
    assert text(project, "a.txt") == "mine\n"


@pytest.mark.parametrize(
    "command", ["git switch -q red", "git merge -q red", "git stash pop", "git checkout red a.txt"]
)
@pytest.mark.slow
def test_what_git_did_is_never_rolled_back(project, command):
    sh(project, "git switch -qc red; echo BUG > a.txt; git commit -qam red; git switch -q main")
    sh(project, "echo BUG > a.txt; git stash -q")
    assert Watcher(project).after(command)[-2:] == ["red", "not rolled back"]
    assert text(project, "a.txt") == "BUG\n"


@pytest.mark.slow
def test_a_switch_is_no_checkpoint_but_work_that_a_reset_destroyed_is(project):
    sh(project, "git switch -qc next; echo next > b.txt; git commit -qam next; git switch -q main")
    watcher = Watcher(project)
    watcher.after("echo mine > a.txt")
    watcher.after("git reset -q --hard next")
    watcher.ws.undo()
    assert text(project, "a.txt", "b.txt") == "mine\nnext\n"


@pytest.mark.slow
def test_an_atomic_save_is_one_edit_and_the_editors_own_files_stay(project):
    watcher = Watcher(project)
    assert watcher.after("cp a.txt new; mv new a.txt") == ["green"]
    watcher.after("echo swap > .a.txt.swp; mv a.txt a.txt~; echo BUG > a.txt")
    assert text(project, "a.txt", "a.txt~", ".a.txt.swp") == "a\na\nswap\n"


@pytest.mark.slow
def test_files_that_only_came_into_view_are_not_deleted(project):
    sh(project, "mkdir data; echo 1 > data/x; echo 2 > mine.db; git init -q in; echo 3 > in/x")
    sh(project / "in", "git add x; git commit -qm x")
    watcher = Watcher(project)
    assert "rolled back" in watcher.after(": > .gitignore; echo BUG > a.txt")
    watcher.after("rm -rf in/.git; echo fine > b.txt")
    watcher.ws.undo()
    assert text(project, "data/x", "mine.db", "in/x", "a.txt", "b.txt") == "1\n2\n3\na\nb\n"


@pytest.mark.slow
def test_casels_own_actions_are_journaled_once_and_can_be_rolled_back(project):
    watcher = Watcher(project)
    watcher.after("casel exec -c 'echo one >> a.txt'; echo two >> a.txt")
    assert "rolled back" in watcher.after("casel exec -c 'echo BUG >> a.txt'")
    for left in ("a\none\n", "a\n"):
        watcher.ws.undo()
        watcher.after("")
        assert text(project, "a.txt") == left


@pytest.mark.slow
def test_a_file_and_a_folder_can_take_each_others_place(project):
    watcher = Watcher(project)
    watcher.after("rm a.txt; mkdir -p a.txt/in; echo deep > a.txt/in/x")
    watcher.after("rm -r a.txt; echo flat > a.txt")
    watcher.ws.undo()
    assert text(project, "a.txt/in/x") == "deep\n"
    watcher.ws.undo()
    assert text(project, "a.txt") == "a\n"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_undo_walks_back_through_every_checkpoint(project, seed):
    chance, watcher, states = random.Random(seed), Watcher(project), []
    look = "find . -name .git -prune -o ! -type d -printf '%p %m %l %s\\n' | sort"
    for number in range(1, 7):
        states.append(sh(project, look))
        path = chance.choice(["a.txt", "'naïve [1].txt'", "d"])
        make = chance.choice(
            ["seq N > P", "mkdir P; seq N > P/x", "ln -s N P", "seq N > P; chmod +x P"]
        )
        watcher.after(f"rm -rf {path}; " + make.replace("N", str(number * 9)).replace("P", path))
    for state in reversed(states):
        watcher.ws.undo()
        assert sh(project, look) == state


@pytest.mark.slow
def test_the_command_follows_real_events_and_runs_once_in_a_checkout(project):
    command = [CASEL, "watch", "--rollback", "--settle", "0.1"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as process:
        (deadline := threading.Timer(120, process.kill)).start()
        try:
            for word, script in (("green", "echo x > b.txt"), ("green", "echo BUG > a.txt")):
                assert any(word in line for line in process.stdout)
                sh(project, script)
            assert any("rolled back: edit a.txt" in line for line in process.stdout)
            assert casel(project, "watch").returncode == 1
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
            deadline.cancel()
    assert (process.returncode, text(project, "a.txt", "b.txt")) == (130, "a\nx\n")
