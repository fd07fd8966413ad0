"""The user's temporary folders for a trial in a container, which can have no overlay.

It gets a kept copy of a part of each: what it names, and the user's newest small entries.
"""

import glob
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from casel.sandboxes.base import Command, Mount
from casel.sandboxes.files import (
    Stamp,
    copy_file,
    is_content,
    look,
    parents,
    path_key,
    remove_tree,
    require_sane_path,
    stamp_of,
    walk,
)
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.mentions import Mentions, words_in
from casel.sandboxes.runners.mounts import temporary_keys
from casel.sandboxes.runners.policy_mounts import expanded, hidden_paths
from casel.sandboxes.views import layout
from casel.sandboxes.views.base import Change, TemporaryChanges
from casel.sandboxes.views.temporary import named_paths, newest_small

# Of a larger folder, a command gets only the path in it that it names.
_MAX_FILES_BESIDE = 20_000
_MAX_BYTES_BESIDE = 500 << 20


class TemporaryCopy:
    def __init__(self, command: Command, folders: Folders, place: str) -> None:
        """`place` is a folder that no other trial is using."""
        remove_tree(new_versions := f"{place}/temporary")
        self._new_versions = new_versions
        root, policy = folders.root, command.policy
        mounted = [*layout.folders(root), os.path.expanduser("~")]
        mounted += [mount.target for mount in layout.other_worktrees(root)]
        mounted += expanded(policy.readable + policy.writable + policy.sockets, root)
        hidden = [folders.state_home, *hidden_paths(policy, root), *temporary_keys(command)]
        named = _named(command) if command.temporary else set()
        self._copies = [
            _Copy(mount.target, f"{place}/temporary-{path_key(mount.target)}", mounted, hidden)
            for mount in command.temporary
        ]
        for copy in self._copies:
            copy.update(named)
        mounts = tuple(Mount(copy.copy, copy.folder) for copy in self._copies)
        self.command = command._replace(temporary=mounts)  # the one to run

    def changes(self) -> TemporaryChanges:
        found: list[Change] = []
        try:
            for number, copy in enumerate(self._copies):
                found += copy.changes(f"{self._new_versions}/{number}")
        except OSError as error:
            return TemporaryChanges(obstacle=str(error))
        return TemporaryChanges(found, self._new_versions)

    def close(self) -> None:
        remove_tree(self._new_versions)


def _named(command: Command) -> set[str]:
    """By its text or its scripts."""
    folders, mentions = [mount.target for mount in command.temporary], Mentions(command)
    text = os.path.expandvars(f"{mentions.text}\n{mentions.scripts}".replace("\0", ""))
    paths = named_paths(text, folders)
    if (real := os.path.realpath("/tmp")) != "/tmp":
        paths |= {real + path.removeprefix("/tmp") for path in named_paths(text, ["/tmp"])}
    for folder in folders:
        if folder in (words := words_in(mentions.text.replace("/ ", " "))):  # as after `cd /tmp`
            paths.update(f"{folder}/{word}" for word in words if word[0] not in "/.*")
    return paths | {match for path in paths if "*" in path for match in glob.glob(path)}


