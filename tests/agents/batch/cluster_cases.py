"""A scheduler and two workers that cannot see the batch's files. test_cluster.py runs these."""

import json
import os
import socket
import subprocess
from contextlib import suppress

import cloudpickle
import distributed
import pytest

from batches import ASKS, Silence, approve, batch, plan, served, start
from runs import ALONE, COMPLETE, FIX, project, reply, server, shell

ADDRESS = "tcp://127.0.0.1:8786"
THERE = ("--scheduler", ADDRESS)


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "desk").mkdir()
    return tmp_path / "desk"


@pytest.fixture
def cluster(tmp_path, desk, monkeypatch):
    """Its processes. A worker is listed under its key."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-desk")
    isolation = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", desk]
    scheduler = "dask scheduler --host 127.0.0.1 --no-dashboard"
    processes = {"scheduler": subprocess.Popen([*isolation, *scheduler.split()])}
    try:
        for key in ("key-one", "key-two"):
            (own := tmp_path / key).mkdir()
            env = {**os.environ, "OPENAI_API_KEY": key, "CASEL_HOME": own / "state", "TMPDIR": own}
            worker = f"dask worker {ADDRESS} --nthreads 1 --no-nanny --no-dashboard"
            processes[key] = subprocess.Popen([*isolation, *worker.split()], cwd=own, env=env)
        with distributed.Client(ADDRESS, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()
        # The scheduler outlives its bubblewrap by a moment, and the next test wants its port.
        with suppress(ConnectionError):
            socket.create_connection(("127.0.0.1", 8786), 60).recv(1 << 16, socket.MSG_WAITALL)


def test_a_killed_worker_repeats_no_finished_job_and_no_approved_action(tmp_path, desk, cluster):
    project(desk, 'run.on_hold = "wait"\n' + ASKS)
    outside, silence, fix = tmp_path / "outside", Silence(), reply(FIX, COMPLETE)
    asks = reply(shell(f"echo once | tee -a {outside}"))
    with server(asks, silence, fix) as (cut, tries), server(fix) as (whole, once):
        plan(desk, served("cut", cut), served("whole", whole), {"name": "gate", "kind": "gate"})
        status, jobs, _ = batch(desk, *THERE)
        assert (status, [job["status"] for job in jobs.values()]) == (
            75,
            ["waiting", "done", "done"],
        )
        approve(desk, "cut")
        with start(desk, *THERE) as process:
            assert silence.asked.wait(120)
            cluster[silence.key].kill()  # and so the key was a worker's own
            output, progress = process.communicate(timeout=180)
        assert silence.hung_up.is_set()
    assert (process.returncode, "its worker was lost" in progress) == (0, True), progress
    assert [job["attempts"] for job in json.loads(output)["jobs"]] == [3, 1, 1]
    assert (len(tries), len(once), outside.read_text()) == (3, 1, "once\n")
    assert (desk / "jobs.results/cut/result.bundle").exists()


def test_a_job_ends_with_its_batch_or_its_scheduler_and_no_task_holds_a_key(desk, cluster):
    project(desk, ALONE)
    first, second = Silence(), Silence()
    with server(first, second) as (url, _):
        plan(desk, served("a", url))
        with start(desk, *THERE) as process:
            assert first.asked.wait(120)
            with distributed.Client(ADDRESS) as client:
                sent = client.run_on_scheduler(
                    lambda dask_scheduler: cloudpickle.dumps(
                        [task.run_spec for task in dask_scheduler.tasks.values()]
                    )
                )
            process.kill()
        assert (url.encode() in sent, b"key-of-the-desk" in sent) == (True, False)
        assert first.hung_up.wait(60)

        with start(desk, *THERE) as process:
            assert second.asked.wait(120)
            cluster["scheduler"].kill()
            _, progress = process.communicate(timeout=180)
        assert second.hung_up.wait(90)
    assert (process.returncode, "Traceback" in progress) == (1, False), progress
    assert progress.endswith("is gone; start the batch again to go on\n")
