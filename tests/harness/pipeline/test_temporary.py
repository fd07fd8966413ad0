"""There is one /tmp. Each test touches only its own folder there, or a /tmp of its own."""

import json
import os
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from backends import on
from casel.harness.actions import Action
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import path_key
from support import casel, need_overlay, repository, sh, wait_for

SHARING = ("overlay", "old-bubblewrap", "worktree")


@pytest.fixture
def tmp():
    need_overlay()
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="casel-test-") as folder:
        yield Path(folder)


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "app", {"app.py": "one\n"})


@pytest.fixture
def ws(root):
    return Workspace.open(root)


def script(root, code):
    """A command whose text does not show what it does."""
    (root / "job.py").write_text(f"import os, shutil, socket\n{code}\n")
    return "python3 job.py"


def theirs(path, text="a person's\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    time.sleep(0.02)  # file times are coarse, and tell whose file it is
    path.write_text(text)
    time.sleep(0.03)
    return path


@on(*SHARING)
def test_both_sides_see_the_same_files(backend, root, tmp):
    ws = backend.open(root)
    (tmp / "in").write_text("question\n")
    outcome = ws.execute(f"mkdir {tmp}/a && cp {tmp}/in {tmp}/a/out && echo answer >> {tmp}/in")
    assert (outcome.status, outcome.changes, outcome.notes) == ("committed", (), ())
    assert (tmp / "a/out").read_text() == "question\n"
    assert (tmp / "in").read_text() == "question\nanswer\n"


def test_a_run_has_a_tmp_of_its_own(ws, tmp):
    (tmp / "seen").touch()
    command = f"mkdir -p {tmp} && touch {tmp}/made && ls {tmp}"
    assert ws.execute(Action(command=command, run="r1")).stdout == "made\n"
    assert os.listdir(tmp) == ["seen"]


@pytest.mark.parametrize(("end", "dry_run"), [("true", True), ("false", False)])
def test_a_trial_that_is_not_applied_uses_nothing_up(ws, tmp, end, dry_run):
    (tmp / "result").write_text("measured\n")
    outcome = ws.execute(f"mv {tmp}/result . && touch {tmp}/new && {end}", dry_run=dry_run)
    assert outcome.status == "discarded"
    assert os.listdir(tmp) == ["result"]
    assert f"its change to {tmp}/result was not applied" in outcome.notes


def test_a_failed_commands_log_is_applied_with_the_rest(ws, tmp):
    ws.execute(f"echo broken > {tmp}/log; false", keep_on_failure="always")
    assert (tmp / "log").read_text() == "broken\n"


def test_unique_work_that_is_moved_there_is_held_until_it_is_approved(ws, root, tmp):
    (root / "notes.txt").write_text("only here\n")
    held = ws.execute(f"mv notes.txt {tmp}/")
    assert held.status == "pending" and not os.listdir(tmp)
    assert casel(root, "approve", held.id).returncode == 0
    assert (tmp / "notes.txt").read_text() == "only here\n"
    assert not os.listdir(f"{ws.state}/held-temporary")


def test_undo_brings_back_what_was_moved_or_overwritten(ws, root, tmp):
    theirs(tmp / "result.csv", "measured\n"), theirs(tmp / "draft", "first\n")
    outcome = ws.execute(f"mv {tmp}/result.csv . && echo second > {tmp}/draft")
    assert [change.path for change in outcome.changes] == ["result.csv"]
    assert [change.path for change in ws.undo().changes] == ["result.csv"]
    assert (tmp / "result.csv").read_text() + (tmp / "draft").read_text() == "measured\nfirst\n"
    ws.redo()
    assert os.listdir(tmp) == ["draft"]


def test_a_persons_file_that_is_moved_in_stays_theirs(ws, tmp):
    ws.execute(f"mv {theirs(tmp / 'result.csv')} .")
    assert ws.execute("rm result.csv").status == "pending"


def test_undo_leaves_a_file_that_has_changed_since(ws, root, tmp):
    (tmp / "log").write_text("first\n")
    ws.execute(f"echo two > app.py && echo second > {tmp}/log")
    (tmp / "log").write_text("third\n")
    assert str(tmp / "log") in ws.undo().notes[0]
    assert (root / "app.py").read_text() + (tmp / "log").read_text() == "one\nthird\n"


def test_a_bare_undo_passes_over_them(ws, root, tmp):
    (tmp / "log").write_text("first\n")
    ws.execute("echo two > app.py")
    last = ws.execute(f"echo second > {tmp}/log")
    ws.undo()
    assert (root / "app.py").read_text() + (tmp / "log").read_text() == "one\nsecond\n"
    with pytest.raises(FailedError, match="nothing to undo"):
        ws.undo()
    ws.undo(last.id)
    assert (tmp / "log").read_text() == "first\n"


def test_a_role_is_not_asked_about_them(ws, tmp):
    (tmp / "log").write_text("first\n")
    asked = []
    ws.execute(f"date | tee {tmp}/log {tmp}/new", permit=lambda _, paths: asked.extend(paths))
    assert not asked and (tmp / "new").exists()


def test_another_writer_costs_the_workspace_no_edit(ws, root, tmp):
    (tmp / "log").write_text("first\n")

    def meanwhile(_, data):
        (tmp / "log").write_text("theirs\n")
        (tmp / "run").mkdir(exist_ok=True)
        (tmp / "run/theirs").touch()

    command = f"mkdir {tmp}/run; touch {tmp}/run/ours; date > {tmp}/log; echo two | tee app.py"
    outcome = ws.execute(f"{command}; sleep 0.3", listener=meanwhile)
    assert outcome.status == "committed" and (root / "app.py").read_text() == "two\n"
    assert sorted(os.listdir(tmp / "run")) == ["ours", "theirs"]
    assert (tmp / "log").read_text() == "theirs\n" and f"{tmp}/log" in outcome.notes[0]


def test_wiping_what_casel_did_not_make_is_held(ws, root, tmp):
    ws.execute(f"mkdir {tmp}/work && echo own > {tmp}/work/own")
    file = theirs(tmp / "work/thesis")
    held = ws.execute(script(root, f"shutil.rmtree('{tmp}/work')"))
    assert held.status == "pending" and len(held.at_stake) == 1 and str(file) in held.reason
    assert casel(root, "approve", held.id).returncode == 0
    assert not os.listdir(tmp)
    ws.undo(held.id)
    assert file.read_text() == "a person's\n"


def test_own_named_and_moved_files_go_without_a_person(ws, tmp):
    theirs(tmp / "named"), theirs(tmp / "old/data", "other\n")
    ws.execute(f"mkdir {tmp}/own && echo a > {tmp}/own/a && git init -q {tmp}/own/repository")
    ws.execute(f"echo b >> {tmp}/own/a")
    outcome = ws.execute(f"rm -r {tmp}/own {tmp}/named && mv {tmp}/old {tmp}/new")
    assert outcome.status == "committed", outcome.reason
    assert os.listdir(tmp) == ["new"]


def test_what_the_agents_file_tool_wrote_is_its_own(ws, root, tmp):
    event = {"hook_event_name": "PreToolUse", "tool_name": "Write", "cwd": str(root)}
    event |= {"session_id": "s", "tool_input": {"file_path": str(tmp / "repro.py")}}
    assert casel(root, "hook", "claude", input=json.dumps(event)).returncode == 0
    (tmp / "repro.py").write_text("print()\n")
    assert ws.execute(f"rm {tmp}/*.py").status == "committed"


@pytest.mark.slow
def test_many_scratch_files_stay_out_of_the_journal(ws, root, tmp):
    fill = f"""
shutil.rmtree('{tmp}/out', ignore_errors=True); os.makedirs('{tmp}/out/a')
for n in range(1200): open(f'{tmp}/out/a/{{n + os.path.exists("again")}}', 'w').write(str(n))"""
    first = ws.execute(script(root, fill))
    (root / "again").touch()
    second = ws.execute(script(root, fill))
    assert not ws.journal.entry(first.id).edits and not ws.journal.entry(second.id).edits
    assert "1,200 temporary files" in second.notes[0]
    assert sorted(map(int, os.listdir(tmp / "out/a"))) == list(range(1, 1201))
    assert (tmp / "out/a/1").read_text() == "0"


@pytest.mark.slow
def test_pytests_old_runs_go_as_in_a_shell(ws, root, tmp):
    (root / "test_a.py").write_text("def test_a(tmp_path): (tmp_path / 'f').write_text('x')")
    (runs := tmp / f"pytest-of-{sh(root, 'id -un').strip()}").mkdir(0o700)
    for number in range(3):
        theirs(runs / f"pytest-{number}/test_a0/f")
    outcome = ws.execute(f"PYTEST_DEBUG_TEMPROOT={tmp} python -m pytest -q")
    assert outcome.status == "committed", outcome
    assert sorted(os.listdir(runs)) == ["pytest-1", "pytest-2", "pytest-3", "pytest-current"]


def test_a_folder_can_be_renamed(ws, root, tmp):
    theirs(tmp / "a/b/data")
    outcome = ws.execute(script(root, f"os.rename('{tmp}/a/b', '{tmp}/c')"))
    assert outcome.status == "committed", outcome
    assert sh(tmp, "find . | sort") == ".\n./a\n./c\n./c/data\n"


def test_a_worktree_there_can_be_added_and_removed(ws, root, tmp):
    assert ws.execute(f"git worktree add -q --detach {tmp}/wt").status == "committed"
    assert sh(tmp / "wt", "git status --short && cat app.py") == "one\n"
    outcome = ws.execute(f"git worktree remove {tmp}/wt")
    assert outcome.status == "committed", outcome
    assert not os.listdir(tmp)


def test_a_jobs_log_is_real_and_is_never_swapped(live, tmp):
    log, go = tmp / "dev.log", tmp / "go"
    job = f"echo up; until [ -e {go} ]; do sleep 0.05; done; echo later; sleep 60"
    live.execute(f"({job}) >> {log} 2>&1 &")
    wait_for(lambda: log.exists() and log.read_text() == "up\n")
    assert live.execute(f"cat {log}").stdout == "up\n"
    assert live.execute(f"rm -f none; echo mark >> {log}").backend == "overlay"
    assert live.execute(f"touch {go}").backend == "in-place"
    wait_for(lambda: log.read_text() == "up\nmark\nlater\n")
    assert live.execute(f"rm {tmp}/*.log").status == "committed"
    assert not log.exists()


def test_an_open_database_is_written_in_place(root, tmp):
    with closing(sqlite3.connect(tmp / "dev.db", isolation_level=None)) as server:
        server.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t(x)")
        insert = f"sqlite3.connect('{tmp}/dev.db', isolation_level=None).execute('{{}}')"
        command = script(root, "import sqlite3; " + insert.format("INSERT INTO t VALUES (1)"))
        assert casel(root, "exec", "-c", command, fresh=True).returncode == 0
        assert server.execute("SELECT x FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize("in_place", [False, True])
def test_another_programs_socket_is_out_of_reach(live, site, tmp, request, in_place):
    if in_place:
        request.getfixturevalue("idle_job")
    command = script(site, f"socket.socket(socket.AF_UNIX).connect('{tmp}/agent')")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp / "agent"))
        server.listen()
        refused = live.execute(command)
        assert refused.exit_code == 1 and "`sockets = " in refused.notes[0]
        (site / "casel.toml").write_text(f'[sandbox]\nsockets = ["{tmp}/agent"]\n')
        assert Workspace.open(site).execute(command).exit_code == 0


