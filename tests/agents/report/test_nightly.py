"""The example workflow's own shell steps, with a bare repository and a `gh` that takes notes."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from runs import ALONE, COMPLETE, FIX, SECOND, project, reply, server
from support import casel, need_program, sh

pytestmark = pytest.mark.slow

WORKFLOW = Path(__file__).parents[3] / "examples/nightly.yml"
GH = '#!/bin/sh\n[ "$1 $2" != "pr create" ] || printf "%s\\n" "$@" > "$RUNNER_TEMP/request"\n'


@pytest.fixture
def origin(tmp_path):
    need_program("jq")
    sh(project(tmp_path, ALONE + SECOND), "git clone -q --bare . ../origin")
    return tmp_path / "origin"


def night(origin, name, *replies):
    """Gives the job's exit status, and the arguments of `gh pr create`."""
    temp = origin.with_name(name)
    sh(origin.parent, f"git clone -q origin {name}/clone")
    (temp / "gh").write_text(GH)
    (temp / "gh").chmod(0o755)
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["run"]["steps"]
    env = {**os.environ, "PATH": f"{temp}:{os.environ['PATH']}", "RUNNER_TEMP": temp}
    env |= {"GITHUB_OUTPUT": temp / "outputs", "GITHUB_STEP_SUMMARY": temp / "summary"}
    with server(*replies) as (url, _):
        env |= {"OPENAI_BASE_URL": url, "MODEL": "m", "GITHUB_REF_NAME": "main"}
        for script in [step["run"] for step in steps if "run" in step][1:]:
            status = subprocess.run(["bash", "-ec", script], cwd=temp / "clone", env=env).returncode
            if status:
                break
            env |= dict(line.split("=") for line in (temp / "outputs").read_text().split())
            env |= {"BRANCH": env["branch"], "STATUS": env["status"]}
    request = temp / "request"
    return status, request.read_text().splitlines() if request.exists() else None


def test_each_night_offers_what_it_closed_and_an_idle_one_offers_nothing(origin):
    give_up = reply({"type": "give_up", "reason": "tired"})
    two = reply({"type": "write", "path": "two", "content": "2"}, COMPLETE)
    for name, replies, wanted in [("one", [reply(FIX, COMPLETE), give_up], 1), ("two", [two], 0)]:
        main = sh(origin, "git rev-parse main")
        status, request = night(origin, name, *replies)
        assert (status, sh(origin, "git rev-parse main")) == (wanted, main)
        assert " closed\n" in Path(request[-1]).read_text()
        sh(origin, f"git update-ref refs/heads/main {request[3]}")
    assert sh(origin, "git show main:two") == "2"
    assert night(origin, "idle", give_up) == (0, None)
    clone = origin.with_name("idle") / "clone"
    casel(clone, "verify", "--share")
    assert casel(clone, "verify", "main").returncode == 0
