"""Commands that run in place: beside a job, or on a database that is open."""

import fcntl
import json
import os
import shlex
import signal
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from casel.harness.workspace import Workspace
from casel.sandboxes.errors import FailedError
from casel.sandboxes.views.mirror import TICK_NS
from live import NOTES, fetch
from support import CASEL, casel, casel_json, need_overlay, sh, wait_for


@pytest.fixture(params=["scan", "feed"])
def changes_from(request):
    if request.param == "feed":
        request.getfixturevalue("resident")


@pytest.fixture
def database(site):
    """A server's connection, whose commits are all still in the write-ahead log."""
    with closing(sqlite3.connect(site / "dev.db", isolation_level=None)) as server:
        server.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t(x)")
        server.execute("INSERT INTO t VALUES (1), (2), (3)")
        # Closing a file drops all locks of the process, so casel must be another one.
        yield server


def query(site, statement):
    """A command that does not name the database, so that only a trial can tell."""
    connect = "sqlite3.connect('dev.db', isolation_level=None)"
    (site / "query.py").write_text(f"import sqlite3, sys\nprint(*{connect}.execute(sys.argv[1]))")
    return f"python3 query.py {shlex.quote(statement)}"


def rows(server):
    return [x for (x,) in server.execute("SELECT x FROM t ORDER BY x")]


@pytest.mark.slow
def test_a_job_sees_an_edit_at_once_and_its_undo_too(changes_from, live, server):
    command = f"sed -i s/one/two/ page.txt && curl -sS localhost:{server[1]}/page.txt"
    outcome = live.execute(command)
    assert (outcome.stdout, outcome.backend, outcome.confined) == ("two\n", "in-place", True)
    live.undo()
    assert fetch(server[1]) == "one\n"


def test_what_would_be_held_is_put_back_and_held(changes_from, site, live, idle_job):
    (site / "tidy.sh").write_text("rm notes.txt; mkdir -p a/b; touch a/b/c; echo 2 > page.txt")
    outcome = live.execute("sh tidy.sh")
    assert (outcome.status, outcome.backend) == ("pending", "in-place")
    assert sh(site, "git status --short") == "?? notes.txt\n?? tidy.sh\n"
    assert live.approve(outcome.id).status == "committed"
    assert sh(site, "git status --short") == " M page.txt\n?? a/\n?? tidy.sh\n"
    live.undo()
    assert (site / "notes.txt").read_text() == NOTES
    with pytest.raises(FailedError, match="nothing was deleted"):
        live.undo(idle_job)


def test_what_a_command_made_in_place_can_be_removed_unasked(live, idle_job):
    assert live.execute("echo some scratch text > draft.txt").backend == "in-place"
    assert live.execute("rm draft.txt").status == "committed"


def test_a_file_that_a_job_is_writing_stays_the_jobs(changes_from, site, live):
    live.execute("while :; do echo tick; sleep 0.005; done > ticks.txt &")
    ticks = site / "ticks.txt"
    outcome = live.execute("echo new > new.txt; sleep 0.1")
    assert outcome.changes == (("new.txt", "created"),)
    size = ticks.stat().st_size
    live.undo()
    wait_for(lambda: ticks.stat().st_size > size)
    assert set(ticks.read_text().split()) == {"tick"}


def test_a_script_that_empties_an_open_file_is_held(site, live, idle_job):
    (site / "reset.sh").write_text(": > notes.txt")
    with open(site / "notes.txt", "a", buffering=1) as notes:
        assert live.execute("sh reset.sh").status == "pending"
        notes.write("later\n")
    assert (site / "notes.txt").read_text() == f"{NOTES}later\n"


def test_two_commands_at_once_each_have_their_own_changes(site, live, idle_job):
    outcomes = []
    slow = "touch first; until test -e second; do sleep 0.01; done"
    thread = threading.Thread(target=lambda: outcomes.append(Workspace.open(site).execute(slow)))
    thread.start()
    wait_for((site / "first").exists)
    assert live.execute("touch second").changes == (("second", "created"),)
    thread.join()
    assert outcomes[0].changes == (("first", "created"),)


def test_a_reader_is_not_the_author_of_a_persons_edit(site, live, idle_job):
    assert live.execute("grep -q nothing page.txt").backend == "overlay"


