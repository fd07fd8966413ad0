"""The worktree and docker backends: a kept copy of the workspace, with its own index and refs."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager

from casel.sandboxes import git
from casel.sandboxes.base import Command, Mount, Runner
from casel.sandboxes.files import is_within, path_key, slot
from casel.sandboxes.git.repository import Repository
from casel.sandboxes.views import layout
from casel.sandboxes.views.base import Change, Sandbox, Trial, kept_inode
from casel.sandboxes.views.mirror import Mirror, differences, entry


class Worktree:
    def __init__(
        self,
        name: str,
        root: str,
        state: str,
        runner: Runner,
        host: Sandbox,
        apart: tuple[str, ...] = (),
    ) -> None:
        self.name = name
        self.runner = runner
        self._root = root
        self._copies = os.path.join(state, "containers" if apart else "worktrees")
        self._host = host
        self._apart = apart

    @contextmanager
    def trial(self, command: Command) -> Iterator[Trial]:
        with slot(self._copies) as place:
            mirrors = [
                Mirror(folder, os.path.join(place, path_key(folder)), self._apart)
                for folder in layout.folders(self._root)
            ]
            copied = [path for mirror in mirrors for path in mirror.sync()]
            if self.runner.confined or not _is_tied(command, mirrors[0]):
                new_index = any(path.endswith("/index") for path in copied)
                self._adapt_git(mirrors, new_index or "git " in command.argv[-1])
                yield self._run(command, mirrors)
                return
            for mirror in mirrors:
                mirror.release(())
        with self._host.trial(command) as trial:
            yield trial

    def _run(self, command: Command, mirrors: list[Mirror]) -> Trial:
        mounts = [Mount(mirror.copy, mirror.source) for mirror in mirrors]
        # Keeps git from finding a repository above a copy that has none.
        env = {"GIT_CEILING_DIRECTORIES": self._copies, **command.env}
        started = time.time_ns()
        result = self.runner.run(
            command if self.runner.confined else command._replace(env=env),
            [*mounts, *layout.other_worktrees(self._root)],
        )
        changes = [change for mirror in mirrors for change in self._changes(mirror, started)]
        if named := [name for name in self._apart if name in command.argv[-1].split()]:
            note = f"the container has its own {named[0]}; yours is neither seen nor changed"
            result = result._replace(notes=(*result.notes, note))
        return Trial(result, changes, self.name)

    def _changes(self, mirror: Mirror, started: int) -> Iterator[Change]:
        after = mirror.scan_copy()
        touched = list(differences(mirror.copied, after))
        mirror.release(touched)
        prefix = layout.prefix(self._root, mirror.source)
        for path in touched:
            stamp = entry(mirror.original, path)
            old = f"{mirror.source}/{path}" if stamp else None
            new = f"{mirror.copy}/{path}" if entry(after, path) else None
            change = Change(prefix + path, old, new, stamp)
            is_kept = kept_inode(change, entry(mirror.copied, path), entry(after, path), started)
            yield change._replace(same_inode=is_kept)

    def _adapt_git(self, mirrors: list[Mirror], refresh: bool) -> None:
        checkout, repository = mirrors[0], mirrors[-1]
        own = os.path.realpath(git.own_folder(self._root))
        if not is_within(own, repository.source) or not os.path.isdir(own):
            return
        own_copy = repository.copy + own.removeprefix(repository.source)
        if not self.runner.confined and os.path.isfile(marker := f"{checkout.copy}/.git"):
            with open(marker, "wb") as file:
                file.write(b"gitdir: " + os.fsencode(own_copy) + b"\n")
            checkout.note(".git")
            checkout.save()
        index = os.path.relpath(f"{own}/index", repository.source)
        if entry(repository.copied, index) and refresh:
            # The index knows files by inode; without this, git takes every copy for an edit.
            Repository(self._root, hot_path=True).with_files(
                checkout.copy, own_copy
            ).index.refresh()
            repository.note(index)
            repository.save()


def _is_tied(command: Command, mirror: Mirror) -> bool:
    """Whether the command, run at another path, could still reach the real workspace."""
    root = mirror.source
    words = [*command.argv, *command.env.values(), os.environ.get("PATH", "")]
    words += [os.environ.get(name, "") for name in ("PYTHONPATH", "VIRTUAL_ENV")]
    from_home = os.path.relpath(root, os.path.expanduser("~"))
    if any(root in word or f"/{from_home}" in word or "../" in word for word in words):
        return True
    for folder, entries in mirror.original.items():
        for name, (mode, *_) in entries.items():
            if name in ("pyvenv.cfg", "CMakeCache.txt"):
                return True
            if name == ".git" and folder and stat.S_ISREG(mode):
                if not is_within(git.own_folder(f"{mirror.copy}/{folder}"), mirror.copy):
                    return True
            elif stat.S_ISLNK(mode):
                target = os.path.realpath(f"{mirror.copy}/{folder}{name}")
                broken = not os.path.exists(target) and os.path.exists(f"{root}/{folder}{name}")
                if broken or is_within(target, root):
                    return True
    return False
