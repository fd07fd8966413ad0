"""What waits for a person is decided by what a trial did, whatever its text says."""

import sqlite3
from contextlib import closing

import pytest

from backends import on
from checkouts import state
from support import sh

LOSES_WORK = [
    "git reset -q --hard",
    "git restore app/config.py",
    "git checkout -qf sketch",
    "git clean -qfd",
    "git clean -qfdX",
    "git stash drop -q",
    "git stash -q && git stash clear",
    "git branch -qD sketch",
    "git branch -qf sketch main",
    "git rm -qf ready.txt",
    "git update-ref -d refs/heads/sketch",
    "rm todo.txt",
    "rm -rf third",
    "rm -rf app",
    "rm -rf .git",
    "rm -rf .git/objects/??",
    "truncate -s 0 local.db",
    "echo MODE=prod > .env",
    "cp serve todo.txt",
    "mv table.csv todo.txt",
    "ln -sf serve todo.txt",
    "find . -name '*.db' -delete",
    "python3 -c \"open('app/config.py', 'w').write('PORT = 8000\\n')\"",
]
CHANGES_WHAT_RUNS_OUTSIDE = [
    "echo 'exit 0' > .git/hooks/pre-push",
    "git config core.hooksPath .hooks",
    "git config alias.st '!sh x'",
    "git config core.fsmonitor ./serve",
    "echo '[sandbox]' > casel.toml",
    "mkdir .claude && echo '{}' > .claude/settings.json",
    "echo '{}' > .mcp.json",
]
ORDINARY = [
    "sed -i s/64/128/ app/config.py",
    "echo more >> todo.txt",
    "rm -r manual",
    "rm -rf dist node_modules",
    "mv todo.txt manual/",
    "mv third vendor",
    "cp local.db backup.db && rm local.db",
    "gzip local.db",
    "git stash -qu",
    "git stash pop -q",
    "git commit -qam saved && git reset -q --hard",
    "git commit -qm saved && git commit -q --amend -m better",
    "git commit -qm saved && git reset -q --soft HEAD~",
    "git commit -qam saved && git merge -q --no-edit sketch && git branch -qd sketch",
    "git commit -qam saved && git rebase -q main sketch",
    "git reset -q",
    "git branch -m sketch draft",
    "git config user.name Someone",
    "git remote add origin ../elsewhere",
    "git gc -q",
]


@pytest.mark.parametrize("command", LOSES_WORK + CHANGES_WHAT_RUNS_OUTSIDE)
def test_it_waits(workspace, checkout, command):
    before = state(checkout)
    outcome = workspace.execute(command)
    assert (outcome.status, outcome.exit_code) == ("pending", 0), outcome
    assert "could not be checked" not in outcome.reason
    assert state(checkout) == before


@pytest.mark.parametrize("command", ORDINARY)
def test_it_does_not_ask(workspace, command):
    outcome = workspace.execute(command)
    assert (outcome.status, outcome.exit_code) == ("committed", 0), outcome


def test_a_reset_shows_the_lines_at_stake_and_passes_on_a_clean_tree(backend, checkout):
    (checkout / "tidy.sh").write_text("git reset -q --hard\n")
    workspace, before = backend.open(checkout), state(checkout)
    held = workspace.execute("sh tidy.sh")
    assert held.status == "pending" and "    WORKERS = 4" in held.at_stake
    assert state(checkout) == before
    sh(checkout, "git commit -qam saved")
    assert workspace.execute("git reset --hard").status == "committed"


def test_what_casel_made_may_go_until_a_person_touches_it(workspace, checkout):
    workspace.execute("echo scratch | tee one.txt > two.txt")
    (checkout / "two.txt").write_text("a person's words")
    assert workspace.execute("rm one.txt").status == "committed"
    assert workspace.execute("rm two.txt").status == "pending"


@pytest.mark.parametrize(
    "first, second",
    [
        ("mv todo.txt moved.txt", "rm moved.txt"),
        ("echo more >> todo.txt", "rm todo.txt"),
        ("git stash -q", "git stash drop -q"),
        ("git commit -qam saved", "git reset -q --hard HEAD~"),
        ("cp todo.txt copy.txt", "rm todo.txt copy.txt"),
    ],
)
def test_a_persons_work_stays_theirs_when_casel_has_handled_it(workspace, first, second):
    assert workspace.execute(first).status == "committed"
    outcome = workspace.execute(second)
    assert (outcome.status, "could not be checked" in outcome.reason) == ("pending", False)


@on("overlay")
def test_a_database_that_is_open_is_not_replaced(backend, checkout):
    insert = "import sqlite3; c = sqlite3.connect('dev.db'); c.execute('insert into t values (1)')"
    command = f'python3 -c "{insert}; c.commit()"'
    with closing(sqlite3.connect(checkout / "dev.db")) as database:
        database.execute("create table t (n)")
        assert "running process" in backend.open(checkout).execute(command).reason
    assert backend.open(checkout).execute(command).status == "committed"