@pytest.mark.parametrize("beside_a_job", [False, True])
@pytest.mark.slow
def test_an_open_database_is_read_written_held_and_undone(site, live, database, beside_a_job):
    if beside_a_job:
        casel(site, "exec", "-c", "sleep 600 &")
    read = casel(site, "exec", "-c", query(site, "SELECT x FROM t"))
    assert (read.returncode, read.stdout, read.stderr) == (0, "(1,) (2,) (3,)\n", "")

    status, insert = casel_json(site, "exec", "-c", query(site, "INSERT INTO t VALUES (4)"))
    assert (status, insert["changes"]) == (0, [{"path": "dev.db", "kind": "modified"}])
    assert rows(database) == [1, 2, 3, 4]

    (site / "reset.sh").write_text(query(site, "DELETE FROM t"))
    status, held = casel_json(site, "exec", "-c", "sh reset.sh")
    assert (status, rows(database)) == (75, [1, 2, 3, 4])
    assert (casel(site, "approve", held["id"]).returncode, rows(database)) == (0, [])

    assert [casel(site, "undo").returncode for _ in range(2)] == [0, 0]
    database.execute("INSERT INTO t VALUES (5)")
    assert rows(database) == [1, 2, 3, 5]
    assert casel(site, "redo").returncode == 1  # it would lose the server's row
    assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_a_script_cannot_remove_an_open_database_in_place(site, live, idle_job, database):
    (site / "reset.sh").write_text("rm dev.db")
    assert casel(site, "exec", "-c", "sh reset.sh").returncode == 1
    database.execute("INSERT INTO t VALUES (4)")
    assert sh(site, query(site, "SELECT count(*) FROM t")) == "(4,)\n"


@pytest.mark.slow
def test_ctrl_c_in_place_leaves_nothing(site, live, idle_job):
    (site / "tidy.sh").write_text("rm notes.txt; touch ready; sleep 600")
    with subprocess.Popen([CASEL, "exec", "-c", "sh tidy.sh"], cwd=site) as caller:
        wait_for((site / "ready").exists)
        caller.send_signal(signal.SIGINT)
    assert caller.returncode == 130
    assert sh(site, "git status --short") == "?? notes.txt\n?? tidy.sh\n"


@pytest.mark.parametrize("flags", [(), ("--backend", "host")])
@pytest.mark.slow
def test_a_check_sees_what_a_command_broke_in_place(site, live, idle_job, flags):
    (site / "casel.toml").write_text('[[check]]\nname = "page"\nrun = "grep -q one page.txt"\n')
    status, outcome = casel_json(site, "exec", *flags, "--check", "-c", "echo two > page.txt")
    assert (status, outcome["rejected"], (site / "page.txt").read_text()) == (1, True, "one\n")


def while_it_runs(site, command, act):
    """Run the command in place, and let `act` happen before it ends."""
    started, done = site / "started", site / "done"

    def meanwhile():
        wait_for(started.exists)
        act()
        done.touch()

    thread = threading.Thread(target=meanwhile)
    thread.start()
    pause = "touch started; until test -e done; do sleep 0.01; done"
    result = casel_json(site, "exec", "-c", command.replace("PAUSE", pause))
    thread.join()
    return result


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
@pytest.mark.parametrize(
    ("statement", "status"), [("SELECT x FROM t", 0), ("SELECT x FROM t", 1), ("DELETE FROM t", 0)]
)
def test_what_a_server_commits_during_a_command_is_never_taken_back(site, mode, statement, status):
    connection = sqlite3.connect(site / "dev.db", isolation_level=None, check_same_thread=False)
    with closing(connection) as server:
        server.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE t(x)")
        server.execute("INSERT INTO t VALUES (1), (2), (3)")
        command = f"test -e dev.db && {query(site, statement)}; PAUSE; exit {status}"
        _, outcome = while_it_runs(
            site, command, lambda: server.execute("INSERT INTO t VALUES (4)")
        )
        casel(site, "undo")
        assert rows(server)[-1:] == [4]
    assert "undo does not cover it" in outcome["notes"][0]
    if statement.startswith("DELETE"):
        copy = outcome["notes"][1].split("; ")[1].removesuffix(" holds it as it was before")
        with closing(sqlite3.connect(copy)) as saved:
            assert rows(saved) == [1, 2, 3]


def test_a_failed_command_leaves_the_records_of_another_kind_of_database(site):
    (site / "dev.db").write_bytes(bytes(100))
    with open(site / "dev.db", "r+b", buffering=0) as server:
        while_it_runs(site, ": >> dev.db; PAUSE; false", lambda: server.write(b"record"))
    assert (site / "dev.db").read_bytes().startswith(b"record")


@pytest.mark.slow
def test_a_large_log_that_a_script_empties_comes_back_whole(site, live, idle_job):
    (site / "reset.sh").write_text(": > results.txt")
    with open(site / "results.txt", "ab", buffering=0) as log:
        log.write(b"early\n")
        live.execute("touch first")
        log.write(b"a later line of some length\n" * 1_200_000)
        assert live.execute("sh reset.sh").status == "pending"
        assert (site / "results.txt").stat().st_size == log.tell()


def test_a_job_cannot_change_what_gits_hooks_and_settings_lead_to(site, live):
    sh(site, "echo true | tee Check.sh > clean.sh; touch shared.cfg; chmod +x *.sh")
    sh(site, "ln -s ../../Check.sh .git/hooks/pre-commit; git config include.path ../shared.cfg")
    sh(site, "git config filter.x.clean ./clean.sh")
    files = "Check.sh clean.sh shared.cfg page.txt"
    live.execute(f"for f in {files}; do echo '#job' >> $f; done; sleep 60", background=True)
    wait_for(lambda: "#job" in (site / "page.txt").read_text())
    assert sh(site, f"grep -l '#job' {files}") == "page.txt\n"


