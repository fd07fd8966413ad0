"""Write single files and folders of a kept copy."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from casel.sandboxes import files
from casel.sandboxes.files import Stamp, look, remove_tree

_AMBIGUOUS = re.compile(rb"[A-Z%\x80-\xff]")
_LONGEST_NAME = 255


class Copier:
    def __init__(self, source: str, copy: str, *, encodes_names: bool) -> None:
        """With `encodes_names`, files keep apart in the copy whatever its disk ignores in names."""
        self._source = source
        self._copy = copy
        self._encodes_names = encodes_names

    def place_of(self, path: str) -> str:
        if self._encodes_names:
            path = "/".join(map(_encoded, path.split("/")))
        return f"{self._copy}/{path}"

    @contextmanager
    def opened_folders(self, paths: Iterable[str]) -> Iterator[dict[str, int]]:
        """Make their parents writable. The block keeps the modes that the folders end with."""
        modes = {"": stat.S_IMODE(os.stat(self._source).st_mode) | 0o700}
        os.chmod(self._copy, 0o700)
        for folder in sorted(set(map(os.path.dirname, paths)) - {""}):
            full = self.place_of(folder)
            # A command may have left a link in a folder's place.
            if os.path.isdir(full) and os.path.realpath(full) == full:
                modes[folder] = stat.S_IMODE(os.stat(full).st_mode)
                os.chmod(full, 0o700)
        yield modes
        for folder in sorted(modes, reverse=True):
            os.chmod(self.place_of(folder), modes[folder])

    def folder_mode(self, path: str, stamp: Stamp) -> int:
        if os.access(f"{self._source}/{path}", os.R_OK):
            return stat.S_IMODE(stamp[0]) | 0o500
        return 0o500

    def copy(self, path: str, wanted: Stamp | None) -> bool:
        """False if it has vanished or cannot be read; a command then does not see it."""
        source, target = f"{self._source}/{path}", self.place_of(path)
        present = look(target)
        if wanted and stat.S_ISDIR(wanted[0]) and present and stat.S_ISDIR(present.st_mode):
            os.chmod(target, 0o700)
            return True
        if present:
            remove_tree(target)
        if not wanted:
            return False
        mode, _, mtime, _, _ = wanted
        try:
            if stat.S_ISDIR(mode):
                os.mkdir(target, 0o700)
            elif stat.S_ISLNK(mode):
                os.symlink(os.readlink(source), target)
            elif stat.S_ISFIFO(mode):
                os.mkfifo(target, stat.S_IMODE(mode))
            else:
                files.copy_file(source, target)
                os.chmod(target, stat.S_IMODE(mode))
                os.utime(target, ns=(mtime, mtime))
        except (FileNotFoundError, PermissionError, IsADirectoryError):
            return False
        return True

    def copy_new_lines(self, path: str) -> bool:
        """False unless it is text that has only grown, going by both ends of the copy."""
        with (
            suppress(FileNotFoundError, PermissionError),
            open(f"{self._source}/{path}", "rb") as source,
            open(os.open(self.place_of(path), os.O_RDWR | os.O_NOFOLLOW), "r+b") as copy,
        ):
            if os.fstat(copy.fileno()).st_nlink > 1:
                return False  # the journal has taken it as a version
            size = copy.seek(0, os.SEEK_END)
            for offset in (0, max(0, size - files.PAGE)):
                page = os.pread(copy.fileno(), files.PAGE, offset)
                if b"\0" in page or page != os.pread(source.fileno(), len(page), offset):
                    return False
            source.seek(size)
            shutil.copyfileobj(source, copy)
            return True
        return False


def _encoded(name: str) -> str:
    """In lower-case ASCII. A suffix stays one, so that SQLite finds a database's `-wal`."""
    encoded = _AMBIGUOUS.sub(lambda found: b"%%%02x" % ord(found[0]), os.fsencode(name))
    if len(encoded) <= _LONGEST_NAME:
        return encoded.decode()
    from hashlib import sha256

    return f"%%{sha256(encoded).hexdigest()}"
