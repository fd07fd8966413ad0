"""Give a fresh checkout the files of its submodules, from the user's own copies of them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from casel.sandboxes.files import is_within, remove_tree
from casel.sandboxes.git.objects import SUBMODULE
from casel.sandboxes.git.repository import Repository


class Submodule(NamedTuple):
    path: str
    commit: str
    source: Repository | None  # None where the user's checkout lacks that commit


def of(project: str, tree: str, prefix: str = "") -> Iterator[Submodule]:
    """Each comes before those that are nested in it."""
    objects = Repository(os.path.join(project, prefix)).objects
    if not objects.ids([f"{tree}:.gitmodules"]):
        return
    for name, entry in objects.tree_entries(tree).items():
        if entry.mode != SUBMODULE:
            continue
        path = prefix + name
        source = Repository(os.path.join(project, path))
        if os.path.lexists(f"{source.folder}/.git") and source.objects.exists(entry.id):
            yield Submodule(path, entry.id, source)
            yield from of(project, entry.id, f"{path}/")
        else:
            yield Submodule(path, entry.id, None)


def check_out(project: str, tree: str, target: str) -> None:
    """Only files: nothing is fetched, and nothing leads back to the user's repositories."""
    for path, commit, source in of(project, tree):
        folder = Path(target, path)
        if source and is_within(os.path.realpath(folder.parent), os.path.realpath(target)):
            remove_tree(str(folder))
            folder.mkdir(parents=True)
            with source.with_files(folder).with_scratch_index(commit) as scratch:
                scratch.index.check_out(commit)


def files(project: str, tree: str) -> set[str]:
    """The paths that the submodules track. A run's commits cannot hold a change to one."""
    return {
        f"{path}/{name}"
        for path, commit, source in of(project, tree)
        if source
        for name in source.objects.tree_entries(commit)
    }


def edited(project: str, tree: str, target: str) -> list[str]:
    """Those of their files that are no longer in `target` as they were checked out."""
    found = []
    for path, commit, source in of(project, tree):
        if source and os.path.isdir(folder := os.path.join(target, path)):
            with source.with_files(folder).with_scratch_index(commit) as scratch:
                found += [f"{path}/{name}" for name in scratch.index.modified()]
    return found
