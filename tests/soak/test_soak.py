"""A few sequences of the state machine. `make soak` runs many."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import need_docker, need_overlay


def soak(*arguments):
    """Its counts. It has a process of its own, since it forks and gives up root's privileges."""
    need_overlay()
    done = subprocess.run(
        [sys.executable, "-m", "soak", "--jobs=1", *arguments],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    lines = (line.rpartition(": ") for line in done.stdout.splitlines())
    return {name: int(count.replace(",", "")) for name, _, count in lines if name}


@pytest.mark.slow
def test_sequences_in_each_view():
    counts = soak("--sequences=16", "--batch=4")
    assert counts["sequences"] >= 16
    assert all(
        counts[f"commands in {view}"] for view in ("overlay", "worktree", "in-place", "host")
    )


@pytest.mark.slow
def test_sequences_in_a_container():
    need_docker()
    assert soak("--sequences=3", "--views=docker")["commands in docker"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_fault_at_every_fifth_write_of_a_command_and_its_approval_undo_and_redo(fault):
    counts = soak("--each-write", fault, "--stride=5", "--views=overlay")
    assert counts["approve"] == counts["undo"] == counts["redo"] == 1
    assert counts[f"faults: {fault}"] > 50
