"""What is known of each job, kept in the batch's folder so that a second start goes on from it."""

import hashlib
import os
from pathlib import Path
from typing import Literal

import pydantic

from casel.agents.batch.plan import Job
from casel.sandboxes.errors import UsageError

FILE = "job.json"
Status = Literal["new", "running", "done", "failed", "review", "waiting", "budget", "error", "lost"]
FINISHED = ("done", "failed", "review", "lost")


class Record(pydantic.BaseModel):
    version: Literal[1] = 1
    name: str
    definition: str  # a hash, because a repository's URL may hold a password
    status: Status = "new"
    detail: str = ""
    commit: str = ""
    base: str = ""
    branch: str = ""
    attempts: int = 0
    repeatable: bool = True  # no standing rule lets it act outside its sandbox
    turns: int = 0
    spent: dict[str, float] = {}  # "tokens" and "cost"
    held: dict[str, float] = {}  # the allowances of attempts that have not reported back


def load(folder: Path, job: Job) -> Record:
    given = {key: value for key, value in job._asdict().items() if value}
    definition = hashlib.sha256(ascii(sorted(given.items())).encode()).hexdigest()[:16]
    path = folder / job.name / FILE
    if not path.exists():
        return Record(name=job.name, definition=definition)
    try:
        record = Record.model_validate_json(path.read_bytes())
    except pydantic.ValidationError:
        raise UsageError(f"{path} is damaged, or from a later casel") from None
    if record.definition == definition:
        return record
    if record.status == "error" and not record.branch:
        return Record(name=job.name, definition=definition, held=record.held)
    raise UsageError(
        f"the job {job.name} has changed since its results in {path.parent} were made: "
        "give it a new name, or delete that folder"
    )


def save(folder: Path, record: Record) -> None:
    keep(folder / record.name / FILE, record.model_dump_json(indent=2).encode())


def keep(path: Path, content: bytes) -> None:
    """A crash leaves the old file or the new one."""
    path.parent.mkdir(exist_ok=True)
    with open(draft := path.with_suffix(".draft"), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
