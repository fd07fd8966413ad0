"""A record of the paths that changed under one folder, which knows when it is incomplete.

It reads inotify itself. watchfiles drops the kernel's report of lost events, and it follows links,
after which it names a folder's changes by the link.

No answer is given without a cookie: an event that this process causes, and that must arrive behind
all earlier ones. It comes from reading the top folder, so nothing is written there.
"""

import errno
import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from casel.sandboxes import inotify
from casel.sandboxes.files import is_within
from casel.sandboxes.names import has_other_spellings

_ENTRIES = inotify.CREATE | inotify.DELETE | inotify.MOVED_FROM | inotify.MOVED_TO
# A write through a memory map has no event but the file's closing.
_CONTENT = inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE
_SELF = inotify.DELETE_SELF | inotify.MOVE_SELF
_MASK = _ENTRIES | _CONTENT | _SELF | inotify.ONLY_FOLDER | inotify.DONT_FOLLOW
# On any other, such as NFS, 9p or FUSE, files can change without this kernel's knowledge.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "f2fs", "zfs", "tmpfs", "overlay")
_MOST_PATHS = 50_000
_RETRY_SECONDS = 300
_MOST_WATCHES = 200_000


class _TooManyFoldersError(OSError):
    pass


class WatchedTree:
    def __init__(self, root: str, most_watches: int | None = None) -> None:
        self._root = root
        self._most_watches = most_watches or _share_of_the_users_watches()
        self.low_limit = ""  # the kernel's setting that made the last answer "unknown", if any
        self._has_overflowed = False
        self._inotify: inotify.Inotify | None = None
        self._retry_at = 0.0
        self._reset()

    def descriptors(self) -> list[int]:
        return [self._inotify.fileno()] if self._inotify else []

    def changed_since(self, position: str) -> tuple[set[str] | None, str]:
        """The paths, as in `feed.Changed`, or None if they are unknown; and the next position."""
        if time.monotonic() < self._retry_at:
            return None, ""
        try:
            self._catch_up()
        except OSError as error:
            self.low_limit = self._limit_behind(error)
            self._reset()  # gives the watches back to the user's other programs
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return None, ""
        self.low_limit = "max_queued_events" if self._has_overflowed else ""
        self._has_overflowed = False
        record, _, number = position.partition(":")
        paths = None
        if record == self._record and number.isdecimal() and int(number) < self._clock:
            paths = self._after(int(number))
        self._clock += 1
        return paths, f"{self._record}:{self._clock - 1}"

    def read_events(self) -> None:
        for watch, mask, name in self._inotify.read() if self._inotify else ():
            folder = self._folders.get(watch)
            is_top_gone = folder == "" and mask & (_SELF | inotify.IGNORED)
            if mask & (inotify.OVERFLOW | inotify.UNMOUNT) or is_top_gone:
                self._has_overflowed |= bool(mask & inotify.OVERFLOW)
                self._reset()
                return
            if folder is None:
                continue
            path = os.path.join(folder, name) if name else folder
            if mask & inotify.CLOSE_NOWRITE:
                self._awaits_cookie &= bool(path)
            elif mask & inotify.IGNORED:
                self._drop(watch)
            elif mask & inotify.IS_FOLDER and mask & inotify.ATTRIB:
                if path:
                    self._note(f"{path}/.")
            elif name:
                self._note(path)
                if mask & inotify.IS_FOLDER:
                    self._unwatched.add(path)
                else:
                    self._written.add(path)
        if len(self._changes) > _MOST_PATHS:
            self._reset()

    def _limit_behind(self, error: OSError) -> str:
        if isinstance(error, _TooManyFoldersError):
            return "max_user_watches" if self._most_watches < _MOST_WATCHES else ""
        limits = {errno.ENOSPC: "max_user_watches", errno.EMFILE: "max_user_instances"}
        return limits.get(error.errno or 0, "")

    def _read_up_to_cookie(self) -> None:
        if not self._inotify:
            return
        # Reads are watched only for this moment: they would fill the queue.
        with suppress(OSError):
            self._awaits_cookie = True
            self._inotify.add(self._root, _MASK | inotify.CLOSE_NOWRITE)
            os.close(os.open(self._root, os.O_RDONLY | os.O_DIRECTORY))
            self._inotify.add(self._root, _MASK)
        self.read_events()
        if self._awaits_cookie:
            self._reset()

    def _reset(self) -> None:
        """Forget everything, so that no earlier position is valid."""
        if self._inotify:
            self._inotify.close()
        self._inotify = None
        self._record = os.urandom(8).hex()
        self._clock = 0  # counts the answers
        self._changes: dict[str, int] = {}  # when each path last changed, oldest first
        self._folders: dict[int, str] = {}
        self._watches: dict[str, int] = {}
        self._unwatched = {""}  # folders that are reported whole until the next answer
        self._written: set[str] = set()  # files, since the last answer
        self._identity: object = None
        self._awaits_cookie = False

    def _note(self, path: str) -> None:
        self._changes.pop(path, None)
        self._changes[path] = self._clock

    def _after(self, moment: int) -> set[str]:
        paths = set()
        for path, changed in reversed(self._changes.items()):
            if changed <= moment:
                break
            paths.add(path)
        return paths

    def _catch_up(self) -> None:
        self._read_up_to_cookie()
        found, mounts = os.stat(self._root), _mounts(self._root)
        if (identity := (found.st_dev, found.st_ino, mounts)) != self._identity:
            self._reset()
            self._identity = identity
        if any(kind not in _LOCAL for _, _, kind in mounts):
            raise OSError("not a local file system")
        self._inotify = self._inotify or inotify.Inotify()
        folders, self._unwatched = self._unwatched, set()
        self._require_one_spelling(folders - {""} | self._written)
        self._unwatch(self._inotify, folders)
        for folder in sorted(folders):
            if folder not in self._watches:
                self._watch(self._inotify, folder)
        self._note_hard_links()

    def _require_one_spelling(self, paths: Iterable[str]) -> None:
        """An event spells a name as its caller did, and so might match nothing that is recorded."""
        if any(has_other_spellings(os.path.join(self._root, path)) for path in paths):
            raise OSError("the disk ignores case or normal form")

    def _unwatch(self, watcher: inotify.Inotify, folders: set[str]) -> None:
        """Their watches may have moved elsewhere, along with the folders."""
        if watched := tuple(f"{folder}/" for folder in folders if folder in self._watches):
            for watch, path in list(self._folders.items()):
                if f"{path}/".startswith(watched):
                    watcher.remove(watch)
                    self._drop(watch)

    def _drop(self, watch: int) -> None:
        folder = self._folders.pop(watch)
        if self._watches.get(folder) == watch:
            del self._watches[folder]

    def _watch(self, watcher: inotify.Inotify, top: str) -> None:
        """Each folder is watched before it is listed, so that nothing can appear in between."""
        if top and os.path.dirname(top) not in self._watches:
            return  # its parent is gone too, or is now a link
        if top:
            self._note(top)
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            path = os.path.join(self._root, folder)
            try:
                self._add(watcher.add(path, _MASK), folder)
                with os.scandir(path) as listing:
                    entries = list(listing)
                names = [one.name for one in entries if one.is_dir(follow_symlinks=False)]
                cased = (one.name for one in entries if one.name != one.name.swapcase())
                self._require_one_spelling(os.path.join(folder, one) for one in islice(cased, 1))
            except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
                if not folder:
                    raise
                if isinstance(error, PermissionError):
                    self._note(folder)
                    self._unwatched.add(folder)
            else:
                waiting += [os.path.join(folder, name) for name in names]

    def _add(self, watch: int, folder: str) -> None:
        if self._folders.get(watch, folder) != folder:
            # It has moved since the events were read, or is mounted twice. Look at both again.
            self._unwatched.update((folder, self._folders[watch]))
            self._note(self._folders[watch])
            self._note(folder)
            return
        self._folders[watch] = folder
        self._watches[folder] = watch
        if len(self._folders) > self._most_watches:
            raise _TooManyFoldersError

    def _note_hard_links(self) -> None:
        """An event names only the link through which the file was written."""
        inodes = set()
        for path in self._written:
            with suppress(OSError):
                found = os.lstat(os.path.join(self._root, path))
                if found.st_nlink > 1 and stat.S_ISREG(found.st_mode):
                    inodes.add(found.st_ino)
        self._written = set()
        for folder in self._watches if inodes else ():
            with suppress(OSError), os.scandir(os.path.join(self._root, folder)) as entries:
                for entry in entries:
                    if entry.inode() in inodes:
                        self._note(os.path.join(folder, entry.name))


def _share_of_the_users_watches() -> int:
    """A third each for a workspace and its copy leaves some for an editor."""
    with open("/proc/sys/fs/inotify/max_user_watches") as limit:
        return min(int(limit.read()) // 3, _MOST_WATCHES)


def _mounts(root: str) -> list[tuple[str, str, str]]:
    """The id, place and type of the mount that holds `root`, and of each below it."""
    with open("/proc/self/mountinfo", "rb") as table:
        rows = [os.fsdecode(line).split(" ") for line in table]
    mounts = [(row[0], _unescaped(row[4]), row[row.index("-") + 1]) for row in rows]
    above = [mount for mount in mounts if is_within(root, mount[1])]
    below = [mount for mount in mounts if mount[1].startswith(f"{root}/")]
    if not above:
        raise OSError("the workspace's file system is unknown")
    return [max(reversed(above), key=lambda mount: len(mount[1])), *below]


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)
