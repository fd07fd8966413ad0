"""A workspace in which servers run, as fixtures."""

import socket
import urllib.request

import pytest

from casel.harness.jobs import registry
from casel.harness.workspace import Workspace
from support import need_overlay, probed, repository, wait_for

NOTES = "an afternoon of notes\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def serve(port, address="127.0.0.1"):
    return f"python3 -u -m http.server --bind {address} {port}"


def fetch(port, path="page.txt"):
    """As the person's browser does. None if nothing answers."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}/{path}", timeout=10) as reply:
            return reply.read().decode()
    except OSError:
        return None


def ended(workspace, id):
    wait_for(lambda: workspace.outcome(id).status != "running")
    return workspace.outcome(id)


@pytest.fixture
def site(tmp_path):
    """One committed page and one file that exists nowhere else."""
    need_overlay()
    root = repository(tmp_path / "site", {"page.txt": "one\n", ".gitignore": "*.db*\n"})
    (root / "notes.txt").write_text(NOTES)
    return root


@pytest.fixture
def live(site):
    """Its workspace. No job outlives the test."""
    workspace = Workspace.open(probed(site))
    yield workspace
    assert all(job.stop() for job in registry.of_project(workspace.state))


@pytest.fixture
def server(live):
    """A job that serves the site: its id and its port."""
    port = free_port()
    job = live.execute(serve(port), background=True)
    assert (job.status, job.confined) == ("running", True)
    wait_for(lambda: fetch(port))
    return job.id, port


@pytest.fixture
def idle_job(live):
    return live.execute("sleep 600", background=True).id
