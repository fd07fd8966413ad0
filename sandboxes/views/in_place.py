"""The workspace itself, between two checkpoints: a kept copy tells what changed, and from what."""

import fcntl
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from casel.sandboxes.base import Command, Mount, Result, Runner
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import (
    is_too_long,
    is_within,
    locked,
    look,
    open_elsewhere,
    remove_tree,
    with_parents,
)
from casel.sandboxes.folders import Folders
from casel.sandboxes.names import can_mirror
from casel.sandboxes.system import system
from casel.sandboxes.views import feed, layout, own_dependencies
from casel.sandboxes.views.base import Change, OpenFiles, Trial
from casel.sandboxes.views.mirror import TICK_NS, Differences, Mirror, mirrors_in
from casel.sandboxes.views.other_processes import OtherWriters

# Is given what others changed since the last checkpoint, while the old versions still exist.
Observer = Callable[[Sequence[Change]], None]


class Progress(NamedTuple):
    """What a command that is still running has changed since its last checkpoint."""

    changes: Sequence[Change]
    # Takes the next checkpoint, less the paths that it is given, which come up again. Returns
    # where the checkpoint holds each path that changed once more in the meantime.
    checkpoint: Callable[[Set[str]], dict[str, str]]


class InPlace:
    def __init__(
        self, name: str, folders: Folders, runner: Runner, observer: Observer | None = None
    ) -> None:
        self.name = name
        self.runner = runner
        self._folders = folders
        self._observer = observer
        # The first copy of the worktree view: a project is kept once, whichever view needs it.
        self._place = os.path.join(folders.views, "worktrees", "0")
        self._command_lock = os.path.join(folders.views, "in-place.lock")

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Keep trials off the copy, so that it stays a checkpoint."""
        os.makedirs(self._place, 0o700, exist_ok=True)
        with locked(f"{self._place}.lock", fcntl.LOCK_SH):
            yield

    def is_busy(self) -> bool:
        """Whether a command is running in place."""
        try:
            with locked(self._command_lock, fcntl.LOCK_SH | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True

    def checkpoint(self) -> None:
        """A command that is running has taken one, and reports all that changed since."""
        if self.is_busy():
            return
        with self._mirrors() as mirrors:
            if not _is_cut_off(mirrors):
                self._update(mirrors, "")

    def start(self, command: Command) -> Result:
        """For a job that nobody waits for. The next checkpoint finds what it has changed."""
        own = own_dependencies.in_place(self._folders, command)
        if self.is_busy():  # that command has taken one, and may be waiting for this job
            return self._run(command, set(), own)
        with self._mirrors() as mirrors:
            return self._run(command, self._update(mirrors, ""), own)

    @contextmanager
    def trial(self, command: Command) -> Iterator[Trial]:
        # One at a time: nothing tells apart the changes of two commands in the same folder.
        with locked(self._command_lock), self._mirrors() as mirrors:
            own = own_dependencies.in_place(self._folders, command)
            others, started = OtherWriters(), time.time_ns()
            before = self._update(mirrors, "command")
            with _closed_after_writing(self._folders.root, before) as also_opened:
                result = self._run(command, before, own)
            scans = feed.may_miss_writes_of(command.argv[-1])
            changes, notes, _ = self._changes_by_command(mirrors, scans=scans)
            notes += self._advice(mirrors)
            result = result.with_notes(*notes)
            if self.runner.can_mount and system.BIRTH_TIMES_ARE_FIXED:
                changes = _without_arrivals(changes, started)
            after = {c.path for c in changes if c.new and open_elsewhere(c.new, for_writing=True)}
            also_opened |= after - before  # these were not watched, so it may have
            copy, outdated = mirrors[0].place_of, mirrors[0].outdated
            files = OpenFiles(before | after, also_opened, copy, outdated, others.may_have_written)
            yield Trial(result, changes, self.name, True, files)
            _forget_command(mirrors)

    @contextmanager
    def occupied(self) -> Iterator[Callable[[Command], Result]]:
        """As `trial`, for a command that runs for hours. `progress` tells what it changes."""
        with locked(self._command_lock), self.reserved():
            with self._mirrors() as mirrors:
                before = self._update(mirrors, "command")
            yield lambda command: self._run(command, before, [])
            with self._mirrors() as mirrors:
                _forget_command(mirrors)

    @contextmanager
    def progress(self, *, scans: bool = False) -> Iterator[Progress]:
        """While the workspace is `occupied`. With `scans`, the change feed is not relied on."""

        def checkpoint(left_out: Set[str]) -> dict[str, str]:
            moved_on, told = {}, {change.path for change in changes} - left_out
            for mirror, found in zip(mirrors, differences, strict=True):
                prefix = layout.prefix(self._folders.root, mirror.source)
                # One that went just as it was looked at is among no changes, and must not be lost.
                waiting = {
                    path
                    for path, known, _ in found.paths
                    if prefix + path not in told and (known.copy or not known.source)
                }
                found = mirror.postponed(found, waiting)
                mirror.update_checkpoint(found, "command")
                for path in mirror.changed_while_copied(found, started):
                    moved_on[prefix + path] = mirror.place_of(path)
            return moved_on

        with self._mirrors() as mirrors:
            started = time.time_ns()
            changes, _, differences = self._changes_by_command(mirrors, scans=scans)
            yield Progress(changes, checkpoint)

    @contextmanager
    def leftovers(self) -> Iterator[list[Change]]:
        """What changed since the checkpoint of a command that was cut off."""
        with self._mirrors(recovers=True) as mirrors:
            if _is_cut_off(mirrors):
                yield list(filter(_has_whole_old_version, self._changes_by_command(mirrors)[0]))
                _forget_command(mirrors)
            else:
                yield []

    @contextmanager
    def _mirrors(self, *, recovers: bool = False) -> Iterator[list[Mirror]]:
        with ExitStack() as stack:
            stack.enter_context(self.reserved())
            stack.enter_context(locked(f"{self._folders.views}/checkpoint.lock"))
            yield stack.enter_context(mirrors_in(self._place, self._folders, recovers=recovers))

    def _advice(self, mirrors: list[Mirror]) -> list[str]:
        folders = self._folders
        notes = feed.advice(folders, {limit for one in mirrors for limit in one.low_limits})
        lacks_trials = self.runner.confined and not can_mirror(folders.root, folders.make())
        if lacks_trials and folders.is_first_time("other-names"):
            notes.append(
                "commands work in place, with no trial, as this disk and CASEL_HOME's differ in "
                "ignoring case or normal form; a CASEL_HOME on the workspace's disk mends that"
            )
        return notes

    def _update(self, mirrors: list[Mirror], checkpoint_of: str) -> set[str]:
        """Returns the files that are open for writing."""
        being_written: set[str] = set()
        try:
            differences = [mirror.source_differences() for mirror in mirrors]
            if self._observer:
                self._observer(self._changes(mirrors, differences))
            for mirror, found in zip(mirrors, differences, strict=True):
                prefix = layout.prefix(self._folders.root, mirror.source)
                written = mirror.update_checkpoint(found, checkpoint_of)
                being_written.update(prefix + path for path in written)
        except OSError as error:
            raise CaselError(f"no checkpoint could be taken, so nothing ran: {error}") from None
        return being_written

    def _run(self, command: Command, being_written: set[str], own: list[Mount]) -> Result:
        root = self._folders.root
        mounts = [Mount(folder, folder) for folder in layout.folders(root)]
        mounts += [*own, *layout.other_worktrees(root)]
        if self.runner.can_mount and not command.removes:
            # A mount point cannot be removed. No copy could take an open database's place again.
            databases = [path.removesuffix("-shm") for path in being_written if path[-4:] == "-shm"]
            mounts += [Mount(file, file) for file in _real_paths(root, databases)]
        mounts += [Mount(path, path, "read") for path in _real_paths(root, command.read_only)]
        return self.runner.run(command, mounts if self.runner.confined else ())

    def _changes_by_command(
        self, mirrors: list[Mirror], *, scans: bool = False
    ) -> tuple[list[Change], list[str], list[Differences]]:
        """With a note for each thing that had to be mended before they could be listed."""
        notes: list[str] = []
        while True:
            differences = [mirror.source_differences(scans=scans) for mirror in mirrors]
            changes = self._changes(mirrors, differences)
            if not (mended := [note for change in changes if (note := _mend(change))]):
                return changes, notes[:3], differences
            notes += mended

    def _changes(self, mirrors: list[Mirror], differences: list[Differences]) -> list[Change]:
        changes = []
        for mirror, found in zip(mirrors, differences, strict=True):
            prefix = layout.prefix(self._folders.root, mirror.source)
            for path, known, now in found.paths:
                if known.source and not known.copy:
                    continue  # there is no old version; undo must not take it for a new file
                old = mirror.place_of(path) if known.source else None
                new = f"{mirror.source}/{path}" if now else None
                if new and now and stat.S_ISREG(now[0]) and not _can_be_read(new):
                    continue
                changes.append(Change(prefix + path, old, new, known.source))
        return changes


def _is_cut_off(mirrors: list[Mirror]) -> bool:
    return all(mirror.listing.fact("checkpoint_of") for mirror in mirrors)


def _has_whole_old_version(change: Change) -> bool:
    """A power cut may have left a file of the checkpoint short."""
    if not change.old or not change.stamp or stat.S_ISDIR(change.stamp[0]):
        return True
    found = look(change.old)
    return found is not None and found.st_size >= change.stamp[1]


def _forget_command(mirrors: list[Mirror]) -> None:
    for mirror in mirrors:
        mirror.listing.save({}, checkpoint_of="")


def _mend(change: Change) -> str | None:
    """What can be neither listed nor named could not be judged, undone or deleted."""
    with suppress(PermissionError):
        if not change.new or not (found := look(change.new)):
            return None
        if not change.stamp and is_too_long(change.path):
            remove_tree(change.new)
            return f"it made a path too deep or too long, which was cut off: {change.path[:60]}..."
        is_own_folder = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()
        if is_own_folder and not os.access(change.new, os.R_OK | os.X_OK):
            os.chmod(change.new, stat.S_IMODE(found.st_mode) | 0o500)
            if os.access(change.new, os.R_OK | os.X_OK):
                return f"it made {change.path}/ unreadable, and you can read it again"
    return None


def _without_arrivals(changes: list[Change], started: int) -> list[Change]:
    """Leave out older files that were moved in. A confined command could only have copied them."""
    known = {change.stamp[4] for change in changes if change.stamp}
    earlier = range(1, started - TICK_NS)
    arrived: set[str] = set()
    for change in changes:
        if change.stamp or not change.new or not (found := look(change.new)):
            continue
        if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1 or found.st_ino in known:
            continue
        if found.st_mtime_ns in earlier and system.birth_time(change.new) in earlier:
            arrived.update(with_parents(change.path))
    return [change for change in changes if change.stamp or change.path not in arrived]


def _real_paths(root: str, paths: Iterable[str]) -> list[str]:
    """Where they lead, if that exists and is in the workspace or in its git folder."""
    tops = layout.folders(root) if paths else []
    real = (os.path.realpath(os.path.join(root, path)) for path in paths)
    return [p for p in real if os.path.exists(p) and any(is_within(p, top) for top in tops)]


@contextmanager
def _closed_after_writing(root: str, paths: set[str]) -> Iterator[set[str]]:
    """Afterwards, the set holds those that were. A server keeps its own files open."""
    closed: set[str] = set()
    watcher = None
    with suppress(OSError):  # the user has too many
        watcher = system.file_events() if paths else None
    if not watcher:
        yield set(paths)  # any of them may be the command's
        return
    from casel.sandboxes import inotify

    watches: dict[int, str] = {}
    try:
        for path in paths:
            with suppress(OSError):
                watches[watcher.add(f"{root}/{path}", inotify.CLOSE_WRITE)] = path
        yield closed
        closed.update(watches[event.watch] for event in watcher.read() if event.watch in watches)
    finally:
        threading.Thread(target=watcher.close, daemon=True).start()  # it waits for the kernel


def _can_be_read(path: str) -> bool:
    """Its owner can, by changing its mode."""
    try:
        return os.access(path, os.R_OK) or os.lstat(path).st_uid == os.geteuid()
    except OSError:
        return False
