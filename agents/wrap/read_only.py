"""Tell which changes cannot be the agent's, because its sandbox keeps those paths read-only."""

import os
from collections.abc import Iterable

from casel.sandboxes.base import Runner
from casel.sandboxes.files import is_within, look, with_parents


class ReadOnlyPaths:
    """A mount stays with its file: once that is replaced, as editors do, the path is writable."""

    def __init__(self, root: str, paths: Iterable[str], runner: Runner) -> None:
        self._root = root
        self._are_mounts = runner.can_mount
        real = (os.path.realpath(os.path.join(root, path)) for path in paths if runner.confined)
        existing = (os.path.relpath(path, root) for path in real if os.path.exists(path))
        self._inodes = {path: self._inodes_up_from(path) for path in existing}

    def at_checkpoint(self) -> list[str]:
        """Those that were read-only since the last call."""
        kept = []
        for path, then in list(self._inodes.items()):
            now = self._inodes_up_from(path) if self._are_mounts else then
            replaced = {name for name in then if now[name] != then[name]}
            if replaced <= {path}:  # the agent could have moved a folder above it
                kept.append(path)
            if replaced:
                del self._inodes[path]
        return kept

    def _inodes_up_from(self, path: str) -> dict[str, int]:
        found = {name: look(f"{self._root}/{name}") for name in with_parents(path)}
        return {name: one.st_ino if one else 0 for name, one in found.items()}


def is_among(path: str, tops: Iterable[str]) -> bool:
    return any(is_within(path, top) for top in tops)
