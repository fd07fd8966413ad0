"""Servers and other background commands under a host."""

import os
import signal
import subprocess

import pytest

from casel.harness.jobs import registry
from casel.harness.workspace import Workspace
from live import fetch, free_port, serve
from support import casel, casel_json, wait_for

CURL = "curl -sS --retry 20 --retry-connrefused --retry-delay 1"


@pytest.fixture(autouse=True)
def workspace(project):
    opened = Workspace.open(project)
    yield opened
    assert all(job.stop() for job in registry.of_project(opened.state))


def has_jobs(workspace):
    return registry.any_running(workspace.state, workspace.root)


def start_task(claude, command, decision="allow"):
    answer = claude.before("Bash", command=command, run_in_background=True)
    assert answer["permissionDecision"] == decision
    argv, pipe = ["bash", "-c", answer["updatedInput"]["command"]], subprocess.PIPE
    return subprocess.Popen(
        argv, cwd=claude.root, stdout=pipe, stderr=pipe, text=True, start_new_session=True
    )


def test_a_task_prints_all_of_its_output_and_ends_with_its_status(claude):
    task = start_task(claude, "seq 300000; sleep 0.3; echo late >&2; exit 3")
    assert task.communicate() == ("".join(f"{n + 1}\n" for n in range(300000)), "late\n")
    assert task.returncode == 3


@pytest.mark.slow
def test_a_monitor_is_confined_and_sees_later_changes(claude, home):
    (claude.root / "write.sh").write_text(f"touch {home}/out")
    command = "echo ready; until test -e go; do sleep 0.05; done; sh write.sh"
    answer = claude.before("Monitor", command=command)
    assert answer["permissionDecision"] == "allow"
    argv = ["bash", "-c", answer["updatedInput"]["command"]]
    with subprocess.Popen(argv, cwd=claude.root, stdout=subprocess.PIPE) as task:
        assert task.stdout.readline() == b"ready\n"
        claude.shell("touch go")
    assert not (home / "out").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_the_job_is_stopped_with_its_task(claude, workspace, number):
    task = start_task(claude, "trap 'echo bye; touch left; exit' TERM; echo up; sleep 600 & wait")
    assert task.stdout.readline() == "up\n"
    assert claude.shell("pgrep -c sleep").stdout == "1\n"
    os.killpg(task.pid, number)
    assert task.communicate()[0] == ("bye\n" if number == signal.SIGTERM else "")
    wait_for(lambda: not has_jobs(workspace))
    assert (claude.root / "left").exists()


@pytest.mark.slow
def test_a_task_does_not_wait_for_what_its_shell_leaves_running(claude, workspace):
    task = start_task(claude, "sleep 600 & echo started; exit 4")
    assert (task.communicate()[0], task.returncode) == ("started\n", 4)
    assert has_jobs(workspace)


@pytest.mark.slow
def test_a_task_that_loses_work_at_once_is_held(claude):
    task = start_task(claude, "git checkout notes.txt")
    task.communicate()
    assert task.returncode == 75
    assert "careful thought" in (claude.root / "notes.txt").read_text()


def test_an_approved_task_is_followed_on_the_host(claude, home):
    task = start_task(claude, f"echo one > {home}/out; sleep 0.2; echo two; exit 5", "ask")
    assert (task.communicate()[0], task.returncode) == ("two\n", 5)
    assert (home / "out").read_text() == "one\n"


@pytest.mark.slow
@pytest.mark.parametrize("has_old_settings", [False, True])
def test_a_server_is_started_reached_and_killed_with_no_question(host, has_old_settings):
    port = free_port()
    if has_old_settings:
        rule = f'[[rule]]\nmatch = "{serve(port)}"\nthen = "allow"\n'
        (host.root / "casel.toml").write_text(f"[sandbox]\nports = [{port}]\n{rule}")
    pid = host.shell(f"{serve(port)} > /dev/null 2>&1 & echo $!").stdout.strip()
    assert host.shell(f"{CURL} localhost:{port}/answer.txt").stdout == "42\n"
    wait_for(lambda: fetch(port, "answer.txt") == "42\n")
    post = f"curl -s -o /dev/null -w '%{{http_code}}' -d a=1 localhost:{port}/"
    assert casel_json(host.root, "explain", "-c", post)[1]["mode"] != "approve"
    assert host.shell(post).stdout == "501"
    assert host.shell(f"kill {pid}").returncode == 0
    wait_for(lambda: not fetch(port, "answer.txt"))


def test_a_jobs_process_id_is_never_signalled_on_the_host(claude, workspace, home):
    with subprocess.Popen(["sleep", "600"]) as bystander:
        command = f"kill {bystander.pid}; touch {home}/out"
        held = workspace.execute(command)
        job = workspace.execute("sleep 600", background=True)
        alone = {"command": f"kill {bystander.pid}", "dangerouslyDisableSandbox": True}
        answers = claude.before("Bash", command=command), claude.before("Bash", **alone)
        approval = casel(claude.root, "approve", held.id)
        survived = bystander.poll() is None
        workspace.stop(job.id)
        later = workspace.approve(held.id)
        bystander.kill()
    assert survived
    assert [answer["permissionDecision"] for answer in answers] == ["deny", "deny"]
    assert "`kill` by itself" in approval.stderr
    assert later.status == "committed"
