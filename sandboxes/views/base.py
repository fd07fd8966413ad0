"""What every view returns. A backend is a view and a runner."""

from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from casel.sandboxes.base import Command, Result, Runner
from casel.sandboxes.files import Stamp, look
from casel.sandboxes.system import system


class Change(NamedTuple):
    """One path that a trial may have changed. A missing side did not exist."""

    path: str  # from the workspace's root; a linked worktree's git folder starts with `..`
    old: str | None  # where the old version can be read
    new: str | None  # where the new version can be read
    stamp: Stamp | None  # the workspace's path when the trial began; another one is a conflict
    same_inode: bool = False  # the command wrote into the file, and did not replace it


def kept_inode(change: Change, copy: Stamp | None, now: Stamp | None, started: int) -> bool:
    """For a view that is a copy: whether a command that `started` then wrote into the file."""
    if not (change.old and change.new and change.stamp and copy and now and copy[4] == now[4]):
        return False
    # A new file may get the inode of the one just removed. For a hard link, that is worth a look.
    found = look(change.old)
    return not found or found.st_nlink == 1 or 0 < system.birth_time(change.new) < started


class OpenFiles(NamedTuple):
    """Of a command in place."""

    being_written: Set[str] = frozenset()  # by some other process, before it or after it
    also_opened: Set[str] = frozenset()  # those of them that it may have written to as well
    checkpoint: Callable[[str], str] = lambda path: ""  # where a path lies as it was before
    outdated: Set[str] = frozenset()  # large ones, of which that holds an earlier version
    # For a file and a number of bytes: whether those who have it open may have written as many.
    others_wrote: Callable[[str, int], bool] = lambda file, least: True


class TemporaryChanges(NamedTuple):
    """What a trial changed in the user's temporary folders."""

    changes: Sequence[Change] = ()  # with absolute paths; a new folder stands for all that is in it
    folder: str = ""  # holds the new versions, and may be moved away to keep them
    obstacle: str = ""  # why they could not be read


class Trial(NamedTuple):
    result: Result
    changes: Sequence[Change]
    backend: str
    in_place: bool = False  # the workspace itself already holds the changes
    open_files: OpenFiles = OpenFiles()
    temporary: TemporaryChanges = TemporaryChanges()
    names_the_copy: bool = False  # it ran at another path, and wrote that path into a file


class Sandbox(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def runner(self) -> Runner: ...

    def trial(self, command: Command) -> AbstractContextManager[Trial]:
        """Run a command on a view. The versions in its changes last until the context ends."""
