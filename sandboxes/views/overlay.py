"""The overlay backend: a copy-on-write view, whose cost does not grow with the repository."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from casel.sandboxes.base import Command, Mount, Result, Runner
from casel.sandboxes.files import Stamp, is_content, look, remove_tree, slot, stamp_of
from casel.sandboxes.views import layout
from casel.sandboxes.views.base import Change, Sandbox, Trial

_RACED: Stamp = (0, 0, 0, 0, 0)  # matches no path
# What an overlay cannot do, by the words in which programs then fail.
_LIMITS = {
    "ross-device link": "rename a folder",
    "EXDEV": "rename a folder",
    "hardlink different from source": "link the files of a local clone",
}


class Overlay:
    name = "overlay"

    def __init__(
        self, root: str, state: str, runner: Runner, kept_worktree: Callable[[], Sandbox]
    ) -> None:
        self._root = root
        self._state = state
        self._kept_worktree = kept_worktree
        self.runner = runner

    @contextmanager
    def trial(self, command: Command) -> Iterator[Trial]:
        limit = None
        if not command.renames_folders:
            with self._overlaid(command) as trial:
                if not (limit := _limit_met(trial.result)):
                    yield trial
                    return
                if trial.result.reached_out:  # what it did outside must not happen twice
                    yield _noted(trial, f"{limit}; `--backend worktree` can")
                    return
        with self._kept_worktree().trial(command) as trial:
            yield _noted(trial, f"{limit}, so it was tried again on a copy") if limit else trial

    @contextmanager
    def _overlaid(self, command: Command) -> Iterator[Trial]:
        with slot(os.path.join(self._state, "overlays")) as place:
            layers = os.path.join(place, "layers")
            remove_tree(layers)
            mounts = [
                Mount(folder, folder, "copy", os.path.join(layers, str(number)))
                for number, folder in enumerate(layout.folders(self._root))
            ]
            for mount in mounts:
                os.makedirs(f"{mount.layer}/upper")
                os.chmod(f"{mount.layer}/upper", stat.S_IMODE(os.stat(mount.source).st_mode))
            try:
                started = time.time_ns()
                result = self.runner.run(command, [*mounts, *layout.other_worktrees(self._root)])
                changes = [
                    change
                    for mount in mounts
                    for change in _Layer(self._root, mount, started).changes()
                ]
                yield Trial(result, changes, self.name)
            finally:
                remove_tree(layers)


def _noted(trial: Trial, note: str) -> Trial:
    return trial._replace(result=trial.result._replace(notes=(note, *trial.result.notes)))


def _limit_met(result: Result) -> str | None:
    # Reading the words is no failure: a search may print them.
    text = result.stderr + (result.stdout if result.exit_code else "")
    met = (f"an overlay cannot {what}" for sign, what in _LIMITS.items() if sign in text)
    return None if result.timed_out else next(met, None)


class _Layer:
    """Reads the changes out of an overlay's upper folder."""

    def __init__(self, root: str, mount: Mount, started: int) -> None:
        self._prefix = layout.prefix(root, mount.source)
        self._lower = f"{mount.source}/"
        self._upper = f"{mount.layer}/upper/"
        self._started = started

    def changes(self, folder: str = "", below: bool = True, anew: bool = False) -> Iterator[Change]:
        """`below`: the workspace has this folder too. `anew`: none of its old entries show."""
        names = os.listdir(self._upper + folder)
        for name in names:
            path = folder + name
            new = os.lstat(self._upper + path)
            old = look(self._lower + path) if below else None
            had_folder = bool(old and stat.S_ISDIR(old.st_mode))
            if not is_content(new.st_mode):  # a whiteout, which marks a deletion
                yield from self._deleted(path)
                continue
            if stat.S_ISDIR(new.st_mode):
                yield self._change(path, old, self._upper + path)
                replaced = anew or "user.overlay.opaque" in os.listxattr(self._upper + path)
                yield from self.changes(f"{path}/", had_folder, replaced)
                continue
            change = self._change(path, old, self._upper + path)
            if not old and not anew and self._was_copied_up(path, new):
                change = change._replace(stamp=_RACED)  # someone deleted it meanwhile
            yield change
            if had_folder:
                yield from self._emptied(f"{path}/", ())
        if below and anew:
            yield from self._emptied(folder, frozenset(names))

    def _was_copied_up(self, path: str, new: os.stat_result) -> bool:
        """A file that was moved here is marked the same, but leaves this folder as it was."""
        if not stat.S_ISREG(new.st_mode) or new.st_nlink > 1:
            return False
        if "user.overlay.origin" not in os.listxattr(self._upper + path):
            return False
        parent = look(os.path.dirname(self._lower + path))
        return bool(parent and parent.st_ctime_ns > self._started) and not self._has_whiteouts()

    def _has_whiteouts(self) -> bool:
        return any(
            stat.S_ISCHR(os.lstat(os.path.join(folder, name)).st_mode)
            for folder, _, names in os.walk(self._upper)
            for name in names
        )

    def _deleted(self, path: str) -> Iterator[Change]:
        old = look(self._lower + path)
        if old and is_content(old.st_mode):
            yield self._change(path, old, None)
            if stat.S_ISDIR(old.st_mode):
                yield from self._emptied(f"{path}/", ())

    def _emptied(self, folder: str, kept: frozenset[str] | tuple[()]) -> Iterator[Change]:
        for name in os.listdir(self._lower + folder):
            if name not in kept:
                yield from self._deleted(folder + name)

    def _change(self, path: str, old: os.stat_result | None, new: str | None) -> Change:
        if not old:
            return Change(self._prefix + path, None, new, None)
        raced = old.st_ctime_ns > self._started and not stat.S_ISDIR(old.st_mode)
        stamp = _RACED if raced else stamp_of(old)
        return Change(self._prefix + path, self._lower + path, new, stamp)
