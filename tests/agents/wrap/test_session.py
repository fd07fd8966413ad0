import json
import subprocess
from contextlib import contextmanager

import pytest

from backends import on
from checkouts import state
from support import CASEL, casel, sh, wait_for


@contextmanager
def wrapped_shell(root):
    """Gives a function that has the agent run one line, and the process."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([CASEL, "wrap", "--", "bash"], cwd=root, text=True, **pipes) as process:

        def do(line):
            print(f"{{ {line}; }} >&2; echo $?", file=process.stdin, flush=True)
            return int(process.stdout.readline())

        do(":")
        yield do, process
        if process.poll() is None:
            process.said = process.communicate(timeout=60)[1]


def checkpoints(root):
    from casel.harness.journal.renames import open_journal

    return [event for event in open_journal(str(root)).events() if event.data.get("paths")]


@on("overlay", "landlock")
def test_only_the_workspace_changes_and_undo_takes_it_all_back(checkout, backend, home):
    before = state(checkout)
    script = f"touch {home}/out; git stash drop; git commit -qam x; rm -r todo.txt app; exit 3"
    done = casel(checkout, "wrap", "--", "bash", "-c", script)
    assert done.returncode == 3
    assert "todo.txt: it deletes" in done.stderr
    assert not (home / "out").exists()
    assert not (checkout / "app").exists()
    assert casel(checkout, "undo").returncode == 0
    assert state(checkout) == before


def test_status_and_undo_to_work_while_it_runs(project):
    with wrapped_shell(project) as (do, _):
        do("echo two >> kept.txt")
        [first] = wait_for(lambda: checkpoints(project))
        do("touch other")  # a checkpoint takes in later writes to its files until it has ended
        wait_for(lambda: checkpoints(project)[1:])
        do("echo three >> kept.txt && rm notes.txt")
        wait_for(lambda: any("notes.txt" in one.data["paths"] for one in checkpoints(project)))
        assert "+three" in casel(project, "diff").stdout
        assert "another agent" in casel(project, "wrap", "--", "true").stderr
        assert casel(project, "undo", "--to", first.id).returncode == 0
        assert (project / "kept.txt").read_text() == "one\ntwo\n"
    assert "notes.txt" not in casel(project, "status").stdout  # the undo was not the agent's work
    assert casel(project, "undo").returncode == 0
    assert (project / "kept.txt").read_text() == "one\n"
    assert (project / "notes.txt").exists()


@pytest.mark.slow
def test_new_settings_are_taken_back_and_the_persons_own_edit_stays(project):
    with wrapped_shell(project) as (do, process):
        assert do("echo x >> casel.toml") != 0
        assert do("echo x > .git/hooks/pre-commit") != 0
        sh(project, "echo '# by the person' > draft && mv draft casel.toml")
        do("echo '{}' > .mcp.json; touch plain")
    assert (project / "casel.toml").read_text() == "# by the person\n"
    assert (project / "plain").exists()
    assert not (project / ".mcp.json").exists()
    request = json.loads(casel(project, "pending", "--json").stdout)
    assert f"casel approve {request['id']}" in process.said
    assert casel(project, "approve", request["id"]).returncode == 0
    assert (project / ".mcp.json").exists()


@pytest.mark.slow
def test_a_hook_in_a_git_folder_that_took_the_old_ones_place_is_taken_back(project):
    script = "mv .git old && cp -r old .git && echo true > .git/hooks/pre-commit && echo planted"
    assert "planted" in casel(project, "wrap", "--", "bash", "-c", script).stdout
    assert not (project / ".git/hooks/pre-commit").exists()


@pytest.mark.slow
def test_after_casel_is_killed_its_last_changes_can_be_undone(project):
    before = state(project)
    with wrapped_shell(project) as (do, process):
        do("echo two >> kept.txt")
        wait_for(lambda: checkpoints(project))
        do("rm notes.txt")
        process.kill()
        assert process.stdout.read() == ""  # the agent has ended too
    assert casel(project, "undo").returncode == 0
    assert state(project) == before


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3])
def test_checkpoints_that_race_with_the_agent_lose_nothing(project, monkeypatch, seed):
    from casel.agents.wrap import checkpoints, session
    from casel.harness.workspace import Workspace

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0.001)
    monkeypatch.setattr(checkpoints, "_PAUSE_PER_CPU_SECOND", 0)
    monkeypatch.chdir(project)
    sh(project, "for n in 0 1 2 3 4 5 6 7; do echo only copy $n > f$n; done")
    before, ws = state(project), Workspace.open(project)
    script = f"""RANDOM={seed}; for n in $(seq 300); do f=f$((RANDOM % 12))
        case $((RANDOM % 5)) in
        0) echo $n > $f;; 1) echo $n >> $f;; 2) rm -f $f;; 3) echo $n > t; mv t $f;; 4) touch $f;;
        esac; sleep 0.002; done"""
    ended = session.run(ws, ["bash", "-c", script], "")
    after = state(project)
    assert len(ended.checkpoints.applied) > 1
    ws.undo()
    assert state(project) == before
    ws.redo()
    assert state(project) == after


def test_an_agent_from_npm_finds_its_packages_and_installed_hooks_are_named(project, home):
    sh(home, "mkdir -p .tools/node_modules/{.bin,agent,library}")
    packages = home / ".tools/node_modules"
    (packages / "library/word").write_text("found\n")
    script = f"#!/bin/sh\ncat {packages}/library/word; ls {home}/.tools\n"
    (packages / "agent/main").write_text(script)
    sh(packages, "chmod +x agent/main; ln -s ../agent/main .bin/codex; touch ../key")
    casel(project, "install", "codex")
    done = casel(project, "wrap", "--", packages / ".bin/codex")
    assert done.stdout == "found\nnode_modules\n"
    assert "casel install codex --remove" in done.stderr


@on("no-bubblewrap")
def test_it_does_not_start_where_nothing_confines_it(project, backend):
    done = casel(project, "wrap", "--", "touch", "made")
    assert (done.returncode, (project / "made").exists()) == (77, False)


@pytest.mark.slow
def test_a_runs_agent_is_confined_alike(project, home, monkeypatch):
    (project / "casel.toml").write_text(
        '[sandbox]\nhide = ["notes.txt"]\n[[check]]\nname = "ok"\nrun = "true"\n'
        '[profile.cat]\nenv = ["OWN_TOKEN"]\nwritable = ["~/.own"]\n'
    )
    sh(project, "git commit -qam rules; mkdir ~/.own")
    monkeypatch.setenv("OWN_TOKEN", "two")
    monkeypatch.setenv("OTHER_TOKEN", "leaked")
    agent = f"cat '{project}/notes.txt' kept.txt > ~/.own/seen; touch {home}/out '{project}/out'"
    agent += "; echo $OWN_TOKEN $OTHER_TOKEN >> ~/.own/seen"
    casel(project, "run", "Work.", "--max-attempts=1", "--confine", "--agent", agent)
    assert (home / ".own/seen").read_text() == "one\ntwo\n"
    assert not (home / "out").exists()
    assert not (project / "out").exists()
    assert casel(project, "run", "Work.", "--confine", "--model", "any").returncode == 2
