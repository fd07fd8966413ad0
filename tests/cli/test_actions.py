"""exec, and the commands that look at, settle and take back what it did."""

import json
import os
import pty
import subprocess

import pytest

from backends import on
from casel.cli.dispatch import parser_for
from casel.cli.main import COMMANDS
from checkouts import state
from support import CASEL, casel, casel_json, repository, sh


def test_the_json_holds_the_contract(checkout):
    status, outcome = casel_json(
        checkout / "app", "exec", "--", "sh", "-c", "echo $0 | tee new", "; x"
    )
    assert status == 0
    assert outcome.keys() >= {
        "id",
        "mode",
        "exit_code",
        "timed_out",
        "confined",
        "reason",
        "stderr",
    }
    assert (outcome["status"], outcome["stdout"]) == ("committed", "; x\n")
    assert outcome["changes"] == [{"path": "app/new", "kind": "created"}]


def test_a_dry_run_prints_the_diff(checkout):
    before = state(checkout)
    done = casel(checkout, "exec", "--dry-run", "-c", "git restore app")
    assert "-WORKERS = 4" in done.stdout and "it would wait" in done.stderr
    assert state(checkout) == before


def test_from_held_to_undone_and_redone(checkout):
    before = state(checkout)
    held = casel(checkout, "exec", "-c", "rm todo.txt")
    id = held.stderr.split()[-1]
    assert held.returncode == 75 and "thoughts from the whole morning" in held.stderr
    assert id in casel(checkout, "pending").stdout
    assert "-thoughts from" in casel(checkout, "show", id).stdout
    assert casel(checkout, "approve", id).returncode == 0
    assert "created  todo.txt" in casel(checkout, "undo").stdout
    assert state(checkout) == before
    assert casel(checkout, "redo").returncode == 0
    events = [json.loads(line) for line in casel(checkout, "log", "--json").stdout.splitlines()]
    assert [event["kind"] for event in events] == ["action", "approval", "action", "undo", "redo"]


@pytest.mark.parametrize("typed, status", [(b"s\ny\n", 0), (b"n\n", 77), (b"\n", 75)])
def test_a_person_at_a_terminal_is_asked(checkout, typed, status):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    command = [CASEL, "exec", "-c", "rm todo.txt"]
    done = subprocess.run(command, cwd=checkout, stdin=terminal, stderr=terminal, timeout=60)
    assert done.returncode == status
    assert b"whole morning" in os.read(keyboard, 10_000)
    assert (checkout / "todo.txt").exists() == bool(status)


@pytest.mark.slow
def test_check_keeps_changes_only_if_the_gate_is_no_worse(tmp_path):
    files = {"casel.toml": '[[check]]\nname = "sane"\nrun = "grep -q good state"', "state": "good"}
    root = repository(tmp_path / "project", files)
    assert casel(root, "exec", "--check", "-c", "echo bad > state").returncode == 1
    assert casel(root, "exec", "--check", "-c", "echo ' enough' >> state").returncode == 0
    assert (root / "state").read_text() == "good enough\n"


def test_text_cannot_steer_the_terminal(checkout):
    (checkout / "\x1b[2Jname").write_text("\x1b[31mred words")
    held = casel(checkout, "exec", "-c", "rm ./*name # \x1b]0;title\x07")
    shown = [
        casel(checkout, *w).stdout
        for w in (["log"], ["pending"], ["show", held.stderr.split()[-1]])
    ]
    assert all("\\x1b" in text and "\x1b" not in text for text in (held.stderr, *shown))


def test_undo_can_take_back_a_broken_settings_file(checkout):
    casel(checkout, "exec", "--yes", "-c", "echo broken > casel.toml")
    assert casel(checkout, "exec", "-c", "true").returncode == 2
    assert casel(checkout, "undo").returncode == 0
    assert casel(checkout, "exec", "-c", "true").returncode == 0


@pytest.mark.parametrize(
    "words, cause",
    [
        (["exec"], "give one command"),
        (["exce"], "did you mean `casel exec`"),
        (["exec", "--timeout", "soon", "-c", "touch x"], "positive number"),
        (["exec", "--backend", "docker", "-c", "touch x"], "needs an image"),
        (["exec", "--backend", "docker", "--image", "any", "-c", "touch x"], "no Docker engine"),
        (["approve", "nothing"], "casel pending"),
        (["show", "nothing"], "casel log"),
    ],
)
def test_bad_input_gets_one_line(checkout, tmp_path, monkeypatch, words, cause):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no.sock")
    done = casel(checkout, *words)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and cause in done.stderr
    assert not (checkout / "x").exists()


@pytest.mark.slow
def test_undo_works_from_the_folder_that_was_deleted(checkout):
    script = "casel exec -c 'rm -r ../manual'; casel exec -c ls 2>&1 || casel undo"
    assert "no longer exists" in sh(checkout / "manual", script)
    assert (checkout / "manual/start.md").exists()


def test_a_closed_pipe_is_reported(checkout):
    said = sh(checkout, "(casel exec -c 'touch new; yes' | head -1) 2>&1")
    assert "output was closed" in said and not (checkout / "new").exists()


def test_a_folder_that_is_no_repository(tmp_path):
    done = casel(tmp_path, "exec", "-c", "touch x")
    assert done.returncode == 2 and "git init" in done.stderr


@on("overlay", "no-bubblewrap")
def test_doctor_names_the_backend_and_a_better_one(backend, checkout):
    found = casel_json(checkout, "doctor")[1]
    assert (found["backend"], found["confined"]) == (backend.name, backend.kind == "overlay")
    assert found["unprotected"] and bool(found["advice"]) != found["confined"]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_with_an_example(name):
    assert f"casel {name}" in parser_for(name).format_help().partition("Example")[2]


def test_help_takes_a_command(home):
    assert casel(home, "help", "undo").stdout.startswith("usage: casel undo")


def test_exec_imports_no_heavy_library(checkout, monkeypatch):
    (checkout / "casel.toml").write_text("[sandbox]\nports = []\n")
    casel(checkout, "exec", "-c", "true")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    lines = casel(checkout, "exec", "-c", "sed -i s/8000/8080/ app/config.py").stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "tree_sitter" in imported
    assert not imported & {"dataclasses", "docker", "numpy", "openai", "pydantic", "rich"}


def test_a_command_leaves_no_write_ahead_log(checkout, tmp_path):
    """The next one would have to read all of it."""
    casel(checkout, "exec", "-c", "echo new > file")
    (state,) = (tmp_path / "state").glob("workspaces/*")
    assert (state / "journal.sqlite").exists() and not (state / "journal.sqlite-wal").exists()
