"""Deal with what a command has left in its private folders."""

import os
from collections.abc import Sequence

from casel.sandboxes.base import Mount
from casel.sandboxes.files import is_within, path_key, remove_tree
from casel.sandboxes.runners import home
from casel.sandboxes.runners.mount_table import MountTable


def remove_mount_points(
    table: MountTable, temporary: Sequence[Mount], mounts: Sequence[Mount]
) -> None:
    """bubblewrap makes those that are missing, and they must not pass for the command's."""
    for top in (mount for mount in temporary if mount.layer):
        for mount in mounts:
            if mount.target.startswith(f"{top.target}/"):
                made = f"{top.layer}/upper{mount.target.removeprefix(top.target)}"
                folder = os.path.dirname(made)
                if not os.path.isdir(made) and table.stays_private(top.target, folder):
                    remove_tree(made)


def copy_out(table: MountTable, writable: Sequence[str], changed: Sequence[str]) -> None:
    """The `writable` paths that could not be mounted."""
    for path in filter(table.is_fresh, writable):
        if path in changed or path not in table.copies:
            home.copy_out(table, path)


def not_applied(
    table: MountTable,
    changed: Sequence[str],
    writable: Sequence[str],
    mounts: Sequence[Mount],
    home_folder: str,
) -> list[str]:
    """Those of the changed paths that the user will miss."""
    mounted = {mount.target for mount in mounts}
    return [
        path
        for path in dict.fromkeys(changed)
        if path not in mounted and not table.in_view(path)
        if not any(is_within(path, folder) for folder in writable if os.path.lexists(folder))
        if not home.is_incidental(path, home_folder)
    ]


def keep_new_caches(table: MountTable, paths: Sequence[str], layers: str) -> None:
    """Move those that it made out of the private home, which the next command gets anew."""
    for path in filter(table.is_fresh, paths):
        place = table.private_path(path) or ""
        is_folder = os.access(place, os.F_OK) and os.path.isdir(place) and not os.path.islink(place)
        if is_folder and table.stays_private(path, place):
            os.makedirs(layer := os.path.join(layers, path_key(path)), exist_ok=True)
            os.rename(place, f"{layer}/upper")
            table.add(Mount(f"{layer}/upper", path))
