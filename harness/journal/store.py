"""Versions of files, stored once each, by their content.

A version is one file in the store. Where the disk has no reflinks, a large one is a list of
blocks instead, so that versions of it share what they have in common.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from casel.harness.journal.scratch import Scratch
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import (
    CHUNK,
    chunks_of,
    is_content,
    look,
    new_file,
    remove_tree,
    write_sparse,
)

if TYPE_CHECKING:
    import hashlib

LARGE = 4 * CHUNK
BLOCK_LIST = ".blocks"  # ends the name of a large version's list of blocks
_MODES: dict[int, int] = {}  # so that 100,000 versions do not hold 100,000 equal numbers


class Version(NamedTuple):
    mode: int
    digest: str = ""  # git's id for the content, or for a link's target; empty for a folder
    size: int = 0
    mtime: int = 0
    same_inode: bool = False  # it was written into the file that was there, not put in its place
    linked_to: str = ""  # a path that it was made a hard link to
    is_snapshot: bool = False  # of an open database's content; see snapshots.py

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


class Edit(NamedTuple):
    path: str
    old: Version | None
    new: Version | None

    def reversed(self) -> "Edit":
        return Edit(self.path, self.new, self.old)


class Time(NamedTuple):
    """A modification time that a trial left on a path."""

    path: str
    digest: str  # of the content that it belongs to
    mtime: int
    is_chosen: bool  # as by `touch -d` or `tar`; otherwise it was the time of day


class File(NamedTuple):
    """A new version, as a `check` sees it."""

    mode: int
    content: str  # the path of a file that holds the bytes, or a link's target


def same(one: Version | None, other: Version | None) -> bool:
    """Equal but for their times."""
    return (one and one[:2]) == (other and other[:2])


class DamagedError(FailedError):
    """Content does not match its digest."""


def digest_of(data: bytes) -> str:
    return _hasher(len(data), data).hexdigest()


def digest_of_stream(chunks: Iterable[bytes], size: int) -> str:
    hashed = _hasher(size)
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.hexdigest()


def _hasher(size: int, start: bytes = b"") -> "hashlib._Hash":
    return _sha1()(b"blob %d\0%b" % (size, start))


@cache
def _sha1() -> Callable[[bytes], "hashlib._Hash"]:
    import hashlib  # loads OpenSSL, which a command that only reads never needs

    return hashlib.sha1


def disk_bytes(found: os.stat_result) -> int:
    """What a file counts for towards the cap. On average, half a block goes to waste."""
    return min(found.st_size, found.st_blocks * 512) + 2048


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.added = 0  # bytes, since the journal last counted them
        self.scratch = Scratch(os.path.join(os.path.dirname(folder), "scratch"))

    def location(self, digest: str) -> str:
        """Where the version is, if it is stored whole."""
        return f"{self.folder}/{digest[:2]}/{digest[2:]}"

    def blocks(self, digest: str) -> list[str]:
        """Empty unless the version is stored in blocks."""
        try:
            with open(self.location(digest) + BLOCK_LIST, errors="replace") as file:
                return [block for block in file.read().split() if block.isalnum()]
        except FileNotFoundError:
            return []

    def has(self, digest: str) -> bool:
        location = self.location(digest)
        return os.access(location, os.F_OK) or os.access(location + BLOCK_LIST, os.F_OK)

    def can_read(self, digest: str) -> bool:
        return digest in self.scratch.borrowed or self.has(digest)

    def is_sound(self, version: Version) -> bool:
        """Whether it is stored, and undamaged."""
        with suppress(FileNotFoundError):
            return digest_of_stream(self._stored(version.digest), version.size) == version.digest
        return False

    @staticmethod
    def starts_with(path: str, version: Version) -> bool:
        """Whether the file is this version, or this version with more appended."""
        with _opened(path) as file:
            return digest_of_stream(_first(file, version.size), version.size) == version.digest

    def chunks(self, digest: str) -> Iterator[bytes]:
        if (source := self.scratch.source(digest)) and not self.has(digest):
            with _opened(source) as file:
                yield from chunks_of(file)
        else:
            yield from self._stored(digest)

    def read(self, digest: str, limit: int = -1) -> bytes:
        """All of it, or up to `limit` bytes of its first megabyte."""
        chunks = self.chunks(digest)
        return b"".join(chunks) if limit < 0 else next(chunks, b"")[:limit]

    def path(self, digest: str) -> str:
        """A file with this content, for a program that needs one. It may end with the session."""
        location = self.location(digest)
        if os.access(location, os.F_OK):
            return location
        # A file of the workspace that it was borrowed from may have been replaced by now.
        if not self.scratch.holds(self.scratch.source(digest)) and self.blocks(digest):
            with open(joined := self.scratch.new_path(), "wb") as file:
                write_sparse(file, self._stored(digest))
            self.scratch.borrowed[digest] = joined
        return self.scratch.source(digest) or location

    def restore(self, version: Version, target: str) -> None:
        """Write a new file. Raises DamagedError unless it then has the version's content."""
        with ExitStack() as stack:
            stored = None
            if version.size >= CHUNK:
                with suppress(FileNotFoundError):
                    stored = stack.enter_context(open(self.location(version.digest), "rb", 0))
            file, is_clone = stack.enter_context(new_file(target, stored))
            if is_clone:
                _verify(chunks_of(file), version)
            else:
                write_sparse(file, _verified(self.chunks(version.digest), version))

    def identify(self, path: str, *, keep: bool = False) -> Version | None:
        """The version at `path`, which is not followed. With `keep`, its content is stored."""
        return self.version_of(path, look(path), keep)

    def version_of(self, path: str, found: os.stat_result | None, keep: bool) -> Version | None:
        """As `identify`, where the path has been looked at already."""
        if not found:
            return None
        mode = _MODES.setdefault(found.st_mode, found.st_mode)
        if stat.S_ISLNK(mode):
            target = os.fsencode(os.readlink(path))
            digest = self.put(target) if keep else digest_of(target)
            return Version(stat.S_IFLNK | 0o777, digest, len(target))
        if not stat.S_ISREG(mode):
            return Version(mode) if is_content(mode) else None
        # No more than the size that was seen is read, as another process may be appending.
        size = found.st_size
        if size < CHUNK:
            data = _start_of(path, size) if size else b""
            digest = self.put(data) if keep else digest_of(data)
            return Version(mode, digest, len(data), found.st_mtime_ns)
        with _opened(path) as file:
            digest = digest_of_stream(_first(file, size), size)
        version = Version(mode, digest, size, found.st_mtime_ns)
        if keep:
            self.keep(version, path)
        return version

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        # Comparing finds a copy that a power cut or a failing disk has damaged.
        with suppress(FileNotFoundError):
            if _start_of(self.location(digest), len(data) + 1) == data:
                return digest
        with self._writing(self.location(digest)) as (file, _):
            write_sparse(file, [data])
        return digest

    def keep(self, version: Version, source: str) -> None:
        """Store a copy of the file `source`, unless a sound one is stored."""
        if self.is_sound(version):
            return
        try:
            with _opened(source) as original:
                self._copy(version, original)
        except DamagedError:
            raise FailedError(f"{source} is being written; nothing was changed") from None

    def adopt(self, version: Version, source: str) -> None:
        """Store a file that nobody else will write to again, without copying it."""
        location = self.location(version.digest)
        os.makedirs(os.path.dirname(location), 0o700, exist_ok=True)
        with suppress(FileExistsError):
            os.link(source, location)
            self.added += disk_bytes(os.lstat(location))

    def make_durable(self, digests: Iterable[str]) -> None:
        for digest in digests:
            names = [self.location(digest)]
            if blocks := self.blocks(digest):
                names = [names[0] + BLOCK_LIST, *map(self.location, set(blocks))]
            for name in names:
                with open(name, "rb", buffering=0) as file:
                    os.fsync(file.fileno())

    def _stored(self, digest: str) -> Iterator[bytes]:
        is_whole = os.access(self.location(digest), os.F_OK)
        for name in [digest] if is_whole else (self.blocks(digest) or [digest]):
            with open(self.location(name), "rb", buffering=0) as file:
                yield from chunks_of(file)

    def _copy(self, version: Version, original: BinaryIO) -> None:
        location = self.location(version.digest)
        chunks = _verified(_first(original, version.size), version)
        if version.size < LARGE or self._can_clone(original):
            clone_of = original if version.size >= CHUNK else None
            with self._writing(location, clone_of) as (file, is_clone):
                if is_clone:
                    file.truncate(version.size)
                    _verify(chunks_of(file), version)
                else:
                    write_sparse(file, chunks)
            return
        blocks = [self.put(chunk) for chunk in chunks]
        with self._writing(location + BLOCK_LIST) as (file, _):
            file.write("\n".join(blocks).encode())
        remove_tree(location)  # if there is one, it is damaged

    def _can_clone(self, original: BinaryIO) -> bool:
        with new_file(probe := self.scratch.new_path(), original) as (_, is_clone):
            os.unlink(probe)
        return is_clone

    @contextmanager
    def _writing(
        self, target: str, clone_of: BinaryIO | None = None
    ) -> Iterator[tuple[BinaryIO, bool]]:
        draft = f"{target}.{os.urandom(4).hex()}"
        if not os.path.isdir(folder := os.path.dirname(target)):
            os.makedirs(folder, 0o700, exist_ok=True)
        try:
            with new_file(draft, clone_of) as opened:
                yield opened
            os.replace(draft, target)
        except BaseException:
            remove_tree(draft)
            raise
        self.added += disk_bytes(os.lstat(target))


