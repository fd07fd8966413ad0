"""Small file operations that never follow a link."""

import fcntl
import itertools
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

# Mode, size, mtime, ctime and inode: enough to notice that a path was touched.
Stamp = tuple[int, int, int, int, int]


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


def stamp_at(path: str) -> Stamp | None:
    found = look(path)
    return stamp_of(found) if found else None


def is_content(mode: int) -> bool:
    """Sockets and devices belong to running programs; they are never copied or journaled."""
    return stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO)


@contextmanager
def locked(path: str, flags: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Hold a lock that ends with the process. With LOCK_NB, a busy one is a BlockingIOError."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, flags)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def slot(parent: str) -> Iterator[str]:
    """The first numbered folder that no other command is using."""
    os.makedirs(parent, 0o700, exist_ok=True)
    with ExitStack() as stack:
        for number in itertools.count():
            folder = os.path.join(parent, str(number))
            with suppress(BlockingIOError):
                stack.enter_context(locked(f"{folder}.lock", fcntl.LOCK_EX | fcntl.LOCK_NB))
                break
        os.makedirs(folder, exist_ok=True)
        yield folder


def path_key(path: str) -> str:
    """A short, readable file name that stands for a path."""
    raw = os.fsencode(path)
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in os.path.basename(path))
    return f"{name[:40]}-{zlib.crc32(raw):08x}{zlib.crc32(raw[::-1]):08x}"


def write_file(path: str, data: bytes) -> None:
    """Replace one of casel's own files, so that no reader sees half of it."""
    with open(draft := f"{path}.{os.urandom(4).hex()}", "wb") as file:
        file.write(data)
    os.replace(draft, path)


def tree_size(top: str) -> int:
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)
    return sum(found.st_blocks * 512 for path in paths if (found := look(path)))
