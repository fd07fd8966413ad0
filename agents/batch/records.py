"""What is known of each job, kept in the batch's folder so that a second start goes on from it."""

import hashlib
from pathlib import Path
from typing import Literal

import pydantic

from casel.agents.batch.plan import Job
from casel.agents.runs.store import write_durably
from casel.sandboxes.errors import UsageError

FILE = "job.json"
Status = Literal["new", "running", "done", "failed", "review", "waiting", "budget", "error", "lost"]
FINISHED = ("done", "failed", "review", "lost")


class Record(pydantic.BaseModel):
    """The schema of `job.json`: its field names are the file's keys."""

    version: Literal[1] = 1
    name: str
    definition: str  # a hash, because a repository's URL may hold a password
    status: Status = "new"
    detail: str = ""
    commit: str = ""
    base: str = ""
    branch: str = ""
    attempts: int = 0
    repeatable: bool = True  # no standing rule lets it act beyond its sandbox
    turns: int = 0
    spent: dict[str, float] = {}  # "tokens" and "cost"
    held: dict[str, float] = {}  # the allowances of attempts that have not reported back


def _definition(job: Job) -> str:
    """Stored records hold this hash, so a key that is added here must be empty by default."""
    keys = ["name", "repository", "kind", "ref", "base", "task"]
    keys += ["model", "base_url", "api", "agent", "script", "backend"]
    given = sorted((key, value) for key in keys if (value := getattr(job, key)))
    return hashlib.sha256(ascii(given).encode()).hexdigest()[:16]


def load(folder: Path, job: Job) -> Record:
    definition = _definition(job)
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
    write_durably(folder / record.name / FILE, record.model_dump_json(indent=2).encode())
