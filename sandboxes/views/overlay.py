"""The overlay backend: a copy-on-write view, whose cost does not grow with the repository."""

import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from casel.sandboxes.base import Command, Mount, Result, Runner
from casel.sandboxes.files import remove_tree, slot, with_parents
from casel.sandboxes.names import ignores_case
from casel.sandboxes.runners.output import WithoutRepeats
from casel.sandboxes.views import layout, temporary
from casel.sandboxes.views.base import Change, Sandbox, Trial
from casel.sandboxes.views.layer import Layer

# What an overlay cannot do, by patterns of the words in which programs then fail.
_LIMITS = {
    "ross-device link": "rename a folder",
    "EXDEV": "rename a folder",
    # So `mv` copies the folder, and stops at what is read-only in it.
    "mv: .*Permission denied": "rename a folder",
    "Value too large for defined data type": "change a file of another group or user",
    "EOVERFLOW": "change a file of another group or user",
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
        if command.only_lists:
            yield self._read_only(command)
            return
        limit, output = None, WithoutRepeats(command.listener)
        # An overlay would take `rm README.MD` for the removal of another file than Readme.md.
        if not (command.needs_copy or ignores_case(self._root)):
            with self._overlaid(command._replace(listener=output.first)) as trial:
                if not (limit := _limit_met(trial.result)):
                    yield trial
                    return
                if trial.result.reached_out:  # what it did outside must not happen twice
                    yield _noted(trial, f"{limit}; `--backend worktree` can")
                    return
            command = command._replace(movable=temporary.unmovable_folders(command, trial.result))
        with self._kept_worktree().trial(command._replace(listener=output.second)) as trial:
            yield _noted(trial, f"{limit}, so it was tried again on a copy") if limit else trial

    def _read_only(self, command: Command) -> Trial:
        """On the real files, since an overlay gives its top folder a link count of 1."""
        mounts = [Mount(folder, folder, "read") for folder in layout.folders(self._root)]
        shared = tuple(mount._replace(access="read") for mount in command.temporary)
        mounts += layout.other_worktrees(self._root)
        return Trial(self.runner.run(command._replace(temporary=shared), mounts), (), self.name)

    @contextmanager
    def _overlaid(self, command: Command) -> Iterator[Trial]:
        with (
            slot(os.path.join(self._state, "overlays")) as place,
            temporary.copy_on_write(command, place) as tmp,
        ):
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
                others = layout.other_worktrees(self._root)
                result = self.runner.run(tmp.command, [*mounts, *others])
                changes: list[Change] = []
                for mount in mounts:
                    prefix = layout.prefix(self._root, mount.source)
                    changes += Layer(mount.source, mount.layer, prefix, started).changes()
                yield Trial(result, changes, self.name, temporary=tmp.changes())
            finally:
                remove_tree(layers)


def has_other_owner(root: str, paths: Iterable[str]) -> bool:
    """An overlay can change only what belongs to the user and to the user's main group."""
    own = os.getuid(), os.getgid()
    for path in paths:
        for name in with_parents(path):
            with suppress(OSError):
                found = os.lstat(f"{root}/{name}")
                if (found.st_uid, found.st_gid) != own:
                    return True
    return False


def _noted(trial: Trial, note: str) -> Trial:
    return trial._replace(result=trial.result._replace(notes=(note, *trial.result.notes)))


def _limit_met(result: Result) -> str | None:
    # Reading the words is no failure: a search may print them.
    text = result.stderr + (result.stdout if result.exit_code else "")
    met = (f"an overlay cannot {what}" for sign, what in _LIMITS.items() if re.search(sign, text))
    return None if result.timed_out else next(met, None)
