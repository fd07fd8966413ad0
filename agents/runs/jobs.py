"""A run's jobs, such as a server that its agent tries out. They end when the run stops."""

from casel.agents.runs.run import Run
from casel.harness.jobs import registry


def running(run: Run) -> dict[str, str]:
    """The role that started each, by id. In place, the workspace may have a person's jobs too."""
    jobs = registry.of_workspace(run.ws.state, run.ws.root)
    actions = (entry.action for job in jobs if (entry := run.ws.journal.entry(job.id)))
    return {action.id: action.role for action in actions if action.run == run.state.id}


def stop_all(run: Run) -> None:
    for id in running(run):
        run.ws.stop(id)
