"""What the tests of batches share."""

import json
import subprocess
import threading

from runs import ALONE
from support import CASEL, casel, casel_json

ASKS = f'{ALONE}[[rule]]\nmatch = "tee *"\nthen = "ask"\n'


def plan(folder, *jobs, **budget):
    """Write jobs.toml. A job is a run in the project of `runs.project` unless it says otherwise."""
    lines = [f"{key} = {value}" for key, value in budget.items()]
    for job in jobs:
        job = {"repository": "my calc", "kind": "run", **job}
        lines += ["[[job]]", *(f"{key} = {json.dumps(value)}" for key, value in job.items())]
    (folder / "jobs.toml").write_text("\n".join(lines))


def served(name, url):
    return {"name": name, "model": "m", "base_url": url}


def batch(folder, *flags):
    """Gives the exit status, the jobs by name, and the whole result."""
    status, result = casel_json(folder, "batch", "jobs.toml", *flags)
    return status, {job["name"]: job for job in result["jobs"]}, result


def start(folder, *flags):
    command = [CASEL, "batch", "jobs.toml", "--json", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, text=True, **pipes)


def approve(folder, name):
    checkout = folder / "jobs.results" / name / "checkout"
    _, request = casel_json(checkout, "pending")
    assert casel(checkout, "approve", request["id"]).returncode == 0


class Silence:
    """A model server's answer that never comes. It notes who asked, and when they hung up."""

    def __init__(self):
        self.asked, self.hung_up = threading.Event(), threading.Event()

    def __call__(self, handler):
        self.key = handler.headers["Authorization"].removeprefix("Bearer ")
        self.asked.set()
        handler.rfile.read(1)
        self.hung_up.set()
