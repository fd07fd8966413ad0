"""The worktree and docker backends: a kept copy of the workspace, with its own index and refs."""

import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from casel.sandboxes.base import Command, Mount, Runner
from casel.sandboxes.files import CHUNK, is_within, look, slot, stamp_at
from casel.sandboxes.folders import Folders
from casel.sandboxes.git.folders import own_folder
from casel.sandboxes.git.repository import Repository
from casel.sandboxes.runners.mentions import words_in
from casel.sandboxes.views import feed, layout, own_dependencies, temporary
from casel.sandboxes.views.base import Change, Sandbox, Trial, kept_inode
from casel.sandboxes.views.mirror import Mirror, mirrors_in
from casel.sandboxes.views.temporary_copy import TemporaryCopy

_GIT_READS_FILES = re.compile(r"git (?!(log|show|rev-parse|branch|remote|config)\b)")


class Worktree:
    def __init__(self, name: str, folders: Folders, runner: Runner, host: Sandbox) -> None:
        self.name = name
        self.runner = runner
        self._folders = folders
        self._root = folders.root
        self._host = host
        self._in_container = name == "docker"
        self._copies = os.path.join(folders.views, "worktrees")
        if self._in_container:
            self._copies = os.path.join(folders.views, "containers")

    @contextmanager
    def trial(self, command: Command) -> Iterator[Trial]:
        if command.only_lists and self.runner.confined and not self.runner.can_mount:
            mounts = [Mount(folder, folder, "read") for folder in layout.folders(self._root)]
            yield Trial(self.runner.run(command, mounts), (), self.name)
            return
        with (
            slot(self._copies) as place,
            mirrors_in(place, self._folders, own_dependencies=self._in_container) as mirrors,
        ):
            for mirror in mirrors:
                mirror.update_for_trial()
            is_confined = self.runner.confined
            can_be_tried = self.runner.can_mount or (command.needs_trial and is_confined)
            if can_be_tried or not _can_reach_workspace(command, mirrors[0], is_confined):
                self._adapt_git(mirrors, command)
                with self._with_temporary_folders(command, mirrors, place) as trial:
                    yield trial
                return
        with self._host.trial(command) as trial:
            yield trial

    @contextmanager
    def _with_temporary_folders(
        self, command: Command, mirrors: list[Mirror], place: str
    ) -> Iterator[Trial]:
        if not self.runner.can_mount:
            yield self._at_another_path(command, mirrors)
        elif self._in_container:
            with (
                own_dependencies.in_trial(self._folders, command, mirrors[0].copy) as own,
                closing(TemporaryCopy(command, self._folders, place)) as copied,
            ):
                trial = self._in_a_container(copied.command, mirrors, own)
                yield trial._replace(temporary=copied.changes())
        else:
            with temporary.copy_on_write(command, place) as tmp:
                yield self._run(tmp.command, mirrors)._replace(temporary=tmp.changes())

    def _in_a_container(self, command: Command, mirrors: list[Mirror], own: list[Mount]) -> Trial:
        trial = self._run(command, mirrors, own)
        changes, staying = own_dependencies.sparing_the_hosts(mirrors[0], trial.changes, own)
        named = filter(mirrors[0].is_platform_specific, command.argv[-1].split())
        notes = [
            f"the container has its own {path}; yours is neither seen nor changed"
            for path in [*staying, *named][:1]
        ]
        result = trial.result.with_notes(*notes)
        return trial._replace(result=result, changes=changes)

    def _at_another_path(self, command: Command, mirrors: list[Mirror]) -> Trial:
        """What it prints names the workspace, or its reader would go on working in the copy."""
        copy, listener = mirrors[0].copy, command.listener
        # Keeps git from finding a repository above a copy that has none.
        command = command._replace(env={"GIT_CEILING_DIRECTORIES": self._copies, **command.env})
        if listener:
            old, new = os.fsencode(copy), os.fsencode(self._root)
            command = command._replace(listener=lambda s, data: listener(s, data.replace(old, new)))
        trial = self._run(command, mirrors)
        stdout = trial.result.stdout.replace(copy, self._root)
        stderr = trial.result.stderr.replace(copy, self._root)
        result = trial.result._replace(stdout=stdout, stderr=stderr)
        names_it = self.runner.confined and any(_names(c, copy) for c in trial.changes)
        return trial._replace(result=result, names_the_copy=names_it)

    def _run(self, command: Command, mirrors: list[Mirror], own: Sequence[Mount] = ()) -> Trial:
        mounts = [*(Mount(mirror.copy, mirror.source) for mirror in mirrors), *own]
        with ExitStack() as stack:
            scans = feed.may_miss_writes_of(command.argv[-1])
            changed = [stack.enter_context(one.changed_by_command(scans=scans)) for one in mirrors]
            started = time.time_ns()
            result = self.runner.run(command, [*mounts, *layout.other_worktrees(self._root)])
        changes = []
        for mirror, differences in zip(mirrors, changed, strict=True):
            prefix = layout.prefix(self._root, mirror.source)
            for path, known, now in differences:
                old = f"{mirror.source}/{path}" if known.source else None
                new = f"{mirror.copy}/{path}" if now else None
                change = Change(prefix + path, old, new, known.source)
                same_inode = kept_inode(change, known.copy, now, started)
                changes.append(change._replace(same_inode=same_inode))
        advice = feed.advice(self._folders, {n for one in mirrors for n in one.low_limits})
        return Trial(
            result.with_notes(*advice, *_on_unreadable(command, self._root)), changes, self.name
        )

    def _adapt_git(self, mirrors: list[Mirror], command: Command) -> None:
        checkout, repository = mirrors[0], mirrors[-1]
        own = os.path.realpath(own_folder(self._root))
        if not is_within(own, repository.source) or not os.path.isdir(own):
            return
        own_copy = repository.copy + own.removeprefix(repository.source)
        if not self.runner.can_mount and os.path.isfile(marker := f"{checkout.copy}/.git"):
            with open(marker, "wb") as file:
                file.write(b"gitdir: " + os.fsencode(own_copy) + b"\n")
            checkout.accept(".git", is_equivalent=False)
        index, facts = f"{own_copy}/index", checkout.listing.fact
        # The index knows files by inode, so git's plumbing takes each new copy for an edit. Telling
        # it better costs a look at all tracked files, and so waits for a command that may run git.
        is_new = repr(stamp_at(index)) != facts("refreshed_index")
        if _GIT_READS_FILES.search(command.argv[-1]):
            is_needed = is_new or facts("refreshed_after") != facts("updated")
        else:
            is_needed = is_new and command.may_leave_processes  # it runs unknown code
        if is_needed and os.path.exists(index):
            copied = Repository(self._root, hot_path=True).with_files(checkout.copy, own_copy)
            copied.index.refresh()
            repository.accept(os.path.relpath(f"{own}/index", repository.source))
            checkout.listing.save(
                {}, refreshed_index=repr(stamp_at(index)), refreshed_after=facts("updated")
            )


