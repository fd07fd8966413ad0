"""Whether a path is in the workspace or outside."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

from casel.harness.shell.scope import MARKS
from casel.sandboxes.files import is_within

Location = Literal["nowhere", "inside", "outside"]

_DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/stdin", "/dev/tty", "/dev/zero")
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp")


class Locations:
    def __init__(self, root: str, env: Mapping[str, str], writable: Sequence[str]) -> None:
        self.root = root
        self.home = env.get("HOME") or os.path.expanduser("~")
        self._temporary = (*_TEMPORARY, os.path.normpath(env.get("TMPDIR") or "/tmp"))
        self._open = [root, *(os.path.join(root, self.expanded(path)) for path in writable)]

    def expanded(self, path: str) -> str:
        if path.startswith("~/"):
            return self.home + path[1:]
        return path

    def of(self, path: str, removed: bool = False) -> Location:
        """What cannot be known counts as inside: the sandbox stops it if that is wrong."""
        if path in _DEVICES or path.startswith(("/dev/fd/", "/proc/self/fd/")):
            return "nowhere"
        if path[:1] in MARKS or self._is_open(path) or (path in self._temporary and not removed):
            return "inside"
        if "\0" not in path and self._is_open(os.path.realpath(path)):
            return "inside"
        if self._is_temporary(path):
            return "inside"
        return "outside"

    def is_temporary_folder(self, path: str) -> bool:
        return path in self._temporary

    def holds(self, folder: str) -> bool:
        """Whether a folder is surely in the workspace, links followed."""
        return folder.startswith("/") and is_within(os.path.realpath(folder), self.root)

    def _is_open(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._open)

    def _is_temporary(self, path: str) -> bool:
        """Not the whole folder, nor the part of it that holds the workspace or the home."""
        for folder in self._temporary:
            if path.startswith(folder + "/"):
                top = path[len(folder) + 1 :].partition("/")[0]
                holds = (is_within(own, f"{folder}/{top}") for own in (self.root, self.home))
                if top.strip("*.") and not any(holds):
                    return True
        return False
