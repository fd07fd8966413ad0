"""Versions of files, kept by their content."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import is_content, look

_CHUNK = 1 << 20


class Version(NamedTuple):
    mode: int
    digest: str = ""  # git's id for the content, or for a link's target; empty for a folder
    size: int = 0
    mtime: int = 0
    same_inode: bool = False  # it was written into the file that was there, not put in its place
    linked_to: str = ""  # a path that it was made a hard link to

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


class File(NamedTuple):
    """A new version, as a `check` sees it."""

    mode: int
    content: str  # the path of a file that holds the bytes, or a link's target


def same(one: Version | None, other: Version | None) -> bool:
    """Equal but for their times."""
    return (one and one[:2]) == (other and other[:2])


def digest_of(data: bytes) -> str:
    return digest_of_stream([data], len(data))


def digest_of_stream(chunks: Iterable[bytes], size: int) -> str:
    import hashlib  # loads OpenSSL, which a command that only reads never needs

    hashed = hashlib.sha1(b"blob %d\0" % size)
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.hexdigest()


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK):
        yield chunk


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.added = 0  # bytes, since the journal last counted them

    def path(self, digest: str) -> str:
        return f"{self.folder}/{digest[:2]}/{digest[2:]}"

    def read(self, digest: str, limit: int = -1) -> bytes:
        with open(self.path(digest), "rb") as file:
            return file.read(limit)

    def identify(self, path: str, *, keep: bool = False) -> Version | None:
        """The version at `path`, which is not followed. With `keep`, its content is stored."""
        found = look(path)
        if not found or not is_content(found.st_mode):
            return None
        if stat.S_ISLNK(found.st_mode):
            target = os.fsencode(os.readlink(path))
            digest = self.put(target) if keep else digest_of(target)
            return Version(stat.S_IFLNK | 0o777, digest, len(target))
        if not stat.S_ISREG(found.st_mode):
            return Version(found.st_mode)
        with _opened(path, found.st_mode) as file:
            if found.st_size < _CHUNK:
                data = file.read()
                digest, size = self.put(data) if keep else digest_of(data), len(data)
            else:
                digest, size = digest_of_stream(chunks_of(file), found.st_size), found.st_size
                if keep and not os.path.exists(self.path(digest)):
                    file.seek(0)
                    self._write(digest, chunks_of(file), size, path)
        return Version(found.st_mode, digest, size, found.st_mtime_ns)

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        # The size gives away a copy that a power cut left short.
        if (found := look(self.path(digest))) is None or found.st_size != len(data):
            self._write(digest, [data], len(data))
        return digest

    def make_durable(self, digests: Iterable[str]) -> None:
        for digest in digests:
            descriptor = os.open(self.path(digest), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _write(self, digest: str, chunks: Iterable[bytes], size: int, source: str = "") -> None:
        """Content from a `source` is hashed again, as the file may be changing."""
        target = self.path(digest)
        draft = f"{target}.{os.urandom(4).hex()}"
        if not os.path.isdir(folder := os.path.dirname(target)):
            os.makedirs(folder, 0o700, exist_ok=True)
        try:
            with open(draft, "wb") as file:
                if not source:
                    file.writelines(chunks)
                elif digest_of_stream((c for c in chunks if file.write(c)), size) != digest:
                    raise FailedError(f"{source} is being written; nothing was changed")
            os.replace(draft, target)
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(draft)
            raise
        self.added += size + 2048  # on average half a block goes to waste


@contextmanager
def _opened(path: str, mode: int) -> Iterator[BinaryIO]:
    """An owner can read a file whose mode says otherwise, by lending it the permission."""
    lend = not mode & stat.S_IRUSR and not os.access(path, os.R_OK)
    if lend:
        os.chmod(path, stat.S_IMODE(mode) | stat.S_IRUSR)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    finally:
        if lend:
            os.chmod(path, stat.S_IMODE(mode))
    with open(descriptor, "rb", buffering=0) as file:
        yield file