class _Copy:
    """Paths are the real ones. A container stays up only while its mount points stay."""

    def __init__(
        self, folder: str, copy: str, mounted: Sequence[str], hidden: Sequence[str]
    ) -> None:
        self.folder = folder
        self.copy = copy
        self._mounted = {path for path in mounted if path.startswith(f"{folder}/")}
        self._left_out = {*self._mounted, *(p for p in hidden if p.startswith(f"{folder}/"))}
        self._above_mounts = {above for path in self._mounted for above in self._parents(path)}
        self._before: dict[str, tuple[Stamp, Stamp]] = {}  # of the real path, and of its copy

    def update(self, named: set[str]) -> None:
        os.makedirs(self.copy, exist_ok=True)
        os.chmod(self.copy, stat.S_IMODE(os.stat(self.folder).st_mode))
        avoided = {*self._above_mounts, *self._left_out}
        entries = (f"{self.folder}/{name}" for name in os.listdir(self.folder))
        tops = newest_small([path for path in entries if path not in avoided])
        tops += filter(None, map(self._to_copy_for, named))
        wanted = {path: look(path) for path in self._above_mounts}
        for top in tops:
            wanted |= {path: look(path) for path in self._parents(top)}
            wanted |= self._scan(top)
        for path, _ in self._in_copy():
            if not wanted.get(path):
                remove_tree(self._copy_of(path))
        for path, found in sorted(wanted.items()):
            with suppress(OSError):  # any program may be at work there, and not all can be read
                if found and self._has_parent(path):
                    self._before[path] = stamp_of(found), stamp_of(self._update(path, found))

    def changes(self, new_versions: str) -> Iterator[Change]:
        """What is new or changed is moved to `new_versions`."""
        gone = dict(self._before)
        for path, now in self._in_copy():
            real, copied = gone.pop(path, (None, None))
            is_folder = stat.S_ISDIR(now.st_mode)
            if stamp_of(now) == copied or (not real and _is_mount_point(path, now)):
                continue
            require_sane_path(path)
            new = new_versions + path.removeprefix(self.folder)
            os.makedirs(os.path.dirname(new), exist_ok=True)
            if is_folder and real:
                os.mkdir(new, now.st_mode | 0o700)
            else:
                os.rename(self._copy_of(path), new)
            if is_folder:
                os.chmod(new, stat.S_IMODE(now.st_mode) | (0o700 if real else 0))
            is_same_file = bool(copied and not is_folder and copied[4] == now.st_ino)
            yield Change(path, path if real else None, new, real, is_same_file)
        yield from (Change(path, path, None, real) for path, (real, _) in gone.items())

    def _parents(self, path: str) -> list[str]:
        return [above for above in parents(path) if len(above) > len(self.folder)]

    def _has_parent(self, path: str) -> bool:
        """In the copy, as a folder and not as a link that would lead a write out of it."""
        parent = os.path.dirname(path)
        known = self._before.get(parent)
        return parent == self.folder or bool(known and stat.S_ISDIR(known[1][0]))

    def _to_copy_for(self, named: str) -> str | None:
        """The topmost folder of a path that is not too large, so that a script finds its files."""
        if not named.startswith(f"{self.folder}/"):
            return None
        for path in [*reversed(self._parents(named)), named]:
            if path in self._left_out or not (found := look(path)):
                return None
            if not stat.S_ISDIR(found.st_mode) or path == named:
                return None if path in self._above_mounts else path
            if path not in self._above_mounts and not _is_large(path):
                return path
        return None

    def _scan(self, top: str) -> dict[str, os.stat_result]:
        found, waiting = {}, [top]
        while waiting:
            path = waiting.pop()
            with suppress(OSError):
                status = os.lstat(path)
                if path not in self._left_out and is_content(status.st_mode):
                    found[path] = status
                    if stat.S_ISDIR(status.st_mode):
                        waiting += [f"{path}/{name}" for name in os.listdir(path)]
        return found

    def _in_copy(self) -> Iterator[tuple[str, os.stat_result]]:
        """Parents first. A folder that the caller moves or removes is not entered."""
        waiting = [self.folder]
        while waiting:
            folder = waiting.pop()
            with suppress(FileNotFoundError):
                for path in [f"{folder}/{name}" for name in os.listdir(self._copy_of(folder))]:
                    found = os.lstat(copy := self._copy_of(path))
                    if path in self._mounted or not is_content(found.st_mode):
                        continue
                    if stat.S_ISDIR(found.st_mode):
                        waiting.append(path)
                        if found.st_mode & 0o700 != 0o700:
                            os.chmod(copy, found.st_mode | 0o700)
                    yield path, found

    def _copy_of(self, path: str) -> str:
        return self.copy + path.removeprefix(self.folder)

    def _update(self, path: str, real: os.stat_result) -> os.stat_result:
        copy, mode = self._copy_of(path), real.st_mode
        present = look(copy)
        if present and stat.S_ISDIR(mode) and stat.S_ISDIR(present.st_mode):
            if present.st_mode == mode | 0o700:
                return present
        elif present and _is_up_to_date(present, real):
            return present
        else:
            remove_tree(copy)
        if stat.S_ISDIR(mode):
            os.makedirs(copy, exist_ok=True)
            os.chmod(copy, mode | 0o700)
            return os.lstat(copy)
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(path), copy)
        elif stat.S_ISFIFO(mode):
            os.mkfifo(copy, stat.S_IMODE(mode))
        else:
            try:
                copy_file(path, copy)
            except OSError:
                remove_tree(copy)  # a part of it must not pass for the command's new file
                raise
            os.chmod(copy, stat.S_IMODE(mode))
        os.utime(copy, ns=(real.st_mtime_ns, real.st_mtime_ns), follow_symlinks=False)
        return os.lstat(copy)


def _is_up_to_date(copy: os.stat_result, real: os.stat_result) -> bool:
    return stamp_of(copy)[:3] == stamp_of(real)[:3] and real.st_ctime_ns < copy.st_ctime_ns


def _is_mount_point(path: str, copy: os.stat_result) -> bool:
    """Or a folder on the way to one. It is made for a path that the real folder has already."""
    real = look(path)
    if not real or stat.S_ISDIR(copy.st_mode):
        return bool(real and os.path.isdir(path))
    return not copy.st_size


def _is_large(folder: str) -> bool:
    entries = list(islice(walk(folder), _MAX_FILES_BESIDE))
    size = sum(found.st_size for entry in entries if (found := look(entry.path)))
    return len(entries) == _MAX_FILES_BESIDE or size > _MAX_BYTES_BESIDE
