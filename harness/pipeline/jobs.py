"""Let the processes that a command leaves running become a job, if its action is accepted."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from casel.harness.actions import Outcome
from casel.harness.effects import authorship, protected_names
from casel.harness.effects.protected_targets import Targets
from casel.harness.jobs.launch import Launcher
from casel.harness.journal import new_id
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.pipeline import Attempt, Options, folders_of, temporary, trials
from casel.harness.pipeline.conclude import ended, write
from casel.sandboxes.base import Command, Runner
from casel.sandboxes.git.folders import common_folder

# `rm work.txt &` is over at once, and is then judged as `rm work.txt` is.
_SECONDS_FOR_A_REMOVAL = 1.0


def start(
    journal: Journal,
    entry: Entry,
    runner: Runner,
    command: Command,
    options: Options,
    conclude: Callable[[Attempt], Outcome],
    named: Sequence[str] = (),
) -> Outcome:
    """`conclude` judges what changed until the shell ended. `named` are the paths in its text."""
    root = entry.root
    logs = [path for path in named if not os.path.lexists(f"{root}/{path}")]
    if runner.confined and (reason := _would_create_protected(logs)):
        return write(journal, ended(entry, "refused", reason))
    grace_seconds = _SECONDS_FOR_A_REMOVAL if command.removes else 0.0
    folders = folders_of(journal, root)
    launcher = Launcher(
        new_id(),
        folders,
        runner,
        background=options.background,
        grace_seconds=grace_seconds,
        follower=options.follower,
    )
    command = command._replace(joins_jobs=True, read_only=protected_paths(journal, root))
    temporary.note_job_output(journal, command)
    with closing(launcher):
        view = trials.in_place(journal, root, launcher)
        if options.background and not grace_seconds:
            attempt = Attempt(view.start(command), backend=view.name, in_place=True)
        else:
            attempt = trials.attempt(journal, entry, view, command)
        outcome = conclude(attempt)
        if not launcher.is_running:
            return outcome
        # As in a shell, a job outlives a command that failed.
        if outcome.status not in ("committed", "discarded") or outcome.rejected:
            note = "the processes that it started were ended: start them again afterwards"
            return outcome.with_notes(note)
        with journal.database.transaction():
            authorship.note_job_output(journal, root, logs)
            running = _record(journal, outcome.id, launcher.id)
        launcher.keep()
    return running if options.background else outcome._replace(job=running.id)


def _would_create_protected(missing: Sequence[str]) -> str | None:
    """Only a file that exists can be made read-only."""
    for path in missing:
        if what := protected_names.controlled_by_name(path):
            return f"a job may not change {what}: write {path} in a command of its own"
    return None


def protected_paths(journal: Journal, root: str) -> tuple[str, ...]:
    """Nobody is there to hold what a job does later, so it cannot change these at all."""
    names, git = protected_names, common_folder(root)
    with suppress(OSError):  # git treats an empty one as a missing one
        os.mkdir(f"{git}/hooks")
    agents = (*names.AGENT_FILES, *names.AGENT_FOLDERS)
    by_name = ("casel.toml", f"{git}/config", f"{git}/hooks", *names.HOOK_FOLDERS, *agents)
    targets = Targets(root, journal.folder, ()).existing_files()
    return (*by_name, *names.DEV_CONTAINER_FILES, *targets)


def _record(journal: Journal, action_id: str, job_id: str) -> Outcome:
    """A job has an entry of its own, so that undoing its action leaves the job's files alone."""
    entry = journal.entry(action_id)
    assert entry
    journal.save(entry._replace(outcome=entry.outcome._replace(job=job_id)))
    running = entry.outcome._replace(
        id=job_id,
        status="running",
        reason=f"{action_id} started it",
        exit_code=None,
        changes=(),
        job=job_id,
    )
    action = entry.action._replace(id=job_id, turn="", trajectory=job_id)
    write(journal, Entry(entry.root, action, running, "job"))
    journal.learn("job", {(entry.root, job_id): str(journal.last_number())})
    return running
