"""Find the part of a branch that the target took in as other commits, by a squash or a rebase."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from casel.sandboxes.git.repository import Repository

_MOST_TRIES = 200


class Part(NamedTuple):
    commit: str  # of the branch
    holder: str  # the target's first commit that had all of it


def part_in(repository: Repository, target: str, branch: str, fork: str) -> Part | None:
    """The largest one. It counts even if the target has edited it since, unless by a revert."""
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
        revert = ""
        for holder in _once_all_changed(paths, theirs):
            if revert and not repository.history.is_ancestor(revert, holder):
                continue
            if (tries := tries + 1) > _MOST_TRIES:
                return None  # git's own merge then decides
            merged = objects.merge(holder, commit)
            is_held = merged.is_clean and merged.tree == objects.tree_of(holder)
            if is_held and not (revert := _revert_of(repository, holder, theirs)):
                return Part(commit, holder)
    return None


def _once_all_changed(paths: set[str], commits: Mapping[str, set[str]]) -> Iterator[str]:
    """The commits that change any of the paths, from the one by which all have been changed."""
    missing = set(paths)
    for commit, changed in commits.items():
        missing -= changed
        if not missing and not paths.isdisjoint(changed):
            yield commit


def _revert_of(repository: Repository, commit: str, commits: Mapping[str, set[str]]) -> str:
    """The first later commit in which all of its change is undone, or nothing."""
    objects = repository.objects
    later = dict(list(commits.items())[list(commits).index(commit) + 1 :])
    for other in islice(_once_all_changed(commits[commit], later), _MOST_TRIES):
        reverted = objects.merge_trees(commit, other, f"{commit}~")
        if reverted.is_clean and reverted.tree == objects.tree_of(other):
            return other
    return ""
