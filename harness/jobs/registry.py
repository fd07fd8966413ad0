"""The jobs that are running: a folder for each, which lasts until its end is in the journal."""

import json
import os
import select
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from casel.sandboxes.files import look, path_key, remove_tree, write_file

_SECONDS_TO_START = 10


class Progress(NamedTuple):
    ports: tuple[int, ...] = ()
    stdout: str = ""
    stderr: str = ""
    notes: tuple[str, ...] = ()


class Job(NamedTuple):
    folder: str

    @property
    def id(self) -> str:
        return os.path.basename(self.folder)

    @property
    def is_running(self) -> bool:
        if (pipe := self._open_control()) is not None:
            os.close(pipe)
        return pipe is not None

    @property
    def is_starting(self) -> bool:
        """Whether it has no port yet, and is young enough to be about to open one."""
        pipe = look(f"{self.folder}/control")
        is_young = pipe is not None and time.time() < pipe.st_mtime + _SECONDS_TO_START
        return is_young and not self.progress().ports

    @property
    def has_host_pids(self) -> bool:
        """Whether its processes have the same ids for commands as on the host."""
        return os.path.exists(f"{self.folder}/host-pids")

    def note_host_pids(self) -> None:
        write_file(f"{self.folder}/host-pids", b"")

    def stop(self, seconds: float = 15) -> bool:
        """Ask its supervisor to end it, and wait. False if that took too long."""
        if (pipe := self._open_control()) is None:
            return True
        with open(pipe, "wb", buffering=0) as control, suppress(BrokenPipeError):
            control.write(b".")
            poll = select.poll()
            poll.register(pipe, 0)  # a pipe reports an error once it has no reader
            return bool(poll.poll(seconds * 1000))
        return True

    def progress(self) -> Progress:
        try:
            with open(f"{self.folder}/progress.json") as file:
                saved = json.load(file)
        except (FileNotFoundError, ValueError):
            return Progress()
        ports, notes = tuple(saved["ports"]), tuple(saved["notes"])
        return Progress(ports, saved["stdout"], saved["stderr"], notes)

    def save(self, progress: Progress) -> None:
        write_file(f"{self.folder}/progress.json", json.dumps(progress._asdict()).encode())

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            remove_tree(self.folder)

    def _open_control(self) -> int | None:
        """The supervisor reads this pipe for as long as it lives. No process id is relied on."""
        with suppress(OSError):
            return os.open(f"{self.folder}/control", os.O_WRONLY | os.O_NONBLOCK)
        return None


def create(state: str, root: str, id: str) -> tuple[Job, int]:
    """The job counts as running while the returned descriptor, or a copy, is open."""
    job = Job(os.path.join(_folder(state, root), id))
    os.makedirs(draft := os.path.join(_folder(state, root), f".{id}"), 0o700)
    os.mkfifo(f"{draft}/control", 0o600)
    control = os.open(f"{draft}/control", os.O_RDWR)
    os.rename(draft, job.folder)
    return job, control


def of_workspace(state: str, root: str) -> list[Job]:
    return [Job(path) for path in _entries(_folder(state, root))]


def of_project(state: str) -> list[Job]:
    """Those of all checkouts that share a journal."""
    return [Job(path) for checkout in _entries(f"{state}/jobs") for path in _entries(checkout)]


def any_running(state: str, root: str) -> bool:
    return any(job.is_running for job in of_workspace(state, root))


def _folder(state: str, root: str) -> str:
    return os.path.join(state, "jobs", path_key(root))


def _entries(folder: str) -> Iterator[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        yield from (f"{folder}/{name}" for name in os.listdir(folder) if name[0] != ".")
