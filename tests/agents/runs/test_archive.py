import json
import signal

import pytest

from casel.agents.runs import archive, store
from casel.agents.state import Answer, Turn
from casel.harness.workspace import Workspace
from runs import (
    ALONE,
    COMPLETE,
    FIX,
    QUICK,
    SECOND,
    SED,
    events,
    kill_when,
    project,
    reply,
    run_script,
    server,
    shell,
    started,
    write,
)
from support import casel, casel_json, sh

pytestmark = pytest.mark.slow


def test_a_waiting_run_travels_as_one_file_and_back(tmp_path, monkeypatch):
    first, file = project(tmp_path, QUICK + SECOND), tmp_path / "run.casel"
    sh(first, "git clone -q --bare . ../remote.git && git remote add origin ~/../remote.git")
    push = reply(write("two"), shell("git push origin HEAD"), COMPLETE)
    status, report = run_script(first, [reply(FIX, COMPLETE), push], "--carry", file)
    assert (status, report["closed"]) == (75, ["mean"])

    sh(tmp_path, "rm script.jsonl; git clone -q --depth 1 file://$PWD/remote.git second")
    second = tmp_path / "second"
    with monkeypatch.context() as other_machine:
        other_machine.setenv("CASEL_HOME", str(tmp_path / "other state"))
        assert casel_json(second, "resume", "--carry", file)[1]["waiting"] == report["waiting"]
        assert sh(second, f"git notes --ref casel show {report['branch']}^{{tree}}")
        done = casel(second, "approve", *report["waiting"])
        assert done.returncode == 0, done.stderr
        status, report = casel_json(second, "resume", "--carry", file)
        assert (status, report["closed"], report["usage"]["turns"]) == (0, ["mean", "two"], 2)
        assert len(events(second, "turn")) == 2
    assert report["branch"] in sh(second, "git ls-remote origin")

    assert casel_json(first, "resume", "--carry", file)[0] == 0
    assert sh(first, f"git diff --name-only main {report['branch']}") == "calc.py\ntwo\n"


def test_a_run_that_its_job_ends_is_archived_too(tmp_path, monkeypatch):
    first, file = project(tmp_path, ALONE), tmp_path / "run.casel"
    sh(tmp_path, "git clone -q 'my calc' second")
    busy = (503, b"", ("Retry-After", "60"))
    with server(reply(FIX), busy, reply(COMPLETE)) as (url, requests):
        process = started(first, "run", "--model", "m", "--base-url", url, "--carry", file)
        kill_when(process, lambda: len(requests) == 2, signal.SIGTERM)
        monkeypatch.setenv("CASEL_HOME", str(tmp_path / "other state"))
        status, report = casel_json(tmp_path / "second", "resume", "--carry", file)
    assert (status, report["closed"], len(requests)) == (0, ["mean"], 3)


def test_a_clone_without_the_first_commit_is_told_what_to_fetch(tmp_path):
    root, file = project(tmp_path), tmp_path / "run.casel"
    run_script(root, [reply(FIX)], "--carry", file)
    other = project(tmp_path / "other", extra="")
    done = casel(other, "resume", "--carry", file)
    assert done.returncode == 2
    assert f"git fetch origin {sh(root, 'git rev-parse HEAD').strip()}" in done.stderr


@pytest.mark.parametrize("command", [["resume"], ["run", "--agent", "true"]])
def test_another_file_is_neither_read_nor_overwritten(tmp_path, command):
    root = project(tmp_path)
    done = casel(root, *command, "--carry", "calc.py")
    assert (done.returncode, sh(root, "git status --short")) == (2, "")
    assert "calc.py is not a file that `--carry` wrote" in done.stderr


def test_a_new_run_does_not_replace_the_only_copy_of_an_unfinished_one(tmp_path, monkeypatch):
    root, file = project(tmp_path), tmp_path / "run.casel"
    idle = ["run", "--agent", "true", "--max-turns", "0", "--carry", file]
    assert [casel(root, *idle).returncode for _ in range(2)] == [1, 1]
    kept = file.read_bytes()
    monkeypatch.setenv("CASEL_HOME", str(tmp_path / "other state"))
    done = casel(root, *idle)
    assert (done.returncode, "unfinished run" in done.stderr) == (2, True)
    assert file.read_bytes() == kept


def test_a_run_that_ends_in_an_error_is_archived_too(tmp_path):
    root, file = project(tmp_path, 'gate.holdout = "h"\n' + ALONE), tmp_path / "run.casel"
    sh(tmp_path, "mkdir -p state/holdout/h; touch state/holdout/h/test_h.py")

    def lose_the_holdout(handler):
        sh(tmp_path, "rm -r state/holdout")
        handler.send_error(503)

    with server(lose_the_holdout, reply(FIX, COMPLETE)) as (url, _):
        done = casel(root, "run", "--model", "m", "--base-url", url, "--carry", file)
    assert (done.returncode, "holds none" in done.stderr, file.exists()) == (2, True, True)


def test_an_agents_files_that_were_not_imported_yet_are_archived(tmp_path, monkeypatch):
    first, file = project(tmp_path, QUICK), tmp_path / "run.casel"
    sh(tmp_path, "git clone -q --no-local 'my calc' second")
    casel(first, "run", "--agent", "false", "--max-turns", "0")
    tree = sh(first, f"{SED}; git add -A; git write-tree").strip()
    ws = Workspace.open(first)
    state = store.load(ws.state)
    text = json.dumps(reply({"type": "files", "base": state.tree, "tree": tree}, COMPLETE))
    state.turn = Turn(role="founder", answer=Answer(text=text))
    store.save(ws.state, state)
    archive.pack(ws, state, str(file))
    monkeypatch.setenv("CASEL_HOME", str(tmp_path / "other state"))
    assert casel_json(tmp_path / "second", "resume", "--carry", file)[1]["closed"] == ["mean"]
