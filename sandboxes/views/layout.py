"""The folders that make up a workspace."""

import os
from collections.abc import Iterator

from casel.sandboxes.base import Mount
from casel.sandboxes.files import is_within
from casel.sandboxes.git import common_folder


def folders(root: str) -> list[str]:
    """The workspace and, for a linked worktree or a submodule, git's folder outside it."""
    common = os.path.realpath(common_folder(root))
    return [root] if is_within(common, root) or not os.path.isdir(common) else [root, common]


def prefix(root: str, folder: str) -> str:
    """What the paths of changes in one of the `folders` start with."""
    return "" if folder == root else f"{os.path.relpath(folder, root)}/"


def other_worktrees(root: str) -> Iterator[Mount]:
    """Show that they exist, or `git gc` would prune them and drop their commits."""
    records = os.path.join(common_folder(root), "worktrees")
    for name in os.listdir(records) if os.path.isdir(records) else ():
        record = os.path.join(records, name)
        if os.path.isfile(f"{record}/gitdir"):
            with open(f"{record}/gitdir", "rb") as file:
                marker = os.path.normpath(os.path.join(record, os.fsdecode(file.read().strip())))
            if os.path.isfile(marker) and not is_within(marker, root):
                yield Mount(marker, marker, "read")
