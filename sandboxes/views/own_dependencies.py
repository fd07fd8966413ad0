"""The dependency folders of a container. The workspace's own hold the host's programs.

They lie in the first copy on which trials run. Every other command has them mounted from there.
"""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from casel.sandboxes.base import Command, Mount
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import is_within, parents, path_key, remove_tree, with_parents
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.mentions import words_in
from casel.sandboxes.system import system
from casel.sandboxes.views.base import Change
from casel.sandboxes.views.mirror import PLATFORM_SPECIFIC, Mirror

_DEPTH = 2  # as in packages/web/node_modules
_MADE_BY = {".venv": {".venv", "uv"}, "node_modules": {"npm", "pnpm", "yarn", "bun"}}


def in_place(folders: Folders, command: Command) -> list[Mount]:
    """Call it before the checkpoint: a folder that only one side has is made on the other."""
    mounts = _mounts(folders, command) if command.has_own_dependencies else []
    for mount in mounts:
        os.makedirs(mount.target, exist_ok=True)
    return mounts


@contextmanager
def in_trial(folders: Folders, command: Command, copy: str) -> Iterator[list[Mount]]:
    """Read the trial's changes inside the block."""
    only_removes = command.removes and not command.may_leave_processes
    if command.needs_trial:
        with _duplicates(folders, command, copy):
            yield []
    elif copy == _first_copy(folders) or only_removes:  # a mount point cannot be removed
        yield []
    else:
        yield _mounts(folders, command)


def sparing_the_hosts(
    mirror: Mirror, changes: Sequence[Change], mounts: Sequence[Mount]
) -> tuple[list[Change], list[str]]:
    """A folder stays if the host's dependencies are in it. Returns those too."""
    gone = [change.path for change in changes if change.old and not change.new]
    inside = (f"{c}/{name}" for c in gone for name in PLATFORM_SPECIFIC)
    staying = [
        path
        for path in inside
        if os.path.isdir(f"{mirror.source}/{path}") and mirror.is_platform_specific(path)
    ]
    folders = {folder for path in staying for folder in with_parents(path)}.intersection(gone)
    points = {os.path.relpath(mount.target, mirror.source) for mount in mounts}
    return [c for c in changes if c.path not in folders and c.path not in points], staying


def _first_copy(folders: Folders) -> str:
    place = os.path.realpath(os.path.join(folders.views, "containers/0", path_key(folders.root)))
    return os.path.join(place, os.path.basename(folders.root))


def _mounts(folders: Folders, command: Command) -> list[Mount]:
    first, root = _first_copy(folders), folders.root
    mounts = [Mount(f"{first}/{path}", f"{root}/{path}") for path in _paths(root, command, first)]
    for mount in mounts:
        os.makedirs(mount.source, exist_ok=True)
    return mounts


@contextmanager
def _duplicates(folders: Folders, command: Command, copy: str) -> Iterator[None]:
    """What the block does to the dependency folders in the copy ends with it."""
    first, root, aside = _first_copy(folders), folders.root, f"{copy}.aside"
    remove_tree(aside)
    os.mkdir(aside)
    paths = [path for path in _paths(root, command, first) if os.path.isdir(f"{first}/{path}")]
    for number, path in enumerate(paths):
        argv = [*system.COPY_TREE, f"{first}/{path}", f"{aside}/{number}.new"]
        if error := subprocess.run(argv, capture_output=True, text=True).stderr.strip():
            remove_tree(aside)
            raise CaselError(f"the container's {path} could not be copied: {error[:200]}")
    for number, path in enumerate(paths):
        if os.path.lexists(f"{copy}/{path}"):
            os.rename(f"{copy}/{path}", f"{aside}/{number}")
        _put(f"{aside}/{number}.new", copy, path)
    earlier = set(_paths(root, command, copy, existing=True)) - set(paths)
    try:
        yield
    finally:
        for path in set(_paths(root, command, copy, existing=True)) - earlier:
            remove_tree(f"{copy}/{path}")
        for number, path in enumerate(paths):
            if os.path.lexists(f"{aside}/{number}"):
                _put(f"{aside}/{number}", copy, path)
        remove_tree(aside)


def _put(folder: str, copy: str, path: str) -> None:
    """Whatever a command has left there, or in the place of its parents."""
    for parent in sorted(parents(path)):
        if os.path.islink(full := f"{copy}/{parent}") or not os.path.isdir(full):
            remove_tree(full)
            os.mkdir(full)
    remove_tree(f"{copy}/{path}")
    os.rename(folder, f"{copy}/{path}")


def _paths(root: str, command: Command, copy: str, *, existing: bool = False) -> Iterator[str]:
    """Those that the copy has. Unless `existing`, also the workspace's, and the one to come."""
    words = set(words_in(command.argv[-1]))
    for parent in dict.fromkeys([*_folders_in(root, _DEPTH), *with_parents(command.cwd)]):
        for name, marker in PLATFORM_SPECIFIC.items() if is_within(parent, root) else ():
            real = f"{parent}/{name}"
            own = copy + real.removeprefix(root)
            is_found = os.path.exists(f"{own}/{marker}")
            if not existing:
                is_next = parent == command.cwd and words & _MADE_BY.get(name, set())
                is_found = is_found or bool(is_next) or os.path.exists(f"{real}/{marker}")
            # A link would lead out of the copy, or out of the workspace.
            if is_found and all(os.path.realpath(side) == side for side in (real, own)):
                yield os.path.relpath(real, root)


def _folders_in(folder: str, depth: int) -> Iterator[str]:
    yield folder
    if depth and os.access(folder, os.R_OK):
        with os.scandir(folder) as entries:
            inner = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
        for entry in inner:
            if entry.name[0] != "." and entry.name not in ("node_modules", *PLATFORM_SPECIFIC):
                yield from _folders_in(entry.path, depth - 1)
