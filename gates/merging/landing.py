"""Move a branch by compare-and-swap, and bring the checkouts that are on it along."""

import os
from collections.abc import Iterator
from pathlib import Path

from casel.gates.lock import repository_lock
from casel.gates.merging import checkout_update
from casel.gates.verdicts.plain_text import listing
from casel.sandboxes import git
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import parents
from casel.sandboxes.git.objects import SUBMODULE
from casel.sandboxes.git.repository import Repository

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
# A rebase or a bisection detaches HEAD, and names the branch that it will return to here.
_RETURNS_TO = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")


def tip(root: str, branch: str) -> str:
    """The commit of a local branch, or nothing."""
    return Repository(root).refs.id(f"refs/heads/{branch}")


def is_in_mid_operation(checkout: str) -> bool:
    return any(Path(git.own_folder(checkout), name).exists() for name in _UNFINISHED)


def land(root: str, branch: str, old: str, new: str, *, dry_run: bool = False) -> bool:
    """Move `branch` from `old` to `new`. False if it is no longer at `old`.

    Raises FailedError, with nothing changed, where that would touch uncommitted work.
    """
    # One landing at a time. git keeps the lock too, so none starts beside a killed one's git.
    with repository_lock(root) as lock:
        repository = Repository(root).holding(lock)
        folders = _checkouts(repository, branch)
        checkouts = [Repository(folder).holding(lock) for folder in folders]
        for checkout in checkouts:
            checkout_update.recover(checkout)
        if tip(root, branch) != old:
            return False
        for checkout in checkouts:
            _require_room(checkout, old, new)
        if dry_run:
            for checkout in checkouts:
                checkout_update.update(checkout, old, new, dry_run=True)
            return True
        updated = []
        try:
            # Files first, as git does it: a crash then leaves the merge staged, not its reversal.
            for checkout in checkouts:
                checkout_update.update(checkout, old, new)
                updated.append(checkout)
            repository.refs.update(f"refs/heads/{branch}", new, old=old, reason="casel merge")
        except BaseException as error:
            if (now := tip(root, branch)) != new:
                for checkout in updated:
                    checkout_update.update(checkout, new, old)
            if not isinstance(error, git.GitError):
                raise
            if now == old:
                raise FailedError(f"{branch} cannot be moved: {error.first_line}") from None
            return now == new
        return True


def _checkouts(repository: Repository, branch: str) -> Iterator[str]:
    for folder, checked_out, is_detached, _ in repository.worktrees.all():
        if checked_out == f"refs/heads/{branch}":
            if not os.path.lexists(os.path.join(folder, ".git")):
                raise FailedError(
                    f"{branch} is checked out in {folder}, which is missing: "
                    "bring it back, or run `git worktree prune`"
                )
            yield folder
        elif is_detached:
            for file in (Path(git.own_folder(folder), name) for name in _RETURNS_TO):
                name = os.fsdecode(file.read_bytes()).strip() if file.is_file() else ""
                if name.removeprefix("refs/heads/") == branch:
                    raise FailedError(f"{branch} is being rebased or bisected in {folder}")


def _require_room(repository: Repository, old: str, new: str) -> None:
    """git protects edits to tracked files, but not ignored files, nor all that are newly staged."""
    checkout = repository.folder
    if is_in_mid_operation(checkout):
        raise FailedError(f"git is in the middle of a merge or the like in {checkout}: finish it")
    in_the_way: set[str] = set()
    differences, indexed = repository.objects.differences(old, new), repository.index.paths()
    for path, before, after in differences:
        last = after or before
        leaves_folder = last is not None and last.mode == SUBMODULE
        in_the_way.update(_occupants(Path(checkout), path, leaves_folder))
    if at_stake := sorted(in_the_way - indexed):
        raise FailedError(
            f"the merge would overwrite files in {checkout} that git does not track: "
            f"{listing(at_stake)}. Move them away and try again"
        )
    added = {change.path for change in differences if not change.old}
    if at_stake := _clashing(indexed - {change.path for change in differences}, added):
        raise FailedError(
            f"the merge would remove files that are staged in {checkout}: "
            f"{listing(at_stake)}. Stash them and try again"
        )


def _clashing(paths: set[str], others: set[str]) -> list[str]:
    """The paths that need a folder where the others have a file, or the reverse."""
    folders = {folder for other in others for folder in parents(other)}
    return sorted(p for p in paths if p in folders or not others.isdisjoint(parents(p)))


def _occupants(checkout: Path, path: str, leaves_folder: bool) -> Iterator[str]:
    """The files that must make way for `path`: above it, at it, or under it."""
    for part in reversed([path, *parents(path)]):
        if (checkout / part).is_symlink() or not (checkout / part).is_dir():
            if os.path.lexists(checkout / part):
                yield part
            return
    if not leaves_folder:
        for entry in (checkout / path).rglob("*"):
            if entry.is_symlink() or not entry.is_dir():
                yield str(entry.relative_to(checkout))
