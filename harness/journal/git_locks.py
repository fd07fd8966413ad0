"""Git's own lock files, so that git and casel never write an index or a ref at the same time."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from casel.harness.journal.conflicts import InUseError
from casel.harness.journal.paths import in_git, on_disk, parent_of
from casel.harness.journal.store import Edit
from casel.sandboxes.names import folded

_LOCKED = ("index", "HEAD", "config", "packed-refs", "shallow", "reftable/tables.list")
_SECONDS_TO_WAIT = 2.0  # an editor's `git status` is over by then, a commit message is not


def needed(root: str, edits: Sequence[Edit]) -> list[str]:
    """The lock files that git would take for these edits, as absolute paths."""
    of_git = {edit.path: (edit, found) for edit in edits if (found := in_git(edit.path))}
    locks = set()
    for path, (edit, found) in of_git.items():
        is_file = any(version and version.is_file for version in (edit.old, edit.new))
        is_ref = found.name.startswith("refs/") and not path.endswith(".lock")
        if is_file and (is_ref or found.name in _LOCKED):
            locks.add(f"{path}.lock")
            if is_ref and not edit.new:  # or `git pack-refs` could bring it back
                locks.add(f"{found.repository}/packed-refs.lock")
    # None where the edits themselves make or remove the lock, or its folder.
    # One will do for two spellings of a ref, which on some disks have the same lock.
    return [
        on_disk(root, lock)
        for lock in {folded(lock): lock for lock in sorted(locks - of_git.keys())}.values()
        if parent_of(lock) not in of_git and os.path.isdir(on_disk(root, parent_of(lock)))
    ]


def take(locks: Sequence[str], owner: str) -> None:
    """Each is a link that names its owner, so that one left by a crash can be told from git's."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    for lock in locks:
        while True:
            try:
                os.symlink(owner, lock)
                break
            except FileExistsError:
                if time.monotonic() > deadline:
                    what = "is held by a git command, or was left by one that crashed"
                    raise InUseError([os.path.normpath(lock)], what) from None
                time.sleep(0.01)


def release(locks: Sequence[str], owner: str) -> None:
    for lock in locks:
        with suppress(OSError):
            if os.readlink(lock) == owner:
                os.unlink(lock)
