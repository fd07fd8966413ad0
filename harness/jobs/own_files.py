"""Files that a job writes without keeping them open, such as a log that it reopens for each line.

Linux does not say who wrote to a file. Taking a job's file for a command's would hold that command
for nothing, and lose the job's writes when it is taken back.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from casel.harness.actions import Action
from casel.harness.effects.authorship import JOB_OUTPUT
from casel.harness.effects.mentions import SCRIPTS, names_in
from casel.harness.jobs import registry
from casel.harness.journal import attribution, snapshots
from casel.harness.journal.paths import in_git, parent_of
from casel.harness.journal.timeline import Journal
from casel.sandboxes.files import starts_with
from casel.sandboxes.git.repository import Repository
from casel.sandboxes.views.base import Change, Trial

_CHANGED = "changed-beside-job"
_OF_A_JOB = "written-by-job"
_MOST_CHANGES = 200  # more between two checkpoints are an install or a checkout


def note_changes(journal: Journal, root: str, changes: Sequence[Change], since: int) -> None:
    """Remember which files changed between commands, through no action after event `since`."""
    paths = {change.path for change in changes if change.new and not in_git(change.path)}
    if 0 < len(paths) <= _MOST_CHANGES:
        paths -= {path for path, _, _ in attribution.results_of_actions(journal, root, since)}
        journal.learn(_CHANGED, {(root, path): str(journal.last_number()) for path in paths})


def is_of_a_job(journal: Journal, root: str, path: str) -> bool:
    """Whether a job's command made the file, or a job was seen to write to it."""
    return any(journal.fact(kind, root, path) is not None for kind in (JOB_OUTPUT, _OF_A_JOB))


def without_those_of_jobs(
    journal: Journal, root: str, action: Action, trial: Trial
) -> Sequence[Change]:
    """The next checkpoint finds those that are left out, and saves what they destroyed."""
    changes, kept_open = trial.changes, trial.open_files.being_written
    ids = (job.id for job in registry.of_workspace(journal.folder, root))
    jobs = [entry.action for id in ids if (entry := journal.entry(id))] if changes else []
    if not jobs:
        return changes
    started = min(int(journal.fact("job", root, job.id) or 0) for job in jobs)
    changed_before, known = (_since(journal, kind, root, started) for kind in (_CHANGED, _OF_A_JOB))
    of_jobs = {name for job in jobs for name in names_in(root, job.command, job.cwd)}
    of_command = names_in(root, action.command, action.cwd)
    patterns = [name for name in of_command if "*" in name and any(map(str.isalnum, name))]
    new_paths = {change.path for change in changes if not change.old}
    theirs, theirs_if_untracked = set(), set()
    for change in changes:
        path, name = change.path, os.path.basename(change.path)
        is_named = name in of_jobs and not name.endswith(SCRIPTS)
        is_log, has_changed = name.endswith(".log"), path in changed_before
        if not (is_named or is_log or has_changed) or in_git(path) or parent_of(path) in new_paths:
            continue
        if name in of_command or any(fnmatchcase(name, pattern) for pattern in patterns):
            continue
        if snapshots.is_database(f"{root}/{snapshots.database_of(path)}"):
            # One that is kept open has rules of its own.
            if has_changed and path not in kept_open and _only_gained_rows(journal, change):
                theirs_if_untracked.add(path)
            continue
        kind = _kind_of(change)
        is_state_file = kind == "rewritten" and is_named and has_changed
        if kind == "appended" and has_changed and (is_named or is_log):
            theirs.add(path)
        elif kind == "appended" or (kind == "created" and is_named) or is_state_file:
            theirs_if_untracked.add(path)
    if theirs_if_untracked:
        tracked = Repository(root, hot_path=True).index.paths() - known  # `git add -A` is no sign
        theirs |= theirs_if_untracked - tracked
        journal.learn(_OF_A_JOB, {(root, path): str(journal.last_number()) for path in theirs})
    return [change for change in changes if snapshots.database_of(change.path) not in theirs]


def _since(journal: Journal, kind: str, root: str, event: int) -> set[str]:
    return {key[1] for key, number in journal.facts(kind, root).items() if int(number) >= event}


def _only_gained_rows(journal: Journal, change: Change) -> bool:
    if not (change.old and change.new):
        return False
    return snapshots.only_gained_rows(journal.store, change.old, change.new)


def _kind_of(change: Change) -> str | None:
    """None for what stays the command's in any case: a loss, or no plain file."""
    old, new = change.old, change.new
    if not new or any(os.path.islink(one) or not os.path.isfile(one) for one in (old or new, new)):
        return None
    if not old:
        return "created"
    with suppress(OSError):
        before, after = os.path.getsize(old), os.path.getsize(new)
        if after > before and starts_with(new, old):
            return "appended"
        if 2 * after >= before:
            return "rewritten"
    return None
