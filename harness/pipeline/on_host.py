"""Run a command on the host, with no trial, because a person or a rule allowed that."""

from casel.harness.actions import Outcome
from casel.harness.effects.measure import Effects
from casel.harness.jobs import registry
from casel.harness.journal import space
from casel.harness.journal.timeline import PRECIOUS, Entry, Journal, State
from casel.harness.pipeline import Attempt, Options, trials
from casel.harness.pipeline.conclude import with_attempt, write
from casel.sandboxes.base import SandboxPolicy
from casel.sandboxes.runners.plain import Plain

OTHER_PIDS = (
    "it would run on the host, where the process ids of the workspace's jobs belong to other "
    "processes: run `kill` by itself in the sandbox, or stop the jobs first"
)


def has_other_pids(journal: Journal, root: str) -> bool:
    """Whether a confined job is running, so that commands see other process ids than the host."""
    running = (job for job in registry.of_workspace(journal.folder, root) if job.is_running)
    entries = (journal.entry(job.id) for job in running if not job.has_host_pids)
    return any(not entry or entry.outcome.confined for entry in entries)


def run(
    journal: Journal, entry: Entry, options: Options, starts_job: bool, approval: str = ""
) -> Outcome:
    """Run an approved or allowed command. The `approval` is used up before it starts.

    Its changes stay even if it fails: a state file may be the only record of what it did outside.
    """
    root = entry.root
    command = trials.command_for(root, entry.action, options, SandboxPolicy(env=("*",)))
    with space.in_use(journal), trials.running_lock(journal, entry.action.id):
        with journal.database.transaction(durable=True):
            if approval:
                journal.settle(approval, "approved")
            journal.save(trials.cut_off(entry, is_confined=False))

        def record(attempt: Attempt) -> Outcome:
            effects = Effects(journal, root, attempt.edits, in_place=True)
            weight = PRECIOUS if any(edit.old for edit in effects.work) else effects.weight
            state: State = "applied" if attempt.edits else "dropped"
            return write(journal, with_attempt(entry, attempt)._replace(state=state, weight=weight))

        if starts_job or options.background:
            from casel.harness.pipeline import jobs

            return jobs.start(journal, entry, Plain(), command, options, record)
        view = trials.in_place(journal, root, Plain())
        return record(trials.attempt(journal, entry, view, command))
