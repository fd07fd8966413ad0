"""Move a branch by compare-and-swap, and bring the checkouts that are on it along."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from casel.gates.verdicts.plain_text import listing
from casel.sandboxes import git
from casel.sandboxes.errors import FailedError

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
# A rebase or a bisection detaches HEAD, and names the branch that it will return to here.
_RETURNS_TO = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
_SUBMODULE = "160000"


def tip(root: str, branch: str) -> str:
    """The commit of a local branch, or nothing."""
    done = git.call(root, "show-ref", "--verify", "--hash", f"refs/heads/{branch}")
    return done.stdout.decode().strip()


def is_in_mid_operation(checkout: str) -> bool:
    return any(Path(git.own_folder(checkout), name).exists() for name in _UNFINISHED)


def land(root: str, branch: str, old: str, new: str) -> bool:
    """Move `branch` from `old` to `new`. False if it is no longer at `old`.

    Raises FailedError, with nothing changed, where that would touch uncommitted work.
    """
    if tip(root, branch) != old:
        return False
    checkouts = list(_checkouts(root, branch))
    for checkout in checkouts:
        _require_room(checkout, old, new)
    updated, moved = [], False
    try:
        # Files first, as git does it: a crash then leaves the merge staged, not its reversal.
        for checkout in checkouts:
            _update_files(checkout, old, new)
            updated.append(checkout)
        done = git.call(root, "update-ref", "-m", "casel merge", f"refs/heads/{branch}", new, old)
        moved = not done.returncode
        if not moved and tip(root, branch) == old:
            raise FailedError(f"{branch} cannot be moved: {_cause(done.stderr)}")
    finally:
        if not moved:
            for checkout in updated:
                _update_files(checkout, new, old)
    return moved


def _checkouts(root: str, branch: str) -> Iterator[str]:
    folder = ""
    for field in git.records(root, "worktree", "list", "--porcelain", "-z"):
        if field.startswith("worktree "):
            folder = field.removeprefix("worktree ")
        elif field == f"branch refs/heads/{branch}":
            if not os.path.lexists(os.path.join(folder, ".git")):
                raise FailedError(
                    f"{branch} is checked out in {folder}, which is missing: "
                    "bring it back, or run `git worktree prune`"
                )
            yield folder
        elif field == "detached":
            for file in (Path(git.own_folder(folder), name) for name in _RETURNS_TO):
                name = os.fsdecode(file.read_bytes()).strip() if file.is_file() else ""
                if name.removeprefix("refs/heads/") == branch:
                    raise FailedError(f"{branch} is being rebased or bisected in {folder}")


def _require_room(checkout: str, old: str, new: str) -> None:
    """git protects edits to tracked files, but overwrites ignored files without a word."""
    if is_in_mid_operation(checkout):
        raise FailedError(f"git is in the middle of a merge or the like in {checkout}: finish it")
    tracked = set(git.records(checkout, "ls-files", "-z"))
    fields = git.records(checkout, "diff-tree", "-r", "-z", "--no-renames", old, new)
    in_the_way: set[str] = set()
    for modes, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode = modes.lstrip(":").split()[:2]
        leaves_folder = new_mode == _SUBMODULE or (old_mode == _SUBMODULE and not int(new_mode))
        in_the_way.update(_occupants(Path(checkout), path, leaves_folder))
    if at_stake := sorted(in_the_way - tracked):
        raise FailedError(
            f"the merge would overwrite files in {checkout} that git does not track: "
            f"{listing(at_stake)}. Move them away and try again"
        )


def _occupants(checkout: Path, path: str, leaves_folder: bool) -> Iterator[str]:
    """The files that must make way for `path`: above it, at it, or under it."""
    for part in map(str, [*reversed(PurePosixPath(path).parents[:-1]), path]):
        if (checkout / part).is_symlink() or not (checkout / part).is_dir():
            if os.path.lexists(checkout / part):
                yield part
            return
    if not leaves_folder:
        for entry in (checkout / path).rglob("*"):
            if entry.is_symlink() or not entry.is_dir():
                yield str(entry.relative_to(checkout))


def _update_files(checkout: str, old: str, new: str) -> None:
    git.call(checkout, "update-index", "-q", "--refresh")
    done = git.call(checkout, "read-tree", "--no-recurse-submodules", "-m", "-u", old, new)
    if done.returncode:
        raise FailedError(
            f"the checkout in {checkout} cannot take the merge ({_cause(done.stderr)}): "
            "commit or stash the work there and try again"
        )


def _cause(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip().split("\n")[0].removeprefix("error: ")
