"""What the journal holds of a job: its output and its end."""

from contextlib import suppress
from typing import NamedTuple

from casel.harness.actions import Event, Outcome
from casel.harness.jobs import losses, registry
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.text import cut_middle
from casel.sandboxes.base import Result
from casel.sandboxes.errors import CaselError
from casel.sandboxes.folders import Folders, state_home

_ENDED_JOBS_LISTED = 10


class Summary(NamedTuple):
    id: str
    running: bool
    ports: tuple[int, ...]
    command: str
    exit_code: int | None


def finish(
    journal: Journal, home: str, job: registry.Job, result: Result | None, *, was_stopped: bool
) -> None:
    """Record its end. Without a `result`, its supervisor was killed. `home` is CASEL_HOME."""
    if entry := journal.entry(job.id):
        with suppress(CaselError, OSError):  # the workspace may be gone
            losses.in_place(journal, Folders(entry.root, journal.folder, home)).checkpoint()
        with journal.database.transaction():
            entry = journal.entry(job.id) or entry
            if entry.outcome.status == "running":
                outcome = _final(current(journal, entry), result, was_stopped)
                journal.save(entry._replace(outcome=outcome))
                action, summary = entry.action, cut_middle(entry.action.summary, 4000)
                status, reason = outcome.status, outcome.reason
                journal.log(
                    Event("job", summary, job.id, action.role, "", status, reason, action.run)
                )
    job.remove()


def _final(outcome: Outcome, result: Result | None, was_stopped: bool) -> Outcome:
    if not result:
        return outcome._replace(status="unknown", reason="the job was killed with its supervisor")
    reason = "the job was stopped" if was_stopped else "the job ended"
    return outcome._replace(
        status="committed",
        reason="the job timed out" if result.timed_out else reason,
        exit_code=result.exit_code,
        timed_out=result.timed_out,
        stdout=result.stdout,
        stderr=result.stderr,
        notes=result.notes,
        hosts=result.hosts,
        undoable=outcome.undoable and not result.reached_out,
    )


def recover(journal: Journal) -> None:
    for job in registry.of_project(journal.folder):
        if not job.is_running:
            finish(journal, state_home(), job, None, was_stopped=False)


def current(journal: Journal, entry: Entry) -> Outcome:
    """For a job that is running, with its output so far."""
    if entry.outcome.status == "running":
        for job in registry.of_workspace(journal.folder, entry.root):
            if job.id == entry.action.id:
                _, stdout, stderr, notes = job.progress()
                return entry.outcome._replace(stdout=stdout, stderr=stderr, notes=notes)
    return entry.outcome


def summaries(journal: Journal, root: str) -> list[Summary]:
    """The jobs that are running and the last that ended, oldest first."""
    running = {job.id: job for job in registry.of_workspace(journal.folder, root)}
    started = journal.facts("job", root)
    ids = [key[1] for key in sorted(started, key=lambda key: int(started[key]))]
    ended = [id for id in ids if id not in running]
    found = []
    for id in ids:
        if (id in running or id in ended[-_ENDED_JOBS_LISTED:]) and (entry := journal.entry(id)):
            is_running = entry.outcome.status == "running"
            ports = running[id].progress().ports if is_running and id in running else ()
            found.append(
                Summary(id, is_running, ports, entry.action.command, entry.outcome.exit_code)
            )
    return found
