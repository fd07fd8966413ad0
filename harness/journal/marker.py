"""The file in a state folder that says which workspace it belongs to."""

import json
import os
import stat
from contextlib import suppress
from typing import NamedTuple

from casel.sandboxes.files import look, write_file
from casel.sandboxes.git.folders import common_folder
from casel.sandboxes.system import system

_NAME = "workspace.json"


class Identity(NamedTuple):
    """Of a folder. Inodes are used again, but never with the same birth time."""

    path: str
    inode: int
    born: int  # 0 where the disk does not tell

    def is_same_folder(self, other: "Identity") -> bool:
        """Whatever its path is now."""
        return bool(self.born) and self[1:] == other[1:]


class Marker(NamedTuple):
    workspace: Identity
    linked_at: int = 0  # see `linked_at`
    repository: Identity | None = None  # git's common folder, if the workspace's `.git` is a file


def identify(path: str) -> Identity:
    return Identity(path, os.stat(path).st_ino, system.birth_time(path))


def linked_at(root: str) -> int:
    """When git wrote the `.git` file of a linked worktree; 0 without one.

    It tells a worktree from an earlier one at its path more cheaply than the birth time does.
    """
    found = look(f"{root}/.git")
    return found.st_mtime_ns if found and stat.S_ISREG(found.st_mode) else 0


def describe(root: str, before: Marker | None) -> Marker:
    """A worktree that has lost its `.git` still belongs to the repository that it had."""
    repository = before.repository if before else None
    if linked := linked_at(root):
        with suppress(OSError):
            repository = identify(common_folder(root))
    return Marker(identify(root), linked, repository)


def read(folder: str) -> Marker | None:
    with suppress(OSError, ValueError), open(f"{folder}/{_NAME}") as file:
        stored = json.load(file)
        repository = stored.get("repository")
        return Marker(
            Identity(stored["root"], stored["inode"], stored["born"]),
            stored.get("linked_at", 0),
            Identity(*repository) if repository else None,
        )
    return None


def write(folder: str, marker: Marker) -> None:
    root, inode, born = marker.workspace
    stored = {"root": root, "inode": inode, "born": born}
    more = {"linked_at": marker.linked_at, "repository": marker.repository}
    write_file(f"{folder}/{_NAME}", json.dumps({**stored, **more}).encode())
