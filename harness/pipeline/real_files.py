"""When a command must work on the real files, since a trial would give a wrong result."""

import os
from collections.abc import Sequence

from casel.harness.actions import Assessment
from casel.harness.journal import snapshots
from casel.harness.journal.store import Edit
from casel.harness.pipeline import Attempt, trials
from casel.sandboxes.base import Command
from casel.sandboxes.files import is_locked, open_elsewhere
from casel.sandboxes.system import system

_OTHER_DATABASES = (".db", ".duckdb", ".mdb", ".ldb", ".aof")  # than SQLite's


def are_needed(root: str, assessment: Assessment, has_jobs: bool) -> bool:
    """Going by the command's text."""
    if assessment.removes:
        return False
    if any(_is_open_database(root, path) for path in assessment.paths):
        return True
    # A trial's files have locks of their own, so `flock` would not wait for the holder.
    if any(is_locked(os.path.join(root, path)) for path in assessment.paths):
        return True
    # In a trial, a reader cannot be taken for the author of what others change meanwhile.
    return has_jobs and (assessment.reversibility != "read-only" or assessment.polls)


def were_needed(root: str, command: Command, attempt: Attempt) -> bool:
    """Going by its trial, which cannot be applied. The command can safely run again."""
    result = attempt.result
    if attempt.in_place or result.reached_out or not result.confined:
        return False
    if attempt.names_the_copy and not command.policy.allows_external_effects:
        return True
    can_be_rerun = trials.can_be_rerun(command, result) and not result.exit_code
    if can_be_rerun and _renames_a_folder_in_use(root, attempt.edits):
        return True
    # A copy of an open database cannot be applied, and reading one is enough to make it.
    edits = [*attempt.edits, *attempt.temporary.edits]
    changed = [edit.path for edit in edits if edit.old]
    changed += [*attempt.conflicts, *attempt.temporary.conflicts]
    deleted = {edit.path for edit in edits if not edit.new}
    databases = {snapshots.database_of(path) for path in changed}
    return any(_is_open_database(root, path) for path in databases - deleted)


def _renames_a_folder_in_use(root: str, edits: Sequence[Edit]) -> bool:
    """Applying that makes a new folder, and would leave the process in a deleted one."""
    gone = {path for path, old, new in edits if old and old.is_folder and not new}
    if not gone or not any(new and new.is_folder and not old for _, old, new in edits):
        return False
    return any(os.path.relpath(folder, root) in gone for folder in system.working_folders())


def _is_open_database(root: str, path: str) -> bool:
    file = os.path.join(root, snapshots.database_of(path))
    if not open_elsewhere(file, for_writing=True):
        return False
    return file.endswith(_OTHER_DATABASES) or snapshots.is_database(file)
