"""Git's index, which git rewrites at a glance and which must be compared by its entries."""

import os
from collections.abc import Sequence

from casel.harness.journal.paths import in_git
from casel.harness.journal.store import Edit
from casel.sandboxes import git


def same_entries(root: str, path: str, one: str, other: str) -> bool:
    """Whether the files `one` and `other`, versions of the index at `path`, stage the same."""
    repository = os.path.dirname(os.path.join(root, path))
    listed = [
        git.call(root, "ls-files", "-svz", env={"GIT_DIR": repository, "GIT_INDEX_FILE": file})
        for file in (one, other)
    ]
    return not any(done.returncode for done in listed) and listed[0].stdout == listed[1].stdout


def refresh(root: str, edits: Sequence[Edit]) -> None:
    """An applied index knows the trial's inodes; git's plumbing would report false edits."""
    for edit in edits:
        if edit.new and (found := in_git(edit.path)) and found.name == "index":
            own = os.path.normpath(os.path.join(root, found.repository, found.worktree))
            if own == git.own_folder(root) and os.lstat(own).st_uid == os.getuid():
                git.call(root, "update-index", "-q", "--refresh")
