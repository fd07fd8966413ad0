"""Where runs are kept: one folder each, in the workspace's state."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from casel.agents.state import VERSION, RunState
from casel.sandboxes.errors import FailedError, UsageError

STATE = "state.json"
RECORDING = "replies.jsonl"  # each usable reply, as `--script` reads it
SCRIPT = "script.jsonl"  # the copy of the script that the run follows


def folder(state_folder: str, run: str) -> Path:
    return Path(state_folder, "runs", run)


def save(state_folder: str, state: RunState) -> None:
    """A kill at any moment leaves the old state or the new one."""
    state.revision += 1
    path = folder(state_folder, state.id) / STATE
    with open(draft := path.with_suffix(".draft"), "w") as file:
        file.write(json.dumps(state.model_dump()))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def parse(content: bytes, name: str) -> RunState:
    try:
        document = json.loads(content)
        if document["version"] != VERSION:
            raise UsageError(f"{name} has the format {document['version']!r:.20}: upgrade casel")
        return RunState.model_validate(document)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(f"{name} is damaged: it does not hold a run's state") from None


def load(state_folder: str, run: str | None = None) -> RunState:
    """A run by its id or its branch, or else the one that last did anything."""
    stored = {path.parent.name: path for path in Path(state_folder).glob(f"runs/*/{STATE}")}
    if not stored:
        raise UsageError("this project has no runs yet: start one with `casel run`")
    latest = max(stored, key=lambda name: stored[name].stat().st_mtime_ns)
    path = stored.get(run.removeprefix("casel/") if run else latest)
    if path is None:
        raise UsageError(f"there is no run {run!r}; the latest is {latest}")
    return parse(path.read_bytes(), str(path))


@contextmanager
def locked(state_folder: str, run: str) -> Iterator[None]:
    """Only one process drives a run."""
    folder(state_folder, run).mkdir(parents=True, exist_ok=True)
    with open(folder(state_folder, run) / "lock", "w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FailedError(f"run {run} is still going in another process") from None
        yield
