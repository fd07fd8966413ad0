"""Small file operations that never follow a link."""

import errno
import fcntl
import itertools
import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from casel.sandboxes.errors import FailedError
from casel.sandboxes.system import system

# Mode, size, mtime, ctime and inode: enough to notice that a path was touched.
Stamp = tuple[int, int, int, int, int]

# Well within what the system and recursive programs take, with room for a copy's own prefix.
MAX_DEPTH = 256
MAX_PATH_BYTES = system.MAX_PATH_BYTES

CLOCK_LAG_NS = 20_000_000  # by how much file times may lag behind the system's clock
PAGE = 4096
CHUNK = 1 << 20
_ZEROS = bytes(PAGE)
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def with_parents(path: str) -> Iterator[str]:
    """The path, and then each folder above it, less the root."""
    while path not in ("", "/"):
        yield path
        path = path.rpartition("/")[0]


def parents(path: str) -> Iterator[str]:
    return with_parents(path.rpartition("/")[0])


def look(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def stamp_of(found: os.stat_result) -> Stamp:
    """A folder's times move with its entries, so only its mode counts."""
    if stat.S_ISDIR(found.st_mode):
        return (found.st_mode, 0, 0, 0, 0)
    return (found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def remove_tree(path: str) -> None:
    """Remove whatever is there: read-only folders too, and trees of any depth or length."""
    found = look(path)
    if found is None:
        return
    if not stat.S_ISDIR(found.st_mode):
        os.unlink(path)
        return
    # One folder is open at a time and names are relative to it, so no limit of the system is met.
    current = _open_to_empty(path, None)
    above: list[tuple[str, list[str], os.stat_result]] = []
    try:
        folders = _remove_files(current)
        while folders or above:
            left = current
            if folders:
                name = folders.pop()
                above.append((name, folders, os.fstat(left)))
                current = _open_to_empty(name, left)
                os.close(left)
                folders = _remove_files(current)
                continue
            name, folders, parent = above.pop()
            current = os.open("..", _FOLDER, dir_fd=left)
            os.close(left)
            if not os.path.samestat(parent, os.fstat(current)):
                raise OSError(f"a folder in {path} was moved while it was being removed")
            os.rmdir(name, dir_fd=current)
    finally:
        os.close(current)
    os.rmdir(path)


def _open_to_empty(name: str, parent: int | None) -> int:
    mode = os.lstat(name, dir_fd=parent).st_mode
    if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent)
    return os.open(name, _FOLDER, dir_fd=parent)


def _remove_files(folder: int) -> list[str]:
    """Returns the names of the folders that are left in it."""
    with os.scandir(folder) as scan:
        entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in scan]
    for name, is_folder in entries:
        if not is_folder:
            os.unlink(name, dir_fd=folder)
    return [name for name, is_folder in entries if is_folder]


def open_elsewhere(path: str, *, for_writing: bool = False) -> bool:
    """Whether any process has this file open, or has it so for writing."""
    if not (found := look(path)) or not stat.S_ISREG(found.st_mode):
        return False
    return system.is_open(path, found, for_writing)


def is_locked(path: str) -> bool:
    """Whether a process holds an exclusive `flock` on this file."""
    if not open_elsewhere(path):
        return False
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def new_file(path: str, clone_of: BinaryIO | None = None) -> Iterator[tuple[BinaryIO, bool]]:
    """Open a new, private file. With True, it is a clone: it shares the blocks of `clone_of`."""
    if clone_of:
        descriptor, is_clone = system.create_clone(clone_of.fileno(), path, 0o600)
    else:
        descriptor, is_clone = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), False
    with open(descriptor, "r+b") as file:
        yield file, is_clone


def write_sparse(target: BinaryIO, chunks: Iterable[bytes]) -> None:
    """Fill an empty file, and leave a hole for each page of zeros."""
    for chunk in chunks:
        if _ZEROS not in chunk:
            target.write(chunk)
        elif chunk == bytes(len(chunk)):
            target.seek(len(chunk), os.SEEK_CUR)
        else:
            for start in range(0, len(chunk), PAGE):
                if (page := chunk[start : start + PAGE]) == _ZEROS:
                    target.seek(PAGE, os.SEEK_CUR)
                else:
                    target.write(page)
    if target.tell() >= PAGE:
        target.truncate()


def copy_file(source: str, target: str) -> None:
    """Copy a file's content to a new one: as a clone if the disk has them, and with its holes."""
    with (
        open(source, "rb", buffering=0) as original,
        new_file(target, original) as (copy, is_clone),
    ):
        if not is_clone:
            write_sparse(copy, chunks_of(original))


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    while chunk := file.read(CHUNK):
        yield chunk


def is_too_long(path: str) -> bool:
    """For a path that a command made, from the top of its workspace."""
    return len(path) > MAX_DEPTH and (
        path.count("/") >= MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH_BYTES
    )


def require_sane_path(path: str) -> None:
    if is_too_long(path):
        raise FailedError(
            f"the command made a path deeper than {MAX_DEPTH} folders or longer than "
            f"{MAX_PATH_BYTES:,} bytes ({path[:60]!r}...); nothing was applied"
        )


def stamp_at(path: str) -> Stamp | None:
    found = look(path)
    return stamp_of(found) if found else None


def stamp_of_settings(path: str) -> Stamp | None:
    """Through a link. Programs pass over a settings file in a folder that they cannot enter."""
    try:
        return stamp_at(os.path.realpath(path) if os.path.islink(path) else path)
    except PermissionError:
        return None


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
def temporary_lock(path: str, flags: int = fcntl.LOCK_EX) -> Iterator[None]:
    """As `locked`, on a file that is removed afterwards."""
    with locked(path, flags):
        try:
            yield
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)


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
    draft = f"{path}.{os.urandom(4).hex()}"
    try:
        with open(draft, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    except BaseException:
        remove_tree(draft)
        raise


def walk(top: str) -> Iterator[os.DirEntry[str]]:
    """All that is under a folder, less what cannot be listed or has too long a path."""
    waiting = [top]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as scan:
            for entry in scan:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def tree_size(top: str) -> int:
    """The bytes that the files under a folder take on disk."""
    total = 0
    for entry in walk(top):
        with suppress(OSError):
            if not entry.is_dir(follow_symlinks=False):
                total += entry.stat(follow_symlinks=False).st_blocks * 512
    return total


def starts_with(new: str, old: str) -> bool:
    """Whether the file `new` is `old` with more appended."""
    with open(old, "rb") as first, open(new, "rb") as second:
        return all(second.read(len(chunk)) == chunk for chunk in chunks_of(first))
