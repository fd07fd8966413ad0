"""A quick look at a checkout, to tell whether files changed and whether git had a hand in it."""

import os
import stat
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from casel.gates.merging.landing import is_in_mid_operation
from casel.sandboxes import git
from casel.sandboxes.files import Stamp, look, stamp_of
from casel.sandboxes.git.repository import Repository

# Editors' swap, lock and backup files. Taking one back would harm the editor's own recovery.
_SCRATCH = (".*.sw?", "*~", ".#*", "#*#", "4913", "*___jb_???___", "*.crswap", ".goutputstream-*")


class Scan(NamedTuple):
    files: Mapping[str, Stamp]  # tracked and untracked, as far as they exist
    unseen: frozenset[str]  # ignored paths, nested repositories and editors' files
    head: str
    git: tuple[object, ...]  # the branch, the stash and the index: what a git command would change
    busy: bool  # git is writing, or stopped in a merge or a rebase

    def hid(self, path: str) -> bool:
        """Whether the file may have been there without being listed."""
        return not self.unseen.isdisjoint([path, *map(str, PurePosixPath(path).parents)])

    def same_files(self, other: "Scan") -> bool:
        """Ignored files come and go at any time, and do not count."""
        return self._replace(unseen=other.unseen) == other


def scan(root: str) -> Scan:
    repository = Repository(root)
    staged = repository.index.entries()
    unseen = set(repository.index.matching_ignore_patterns())
    paths = [entry.path for entry in staged]
    for path in repository.index.untracked():
        if any(fnmatchcase(os.path.basename(path), pattern) for pattern in _SCRATCH):
            unseen.add(path)
        else:
            paths.append(path)
    files = {}
    for path in paths:
        if found := look(os.path.join(root, path)):
            if not stat.S_ISDIR(found.st_mode):
                files[path] = stamp_of(found)
            elif os.path.lexists(os.path.join(root, path, ".git")):
                unseen.add(path.rstrip("/"))
    refs = repository.refs
    is_writing = os.path.lexists(os.path.join(git.own_folder(root), "index.lock"))
    busy = is_writing or is_in_mid_operation(root)
    state = (refs.target(), refs.id("refs/stash"), *staged)
    return Scan(files, frozenset(unseen), refs.commit("HEAD"), state, busy)