@pytest.mark.parametrize(
    "person", ["echo mine >> notes.txt", "git commit -q --allow-empty -m mine", "echo 1 > saved"]
)
def test_a_failed_command_does_not_take_back_what_a_person_did(site, idle_job, person):
    look, theirs = "cat notes.txt; ls; git log", []
    status, outcome = while_it_runs(
        site, "PAUSE; exit 3", lambda: theirs.append(sh(site, f"{person}; {look}"))
    )
    (site / "done").unlink(missing_ok=True)
    assert (status, outcome["backend"], sh(site, look)) == (3, "in-place", theirs[0])


def test_a_failed_command_that_names_all_that_changed_is_taken_back(site, live, idle_job):
    (site / "edit.sh").write_text("echo two > page.txt; mkdir -p a/b; seq 3 | split - a/b/; exit 1")
    outcome = live.execute("sh edit.sh")
    assert (outcome.status, outcome.backend) == ("discarded", "in-place")
    assert sh(site, "git status --short") == "?? edit.sh\n?? notes.txt\n"


def test_a_folder_moved_in_stays_when_the_command_is_held(site, idle_job, tmp_path):
    sh(tmp_path, "mkdir results; echo measured > results/run.csv")
    (site / "tidy.sh").write_text("rm notes.txt; cp -p page.txt copy; mv page.txt moved")
    _, outcome = while_it_runs(
        site, "sh tidy.sh; PAUSE", lambda: sh(site, f"mv {tmp_path}/results .")
    )
    assert (outcome["status"], outcome["backend"]) == ("pending", "in-place")
    assert sh(site, "git status --short") == "?? notes.txt\n?? results/\n?? tidy.sh\n"


@pytest.mark.slow
def test_a_runaway_tree_made_in_place_is_cut_off_and_can_be_undone(site, live, idle_job):
    script = "import os\nfor _ in range(1500): os.mkdir('dd'); os.chdir('dd')"
    outcome = live.execute(f"python3 -c {shlex.quote(script)}")
    assert (outcome.backend, "cut off" in outcome.notes[0]) == ("in-place", True)
    live.undo()
    assert not (site / "dd").exists()


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any folder")
def test_a_folder_made_unreadable_in_place_does_not_pass_for_emptied(site, live, idle_job):
    sh(site, "mkdir data; echo 1 > data/only")
    outcome = live.execute("chmod 000 data")
    assert (outcome.status, "unreadable" in outcome.notes[0]) == ("committed", True)
    live.undo()
    assert sh(site, "touch data/new; cat data/only") == "1\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root sees into another user's folder")
def test_another_users_socket_in_tmp_is_no_obstacle_and_stays_closed(site, live, idle_job):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/socket")
        server.listen()
        os.chown(folder, 54321, 54321)
        (site / "call.py").write_text(f"from socket import *\nsocket(AF_UNIX).connect({path!r})")
        outcome = live.execute("python3 call.py")
    assert (outcome.backend, "PermissionError" in outcome.stderr) == ("in-place", True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_socket_that_the_root_of_a_user_namespace_cannot_see_is_no_obstacle(site):
    need_overlay()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        os.makedirs(f"{folder}/run/server")
        server.bind(f"{folder}/run/server/socket")
        os.chown(folder, 54321, 54321)
        printed = sh(site, "unshare -Ur casel exec --json -c 'touch new'")
    assert json.loads(printed)["backend"] == "overlay"


def test_a_process_goes_on_working_in_a_folder_that_is_renamed(site, live):
    (site / "results").mkdir()
    argv = ["sh", "-c", "read line; echo $line > late"]
    with subprocess.Popen(argv, cwd=site / "results", stdin=subprocess.PIPE) as worker:
        assert live.execute("mv results first").status == "committed"
        worker.communicate(b"measured\n")
    assert (site / "first/late").read_text() == "measured\n"


def test_a_large_file_deleted_in_place_is_stored_without_a_copy(site, live, idle_job):
    (site / "data.bin").write_bytes(data := os.urandom(2_000_000))
    (site / "reset.sh").write_text("rm data.bin")
    time.sleep(2 * TICK_NS / 1e9)  # a file that is newer than this is copied again next time
    live.execute("touch first")
    (checkpoint,) = Path(live.folders.views).rglob("data.bin")
    with open(checkpoint, "rb") as copy:
        assert live.execute("sh reset.sh").status == "pending"
        inode = os.fstat(copy.fileno()).st_ino
        assert inode in {path.stat().st_ino for path in Path(live.state, "versions").rglob("*")}
    assert (site / "data.bin").read_bytes() == data


def test_a_lock_that_another_process_holds_is_respected(site, live):
    with open(site / "build.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert live.execute("flock -n build.lock echo got").exit_code == 1
    assert live.execute("flock -n build.lock echo got").stdout == "got\n"
