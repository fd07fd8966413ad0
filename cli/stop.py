"""End a job, or all jobs, resident processes and containers. Commands that are running go on.

A job gets SIGTERM, and three seconds later SIGKILL.

Examples:
  casel stop 3fa9c1d2
  casel stop --all
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor

from casel.cli.output import say
from casel.harness.home import state_home, workspaces_folder
from casel.harness.jobs import registry
from casel.harness.journal.ids import full_id
from casel.harness.workspace import Workspace
from casel.sandboxes import daemon
from casel.sandboxes.errors import DONE
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.container import leftovers


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("id", metavar="ID", nargs="?", help="from `casel jobs`")
    which.add_argument("--all", action="store_true", help="those of every workspace in CASEL_HOME")


def run(args: argparse.Namespace) -> int:
    if args.all:
        _stop_all()
        return DONE
    workspace = Workspace.open()
    id = full_id(args.id, workspace.journal)
    say(f"stopped {id}" if workspace.stop(id) else f"{id} had ended already")
    return DONE


def _stop_all() -> None:
    projects = workspaces_folder()
    names = os.listdir(projects) if os.path.isdir(projects) else []
    jobs = [job for name in names for job in registry.of_project(f"{projects}/{name}")]
    with ThreadPoolExecutor(len(jobs) or 1) as pool:
        for job, has_ended in zip(jobs, pool.map(registry.Job.stop, jobs), strict=True):
            if not has_ended:
                say(f"the job {job.id} does not answer; it ends as soon as it runs again")
    for folder in daemon.stop_all(state_home()):
        say(f"the process of {folder} does not answer; it ends as soon as it runs again")
    for name in names:
        leftovers.remove_all(Folders("", f"{projects}/{name}", state_home()).sandbox)
