"""The files that an action needs only while it is under way. Each thread has its own.

A version may be borrowed meanwhile: it is read from where it lies, and not stored unless needed.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from casel.sandboxes.files import remove_tree, slot


class Staged(NamedTuple):
    """A trial's file, or whole new folder, that can be moved into the workspace as it is."""

    version: object  # the very `Version` that it was read as
    place: str
    entries: int = 0  # under a folder


class Scratch(threading.local):
    def __init__(self, parent: str) -> None:
        # For a digest, a file that had this content: an absolute path, or one that is staged.
        self.borrowed: dict[str, str] = {}
        self.staged: dict[str, Staged] = {}  # by path in the workspace
        self._parent = parent
        self._depth = 0
        self._cleanup = ExitStack()
        self._folder = ""
        self._names = 0

    @contextmanager
    def session(self) -> Iterator[None]:
        """What is borrowed, staged or written here lasts until the outermost session ends."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if not self._depth:
                self._folder, self.borrowed, self.staged = "", {}, {}
                self._cleanup.close()

    def source(self, digest: str) -> str:
        """The file from which a version is borrowed; empty if it is not."""
        path = top = self.borrowed.get(digest, "")
        if not path or os.path.isabs(path):
            return path
        while top not in self.staged:
            top = top.rpartition("/")[0]
        return self.staged[top].place + path[len(top) :]

    def new_path(self) -> str:
        """An unused name."""
        if not self._folder:
            folder = f"{self._cleanup.enter_context(slot(self._parent))}/session"
            remove_tree(folder)
            os.mkdir(folder)
            self._cleanup.callback(remove_tree, folder)
            self._folder = folder
        self._names += 1
        return f"{self._folder}/{self._names}"

    def holds(self, path: str) -> bool:
        return bool(self._folder) and path.startswith(f"{self._folder}/")
