"""Find the part of a branch that the target took in as other commits, by a squash or a rebase."""

from typing import NamedTuple

from casel.sandboxes.git.repository import Repository

_MOST_TRIES = 200


class Part(NamedTuple):
    commit: str  # of the branch
    holder: str  # the target's first commit that had all of it


def part_in(repository: Repository, target: str, branch: str, fork: str) -> Part | None:
    """The largest one. It counts even if the target has edited the same lines since."""
    objects = repository.objects
    if fork == target:
        return None
    theirs = repository.history.paths_by_commit(target, since=fork)
    touched = set[str]().union(*theirs.values())
    ours = repository.history.paths_by_commit(branch, since=fork)
    tries = 0
    for commit in reversed(ours):
        if touched.isdisjoint(ours[commit]) and commit != branch:
            continue
        own_fork = repository.history.merge_base(target, commit)
        paths = {change.path for change in objects.differences(own_fork or fork, commit)}
        if not paths or not paths <= touched:
            continue
        missing = set(paths)
        for holder, changed in theirs.items():
            missing -= changed
            if missing or paths.isdisjoint(changed):
                continue
            if (tries := tries + 1) > _MOST_TRIES:
                return None  # git's own merge then decides
            merged = objects.merge(holder, commit)
            if merged.is_clean and merged.tree == objects.tree_of(holder):
                return Part(commit, holder)
    return None
