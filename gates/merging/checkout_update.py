"""Bring a checkout's files and index from one commit to another, or leave them as they were.

git writes the files one by one, so a kill leaves some old and some new. A record of the update
lets the next merge put them back, and casel holds the index's lock in a form that it recognises.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from casel.sandboxes import git
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import PAGE, is_within, look, write_file
from casel.sandboxes.git.objects import SUBMODULE, Difference, TreeEntry
from casel.sandboxes.git.repository import Repository

_RECORD, _DRAFT_INDEX = "casel-merge.json", "casel-merge.index"


def update(checkout: Repository, old: str, new: str, *, dry_run: bool = False) -> None:
    own = Path(git.own_folder(checkout.folder))
    changed = {change.path for change in checkout.objects.differences(old, new)}
    if changed.isdisjoint(change.path for change in checkout.index.staged(new)):
        return  # as after a kill that came before the branch moved
    try:
        _lock_index(own)
        draft = checkout.with_index_copied_to(str(own / _DRAFT_INDEX))
        # Once this has passed, none of the files to be written holds anyone's work.
        draft.index.switch(old, new, dry_run=True)
        if dry_run:
            return
        write_file(str(own / _RECORD), json.dumps({"old": old, "new": new}).encode())
        draft.index.switch(old, new)
        os.replace(own / _DRAFT_INDEX, own / "index")
        (own / _RECORD).unlink()
    except git.GitError as error:
        raise FailedError(
            f"the checkout in {checkout.folder} cannot take the merge ({error.first_line}): "
            "commit or stash the work there and try again"
        ) from None
    finally:
        recover(checkout)  # which also releases the lock


def recover(checkout: Repository) -> None:
    """Take back an update that did not finish. A file that was edited since then stays."""
    own = Path(git.own_folder(checkout.folder))
    if (own / _RECORD).exists():
        record = json.loads((own / _RECORD).read_bytes())
        if checkout.refs.commit("HEAD") in (record["old"], record["new"]):
            _restore(checkout, checkout.objects.differences(record["old"], record["new"]))
        (own / _RECORD).unlink()
    for leftover in (_DRAFT_INDEX, f"{_DRAFT_INDEX}.lock"):
        (own / leftover).unlink(missing_ok=True)
    if (lock := own / "index.lock").is_symlink() and os.readlink(lock) == _RECORD:
        lock.unlink()


def _lock_index(own: Path) -> None:
    """git takes any file of this name for a lock. A link gets its content in the same step."""
    try:
        os.symlink(_RECORD, own / "index.lock")
    except FileExistsError:
        raise FailedError(
            f"{own / 'index.lock'} exists: wait for the git command that is running there, "
            "or remove the file if none is"
        ) from None


def _restore(checkout: Repository, differences: Sequence[Difference]) -> None:
    """Make the files that the update wrote or removed what the index says again."""
    root = checkout.folder
    indexed = {entry.path: entry for entry in checkout.index.entries()}
    staged = {path: TreeEntry(entry.mode, entry.id) for path, entry in indexed.items()}
    unfinished = [
        change
        for change in differences
        if SUBMODULE not in (side.mode for side in (change.old, change.new) if side)
        if staged.get(change.path) != change.new
    ]
    with checkout.with_scratch_index(checkout.objects.empty_tree()) as scratch:
        scratch.index.set_entries({path: new for path, _, new in unfinished if new})
        not_new = set(scratch.index.modified())
    for change in unfinished:
        is_written = change.new and change.path not in not_new
        if is_written or _is_cut_off(checkout, change):
            os.unlink(f"{root}/{change.path}")
    for change in unfinished:
        if not change.old:
            with suppress(OSError):  # it stops at a folder that holds anything
                os.removedirs(os.path.dirname(f"{root}/{change.path}"))
    missing = [
        path
        for path, _, _ in unfinished
        if path in indexed and indexed[path].flag.upper() != "S" and not look(f"{root}/{path}")
    ]
    checkout.index.export(missing, root)


def _is_cut_off(checkout: Repository, change: Difference) -> bool:
    """Whether git was stopped in the middle of writing either version of this file."""
    file = Path(checkout.folder, change.path)
    # A write that is cut off ends at a multiple of the page size.
    if file.is_symlink() or not file.is_file() or file.stat().st_size % PAGE:
        return False
    if not is_within(os.path.realpath(file), os.path.realpath(checkout.folder)):
        return False
    start = file.read_bytes()
    versions = (checkout.objects.blob(side.id) for side in (change.old, change.new) if side)
    return any(version.startswith(start) for version in versions)
