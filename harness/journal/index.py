"""Git's index, which even `git status` rewrites, and which must be compared by its entries."""

import os
from collections.abc import Sequence

from casel.harness.journal.paths import in_git
from casel.harness.journal.store import Edit
from casel.sandboxes.git.folders import own_folder
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository


def same_entries(root: str, path: str, one: str, other: str) -> bool:
    """Whether the files `one` and `other`, versions of the index at `path`, stage the same."""
    git_folder = os.path.dirname(os.path.join(root, path))
    repository = Repository(root, hot_path=True).with_files(root, git_folder)
    try:
        first, second = (repository.with_index(file).index.listing() for file in (one, other))
        return first == second
    except GitError:
        return False


def refresh(root: str, edits: Sequence[Edit]) -> None:
    """An applied index knows the trial's inodes; git's plumbing would report false edits."""
    for edit in edits:
        if edit.new and (found := in_git(edit.path)) and found.name == "index":
            own = os.path.normpath(os.path.join(root, found.repository, found.worktree))
            if own == own_folder(root) and os.lstat(own).st_uid == os.getuid():
                Repository(root, hot_path=True).index.refresh()
