"""List the jobs of this workspace: those that are running, and the last that ended.

Example:
  casel jobs
"""

import argparse

from casel.cli.output import add_json_flag, emit, say, show
from casel.harness.jobs.records import Summary, summaries
from casel.harness.text import one_line
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import DONE


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    workspace = Workspace.open()
    jobs = summaries(workspace.journal, workspace.root)
    for job in jobs:
        if args.json:
            emit(job._asdict())
        else:
            ports = ",".join(map(str, job.ports)) or "-"
            show(f"{job.id}  {_state(job):<10}{ports:<12} {one_line(job.command, 120)}")
    if not jobs and not args.json:
        say("no job has run here; `casel exec --background` starts one")
    return DONE


def _state(job: Summary) -> str:
    if job.running:
        return "running"
    return "killed" if job.exit_code is None else f"exit {job.exit_code}"
