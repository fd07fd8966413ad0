"""Small file operations that never follow a link."""

import os
import stat

from casel.sandboxes.base import Stamp


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def look(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def stamp_of(found: os.stat_result) -> Stamp:
    """A folder's times move with its entries, so only its mode counts."""
    if stat.S_ISDIR(found.st_mode):
        return (found.st_mode, 0, 0, 0, 0)
    return (found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def remove_tree(path: str) -> None:
    """Remove whatever is there, read-only folders included."""
    found = look(path)
    if found is None:
        return
    if not stat.S_ISDIR(found.st_mode):
        os.unlink(path)
        return
    if found.st_mode & 0o700 != 0o700:
        os.chmod(path, 0o700)
    for name in os.listdir(path):
        remove_tree(os.path.join(path, name))
    os.rmdir(path)