def test_a_folder_with_another_programs_socket_stays(ws, tmp):
    (tmp / "ssh").mkdir()
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp / "ssh/agent"))
        ws.execute(f"rm -rf {tmp}/ssh")
    assert (tmp / "ssh/agent").is_socket()


def test_a_trial_reaches_a_jobs_socket(live, site, tmp):
    serve = f"s = socket.socket(socket.AF_UNIX); s.bind('{tmp}/s'); s.listen(); s.accept()"
    live.execute(script(site, serve), background=True)
    wait_for((tmp / "s").exists)
    connect = script(site, f"socket.socket(socket.AF_UNIX).connect('{tmp}/s')")
    outcome = live.execute(f"rm -f none; {connect}")
    assert (outcome.backend, outcome.exit_code) == ("overlay", 0)


def test_a_ticket_and_casels_state_are_hidden(root, tmp, monkeypatch):
    monkeypatch.setenv("CASEL_HOME", str(tmp / "state"))
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{theirs(tmp / 'ticket')}")
    outcome = Workspace.open(root).execute(f"cat {tmp}/ticket; ls -A {tmp}/state; date > {tmp}/a")
    assert (outcome.stdout, outcome.backend) == ("", "overlay")
    assert (tmp / "ticket").read_text() == "a person's\n" and (tmp / "a").exists()