def _on_unreadable(command: Command, root: str) -> list[str]:
    """A note if it names a file that the copy lacks, or `rm -f` would seem to have worked."""
    for word in dict.fromkeys(words_in(command.argv[-1])):
        path = os.path.normpath(os.path.join(command.cwd, word))
        if is_within(path, root) and os.path.isfile(path) and not os.access(path, os.R_OK):
            return [f"it ran on a copy that lacks {word}, which you cannot read; that file stays"]
    return []


def _names(change: Change, folder: str) -> bool:
    """Whether the new version holds the folder's path. Python mends that in its bytecode."""
    if not change.new or change.path.endswith(".pyc") or not (found := look(change.new)):
        return False
    if stat.S_ISLNK(found.st_mode):
        return is_within(os.readlink(change.new), folder)
    if not stat.S_ISREG(found.st_mode) or not os.access(change.new, os.R_OK):
        return False
    with open(change.new, "rb") as file:
        return os.fsencode(folder) in file.read(CHUNK)


def _can_reach_workspace(command: Command, mirror: Mirror, is_confined: bool) -> bool:
    """Whether the command, run at another path, could still reach the real workspace."""
    root = mirror.source
    # `rm` or `git clean` takes no path from an environment, and if confined could not write there.
    may_use_environments = command.may_leave_processes or not is_confined
    words = [*command.argv, *command.env.values()]
    if may_use_environments:
        words += [os.environ.get(name, "") for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV")]
    from_home = os.path.relpath(root, os.path.expanduser("~"))
    if any(root in word or f"/{from_home}" in word or "../" in word for word in words):
        return True
    for path, entry in mirror.listing.leading_back().items():
        folder, name = os.path.split(path)
        mode = entry.source[0] if entry.source else 0
        if name in ("pyvenv.cfg", "CMakeCache.txt") and may_use_environments:
            return True
        if name == ".git" and folder and stat.S_ISREG(mode):
            if not is_within(own_folder(f"{mirror.copy}/{folder}"), mirror.copy):
                return True
        elif stat.S_ISLNK(mode):
            target = os.path.realpath(f"{mirror.copy}/{path}")
            is_broken = not os.path.exists(target) and os.path.exists(f"{root}/{path}")
            if is_broken or is_within(target, root):
                return True
    return False
