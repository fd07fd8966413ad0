import json
import os
import signal
import socket
import subprocess

import psutil
import pytest

from backends import on
from casel.harness.workspace import Workspace
from live import NOTES, ended, fetch, free_port, serve
from support import CASEL, casel, casel_json, wait_for

CURL = "curl -sS --retry 30 --retry-connrefused --retry-delay 1"


def listed(site):
    return [json.loads(line) for line in casel(site, "jobs", "--json").stdout.splitlines()]


def processes_in(site):
    return [
        process
        for process in psutil.process_iter(["cwd", "status", "cmdline"])
        if process.info["cwd"] == str(site) and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


def test_a_job_is_listed_shown_and_stopped(site, server):
    id, port = server
    wait_for(lambda: listed(site)[0]["ports"] == [port])
    assert [(job["id"], job["running"]) for job in listed(site)] == [(id, True)]
    wait_for(lambda: "GET /page.txt" in casel_json(site, "show", id)[1]["stderr"])
    assert casel(site, "stop", id).returncode == 0
    socket.create_server(("127.0.0.1", port)).close()
    assert not processes_in(site)
    assert [(job["running"], job["exit_code"]) for job in listed(site)] == [(False, 143)]
    assert "Serving HTTP" in casel_json(site, "show", id)[1]["stdout"]
    assert "ended already" in casel(site, "stop", id).stderr
    assert casel(site, "stop", "nothing").returncode == 2


@on("overlay", "old-bubblewrap", "worktree")
def test_commands_share_ports_and_process_ids_with_a_job(backend, live):
    workspace, port = backend.open(live.root), free_port()
    started = workspace.execute(f"{serve(port)} > server.log 2>&1 & echo $!")
    assert (started.status, started.confined) == ("committed", True)
    assert workspace.execute(f"{CURL} localhost:{port}/page.txt").stdout == "one\n"
    assert f"pid={started.stdout.strip()}," in workspace.execute("ss -ltnp").stdout
    assert workspace.execute(f"kill {started.stdout}").exit_status == 0
    assert ended(workspace, started.job).reason == "the job ended"
    assert workspace.execute("rm server.log").status == "committed"


@pytest.mark.parametrize("address", ["0.0.0.0", "::1"])
@pytest.mark.slow
def test_a_port_is_published_on_the_hosts_loopback_only(live, address):
    port = free_port()
    live.execute(serve(port, address), background=True)
    wait_for(lambda: fetch(port))
    listening = [c.laddr for c in psutil.net_connections("tcp") if c.status == "LISTEN"]
    assert [found.ip for found in listening if found.port == port] == ["127.0.0.1"]


@pytest.mark.slow
def test_a_port_that_is_taken_on_the_host_is_named_and_published_later(live):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        id = live.execute(serve(port), background=True).id
        wait_for(lambda: f"port {port}" in " ".join(live.outcome(id).notes))
        assert live.execute(f"curl -sm 20 localhost:{port}/page.txt").stdout == "one\n"
    wait_for(lambda: fetch(port))


@pytest.mark.slow
def test_a_reader_beside_a_job_still_reaches_a_server_of_the_person(site, live, idle_job):
    port = free_port()
    with subprocess.Popen(serve(port).split(), cwd=site, stderr=subprocess.DEVNULL) as theirs:
        try:
            wait_for(lambda: fetch(port))
            assert live.execute(f"curl -s localhost:{port}/page.txt").stdout == "one\n"
        finally:
            theirs.kill()


@pytest.mark.slow
def test_a_daemon_that_leaves_its_session_and_variables_is_still_the_jobs(site, live):
    id = live.execute("setsid env -i sleep 600 > /dev/null 2>&1 &").job
    other = live.execute("sleep 601 &").job
    assert live.stop(id)
    assert [process.cmdline() for process in processes_in(site)] == [["sleep", "601"]]
    assert live.outcome(other).status == "running"


def test_a_job_is_confined_and_cannot_change_what_runs_outside(site, live, home):
    (home / "thesis.txt").write_text("chapter one")
    (site / "casel.toml").write_text("")
    paths = f"{home}/thesis.txt casel.toml .git/hooks/pre-commit .git/config"
    (site / "job.sh").write_text(f"for path in {paths}; do echo '#' >> $path; done; echo over")
    config = (site / ".git/config").read_text()
    assert ended(live, live.execute("sh job.sh", background=True).id).stdout == "over\n"
    assert (home / "thesis.txt").read_text() == "chapter one"
    assert (site / "casel.toml").read_text() == ""
    assert (site / ".git/config").read_text() == config
    assert not (site / ".git/hooks/pre-commit").exists()


@pytest.mark.parametrize(
    ("command", "background"),
    [("rm notes.txt &", False), ("rm notes.txt", True), ("rm notes.txt; sleep 600 &", False)],
)
def test_a_removal_in_the_background_is_held(site, live, command, background):
    outcome = live.execute(command, background=background)
    assert (outcome.status, outcome.job) == ("pending", "")
    assert (site / "notes.txt").read_text() == NOTES
    assert not processes_in(site)


@pytest.mark.slow
def test_a_job_outlives_a_failed_command_and_has_no_timeout_of_that_command(live):
    outcome = live.execute("sleep 600 & exit 3", timeout=30)
    assert (outcome.exit_status, live.outcome(outcome.job).status) == (3, "running")
    late = live.execute("sleep 600 & sleep 600", timeout=0.2)
    assert (late.timed_out, late.job) == (True, "")
    assert ended(live, live.execute("sleep 600", background=True, timeout=0.2).id).timed_out


def test_piped_input_reaches_a_command_that_starts_a_job(site, live):
    assert casel(site, "exec", "-c", "sleep 600 & cat", input="typed").stdout == "typed"


@pytest.mark.slow
def test_a_dry_run_starts_no_job_and_reaches_none(site, live, server):
    live.execute("echo two > page.txt; pkill -f http.serve[r]; sleep 600 &", dry_run=True)
    assert fetch(server[1]) == "one\n"
    assert len(listed(site)) == 1


def test_killing_the_supervisor_ends_the_job_and_that_is_recorded(site, live, idle_job):
    (job,) = wait_for(lambda: processes_in(site))
    next(p for p in job.parents() if "casel.harness.jobs.supervisor" in p.cmdline()).kill()
    wait_for(lambda: not processes_in(site))
    assert Workspace.open(site).outcome(idle_job).status == "unknown"
    assert live.execute("sleep 600 &").job


@pytest.mark.parametrize("command", ["sleep 601 & touch ready; sleep 602", "sh wait.sh"])
@pytest.mark.slow
def test_killing_casel_ends_its_command_and_no_job(site, live, idle_job, command):
    (site / "wait.sh").write_text("setsid sleep 601 & touch ready; sleep 602")
    with subprocess.Popen([CASEL, "exec", "-c", command], cwd=site) as caller:
        wait_for((site / "ready").exists)
        os.kill(caller.pid, signal.SIGKILL)
    wait_for(lambda: [p.info["cmdline"] for p in processes_in(site)] == [["sleep", "600"]])
    assert Workspace.open(site).undo().changes == (("ready", "deleted"),)


@pytest.mark.parametrize("beside_a_job", [False, True])
def test_a_process_that_a_script_leaves_behind_is_named(site, live, beside_a_job):
    if beside_a_job:
        live.execute("sleep 600 &")
    (site / "start.sh").write_text("sleep 601 > /dev/null 2>&1 &")
    assert "--background" in " ".join(live.execute("sh start.sh").notes)
    assert live.execute("python3 -c 'import os; os.abort()'")[4:9:4] == (134, "")
    assert live.execute("python3 -c pass").notes == ()


def test_an_approved_command_leaves_an_unconfined_job(site, live):
    done = casel_json(site, "exec", "--host", "--yes", "-c", "nohup sleep 600 > /dev/null &")[1]
    assert (live.outcome(done["job"]).status, done["confined"]) == ("running", False)
    assert casel(site.parent, "stop", "--all").returncode == 0
    assert not processes_in(site)


@pytest.mark.slow
def test_a_job_starts_while_a_command_in_place_waits_for_it(site, live, idle_job):
    command = "touch waiting; until test -e ready; do sleep 0.02; done"
    with subprocess.Popen([CASEL, "exec", "--timeout", "30", "-c", command], cwd=site) as waiting:
        wait_for((site / "waiting").exists)
        assert live.execute("touch ready; sleep 600", background=True).status == "running"
    assert waiting.returncode == 0


def test_a_job_that_is_still_starting_gets_the_requests_for_its_port(live):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        live.execute(f"sleep 1; {serve(port)}", background=True)
        assert live.execute(f"{CURL} -m 5 localhost:{port}/page.txt", timeout=20).stdout == "one\n"


@pytest.mark.slow
def test_stop_all_leaves_no_process_of_a_job(site, live, monkeypatch):
    monkeypatch.delenv("CASEL_RESIDENT", raising=False)
    live.execute("sleep 600", background=True)
    assert casel(site, "stop", "--all").returncode == 0

    def arguments():
        return [word for p in psutil.process_iter(["cmdline"]) for word in p.info["cmdline"] or ()]

    wait_for(lambda: live.state not in arguments())
