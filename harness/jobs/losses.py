"""Journal what is destroyed while a job runs, so that `undo JOB` brings it back."""

import os
from collections.abc import Sequence

from casel.harness.effects import content
from casel.harness.jobs import own_files, registry
from casel.harness.journal import attribution, collect, space
from casel.harness.journal.changes import file_changes
from casel.harness.journal.paths import in_git, looks_built
from casel.harness.journal.snapshots import COMPANIONS
from casel.harness.journal.store import Edit, same
from casel.harness.journal.timeline import PRECIOUS, Entry, Journal
from casel.sandboxes.backends import open_host
from casel.sandboxes.files import look, open_elsewhere
from casel.sandboxes.folders import Folders
from casel.sandboxes.views.base import Change
from casel.sandboxes.views.in_place import InPlace, Observer


def in_place(journal: Journal, folders: Folders) -> InPlace:
    """The workspace, unconfined, with checkpoints that tell its jobs' entries what was lost."""
    return open_host(folders, observer(journal, folders.root))


def observer(journal: Journal, root: str) -> Observer:
    def observe(changes: Sequence[Change]) -> None:
        since = int(journal.fact("checkpoint", root) or 0)
        if (number := journal.last_number()) != since:
            journal.learn("checkpoint", {(root,): str(number)})
        jobs = registry.of_workspace(journal.folder, root)
        if entries := [entry for job in jobs if (entry := journal.entry(job.id))]:
            own_files.note_changes(journal, root, changes, since)
            with space.in_use(journal):
                _add_losses(journal, entries, changes, since)

    return observe


def _add_losses(
    journal: Journal, entries: list[Entry], changes: Sequence[Change], since: int
) -> None:
    """Nothing tells which job did it, or whether a person did. So each job can bring it back."""
    root = entries[0].root
    known = {edit.path for entry in entries if entry.state == "job" for edit in entry.edits}
    gone = {
        found.repository
        for c in changes
        if not c.new and (found := in_git(c.path)) and found.is_main_head
    }
    wanted = [change for change in changes if change.path in known or _destroys(change, gone)]
    edits = collect.edits_in_place(journal.store, root, wanted)
    edits = attribution.without_other_actions(journal, root, edits, since)
    for entry in entries if edits else ():
        with journal.database.transaction():  # the job may have ended since its entry was read
            journal.save(_with_losses(journal.entry(entry.action.id) or entry, edits))


def _with_losses(entry: Entry, edits: Sequence[Edit]) -> Entry:
    by_path = {edit.path: edit for edit in entry.edits if entry.state == "job"}
    for edit in edits:
        earlier = by_path.pop(edit.path, None)
        if earlier and earlier.new:
            edit = Edit(edit.path, earlier.old, edit.new)
        if edit.old and not same(edit.old, edit.new):
            by_path[edit.path] = edit
    merged = list(by_path.values())
    outcome = entry.outcome._replace(changes=file_changes(merged))
    return entry._replace(outcome=outcome, edits=merged, state="job", weight=PRECIOUS)


def _destroys(change: Change, deleted_repositories: set[str]) -> bool:
    """Editing a file is most likely a person's doing, and `undo` must not take that back."""
    if found := in_git(change.path):
        return found.repository in deleted_repositories
    if not change.old or looks_built(change.path) or change.path.endswith(COMPANIONS):
        return False
    if not change.new:
        return True
    old, new = look(change.old), look(change.new)
    if not (old and new and os.path.isfile(change.old) and old.st_size):
        return False
    if new.st_size >= old.st_size and open_elsewhere(change.new, for_writing=True):
        return False  # a log or a database
    return not (os.path.isfile(change.new) and content.is_edited_version(change.old, change.new))
