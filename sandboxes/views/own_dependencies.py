"""The dependency folders of a container, for a command that works on the real files.

They lie in the copy on which its trials run. The workspace's own hold the host's programs.
"""

import os
from collections.abc import Iterator

from casel.sandboxes.base import Command, Mount
from casel.sandboxes.files import is_within, path_key
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.mentions import words_in
from casel.sandboxes.runners.mount_table import upwards
from casel.sandboxes.views.mirror import PLATFORM_SPECIFIC

_DEPTH = 2  # as in packages/web/node_modules
_MADE_BY = {".venv": {".venv", "uv"}, "node_modules": {"npm", "pnpm", "yarn", "bun"}}


def mounts(folders: Folders, command: Command) -> list[Mount]:
    """Call it before the checkpoint: a folder that only one side has is made on the other."""
    if not command.has_own_dependencies:
        return []
    root = folders.root
    copy = os.path.join(folders.views, "containers/0", path_key(root), os.path.basename(root))
    words, found = set(words_in(command.argv[-1])), []
    for parent in dict.fromkeys([*_folders_in(root, _DEPTH), *upwards(command.cwd)]):
        for name, marker in PLATFORM_SPECIFIC.items() if is_within(parent, root) else ():
            real = f"{parent}/{name}"
            own = copy + real.removeprefix(root)
            is_next = parent == command.cwd and words & _MADE_BY.get(name, set())
            if is_next or any(os.path.exists(f"{side}/{marker}") for side in (real, own)):
                found.append(Mount(own, real))
    # A link would lead the mount out of the copy, or out of the workspace.
    found = [mount for mount in found if all(os.path.realpath(side) == side for side in mount[:2])]
    for side in (side for mount in found for side in mount[:2]):
        os.makedirs(side, exist_ok=True)
    return found


def _folders_in(folder: str, depth: int) -> Iterator[str]:
    yield folder
    if depth and os.access(folder, os.R_OK):
        with os.scandir(folder) as entries:
            inner = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
        for entry in inner:
            if entry.name[0] != "." and entry.name not in ("node_modules", *PLATFORM_SPECIFIC):
                yield from _folders_in(entry.path, depth - 1)
