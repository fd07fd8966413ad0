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

# Editors' swap, lock and backup files. Taking one back would harm the editor's own recovery.
_SCRATCH = (".*.sw?", "*~", ".#*", "#*#", "4913", "*___jb_???___", "*.crswap", ".goutputstream-*")


class Scan(NamedTuple):
    files: Mapping[str, Stamp]  # tracked and untracked, as far as they exist
    unseen: frozenset[str]  # ignored paths, nested repositories and editors' files
    head: str
    git: tuple[str, ...]  # the branch, the stash and the index: what a git command would change
    busy: bool  # git is writing, or stopped in a merge or a rebase

    def hid(self, path: str) -> bool:
        """Whether the file may have been there without being listed."""
        return not self.unseen.isdisjoint([path, *map(str, PurePosixPath(path).parents)])

    def same_files(self, other: "Scan") -> bool:
        """Ignored files come and go at any time, and do not count."""
        return self._replace(unseen=other.unseen) == other


def scan(root: str) -> Scan:
    staged = git.records(root, "ls-files", "-z", "--stage")
    others = ("ls-files", "-z", "--others", "--exclude-standard")
    unseen = {path.rstrip("/") for path in _ignored(root)}
    paths = [entry.partition("\t")[2] for entry in staged]
    for path in git.records(root, *others):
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
    head, stash = (_answer(root, "rev-parse", "-q", "--verify", r) for r in ("HEAD", "refs/stash"))
    branch = _answer(root, "symbolic-ref", "-q", "HEAD")
    busy = os.path.exists(os.path.join(git.own_folder(root), "index.lock"))
    state = (branch, stash, *staged)
    return Scan(files, frozenset(unseen), head, state, busy or is_in_mid_operation(root))


def _ignored(root: str) -> list[str]:
    """A folder is named only if a pattern matches it, not because all that it holds is ignored."""
    options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules", "--ignored=matching")
    entries = git.records(root, "status", *options, "--untracked-files=normal")
    return [entry[3:] for entry in entries if entry.startswith("!! ")]


def _answer(root: str, *arguments: str) -> str:
    return os.fsdecode(git.call(root, *arguments).stdout).strip()
