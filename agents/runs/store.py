"""Where runs are stored: one folder each, in the workspace's state."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from casel.agents.state import VERSION, RunState
from casel.harness.journal.ids import only_match
from casel.sandboxes import files
from casel.sandboxes.errors import FailedError, UsageError
from casel.sandboxes.system import system

STATE = "state.json"
RECORDING = "replies.jsonl"  # each usable reply, as `--script` reads it
TRANSCRIPT = "transcript.jsonl"  # each message to and from a model
SCRIPT = "script.jsonl"  # the copy of the script that the run follows


def folder(state_folder: str, run: str) -> Path:
    return Path(state_folder, "runs", run)


def save(state_folder: str, state: RunState) -> None:
    state.revision += 1
    write_durably(folder(state_folder, state.id) / STATE, dump(state).encode())


def write_durably(path: Path, content: bytes) -> None:
    """A crash at any moment leaves the old file or the new one."""
    path.parent.mkdir(exist_ok=True)
    with open(draft := path.with_suffix(".draft"), "wb") as file:
        file.write(content)
        file.flush()
        system.sync(file.fileno())
    draft.replace(path)


def dump(state: RunState) -> str:
    return json.dumps(state.model_dump())


def parse(content: bytes, name: str) -> RunState:
    try:
        document = json.loads(content)
        if document["version"] != VERSION:
            raise UsageError(f"{name} has the format {document['version']!r:.20}: upgrade casel")
        return RunState.model_validate(document)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(f"{name} is damaged: it does not hold a run's state") from None


def names(state_folder: str) -> list[str]:
    """The ids of the runs; the one that last did anything comes last."""
    paths = Path(state_folder).glob(f"runs/*/{STATE}")
    return [path.parent.name for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns)]


def load(state_folder: str, run: str | None = None) -> RunState:
    """A run by its id or its branch, or else the one that last did anything."""
    stored = names(state_folder)
    if not stored:
        raise UsageError("this project has no runs yet: start one with `casel run`")
    name = only_match(run.removeprefix("casel/"), dict.fromkeys(stored, "")) if run else stored[-1]
    if name not in stored:
        raise UsageError(f"there is no run {run!r}; the latest is {stored[-1]}")
    path = folder(state_folder, name) / STATE
    return parse(path.read_bytes(), str(path))


@contextmanager
def locked(state_folder: str, run: str) -> Iterator[None]:
    """Only one process drives a run."""
    folder(state_folder, run).mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            lock = str(folder(state_folder, run) / "lock")
            stack.enter_context(files.locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise FailedError(f"run {run} is still going in another process") from None
        _finish_save((folder(state_folder, run) / STATE).with_suffix(".draft"))
        yield


def _finish_save(draft: Path) -> None:
    """Finish a save that was killed while it waited for the disk: it may hold a paid reply."""
    with suppress(FileNotFoundError, UsageError):
        parse(draft.read_bytes(), str(draft))
        draft.replace(draft.with_name(STATE))