@on(*SHARING)
def test_a_workspace_and_a_home_there_keep_their_rules(backend, tmp, monkeypatch):
    root, key = repository(tmp / "app", {"app.py": "one\n"}), theirs(tmp / "home/.ssh/id_rsa")
    monkeypatch.setenv("HOME", str(tmp / "home"))
    monkeypatch.setenv("CASEL_HOME", str(tmp / "home/state"))
    outcome = backend.open(root).execute(
        script(
            root,
            f"""
print(os.path.exists('{key}'))
for path in ('app.py', '../beside'): open(path, 'w').write('two')""",
        )
    )
    assert outcome.stdout == "False\n"
    assert [change.path for change in outcome.changes] == ["app.py"]
    assert sorted(os.listdir(tmp)) == ["app", "beside", "home"]


def test_tmpdir_is_followed(ws, home, monkeypatch):
    need_overlay()
    (folder := home / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    ws.execute("mktemp", dry_run=True)
    assert [ws.execute("mktemp").stdout.strip()] == [str(path) for path in folder.iterdir()]


def test_a_file_in_an_earlier_versions_tmp_is_pointed_to(ws, tmp):
    kept = Path(ws.folders.sandbox, "tmp", path_key("/tmp"), tmp.name, "draft")
    theirs(kept)
    assert str(kept) in ws.execute(f"cat {tmp}/draft").notes[0]


def in_own_tmp(root, commands):
    """Run shell text where /tmp is a new, empty file system."""
    need_overlay()
    text = f'set -e; mount -t tmpfs none /tmp; test -z "$(ls -A /tmp)"; {commands}'
    done = subprocess.run(
        ["unshare", "-Urm", "bash", "-c", text], cwd=root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_tmp_on_another_file_system(root):
    wipe = script(root, "os.system('rm -rf /tmp/*')")
    output = in_own_tmp(
        root,
        f"""
        echo theirs > /tmp/file; echo secret > /tmp/krb5cc_1000; sleep 0.05
        casel exec -c 'cat /tmp/krb5cc_1000; mkdir -p /tmp/a/b; mv /tmp/file .; date > /tmp/a/b/c'
        casel undo > /dev/null; casel exec -c '{wipe}' > /dev/null || echo held
        cat /tmp/file; ls /tmp/a/b""",
    )
    assert output == "held\ntheirs\nc\n"


@pytest.mark.slow
def test_a_tmp_with_mounts_in_it(root):
    output = in_own_tmp(
        root,
        """
        mkdir /tmp/mounted; mount -t tmpfs none /tmp/mounted
        echo theirs > /tmp/file; echo secret > /tmp/krb5cc_1000
        casel exec --dry-run -c 'rm /tmp/file' > /dev/null || true
        casel exec -c 'cat /tmp/k*; cp /tmp/file /tmp/copy; echo more >> /tmp/file'
        cat /tmp/copy /tmp/file /tmp/krb5cc_1000""",
    )
    assert output == "theirs\ntheirs\nmore\nsecret\n"