def _verified(chunks: Iterable[bytes], version: Version) -> Iterator[bytes]:
    """The version's bytes. Raises DamagedError after the last of them, if they were others."""
    hashed, left = _hasher(version.size), version.size
    for chunk in chunks:
        hashed.update(chunk[:left])
        yield chunk[:left]
        left = max(0, left - len(chunk))
    if hashed.hexdigest() != version.digest:
        raise DamagedError(f"version {version.digest} is damaged")


def _verify(chunks: Iterable[bytes], version: Version) -> None:
    if digest_of_stream(chunks, version.size) != version.digest:
        raise DamagedError(f"version {version.digest} is damaged")


def _first(file: BinaryIO, size: int) -> Iterator[bytes]:
    while size and (chunk := file.read(min(size, CHUNK))):
        size -= len(chunk)
        yield chunk


def _start_of(path: str, size: int) -> bytes:
    descriptor = _open(path)
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


def _opened(path: str) -> BinaryIO:
    return open(_open(path), "rb", buffering=0)


def _open(path: str) -> int:
    """An owner can read a file whose mode says otherwise, by lending it the permission."""
    try:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except PermissionError:
        found = os.lstat(path)
        if found.st_mode & stat.S_IRUSR or found.st_uid != os.geteuid():
            raise
    os.chmod(path, stat.S_IMODE(found.st_mode) | stat.S_IRUSR)
    try:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    finally:
        os.chmod(path, stat.S_IMODE(found.st_mode))
