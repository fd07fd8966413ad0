"""A real file system that ignores case and Unicode normal form, and keeps each name's spelling.

APFS does the same. Tests get it as the fixture `folding_disk`. To mount one by hand:

    python tests/folding_disk.py BACKING_FOLDER MOUNT_POINT &
    fusermount -u MOUNT_POINT
"""

import os
import subprocess
import sys
import tempfile
import unicodedata
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import need, need_program, wait_for


@pytest.fixture(scope="session")
def folding_mount(tmp_path_factory):
    need(os.access("/dev/fuse", os.W_OK), "FUSE, for a disk that ignores case")
    need(find_spec("mfusepy"), "mfusepy, for a disk that ignores case")
    need_program("fusermount")
    backing, point = tmp_path_factory.mktemp("backing"), tmp_path_factory.mktemp("folding")
    with subprocess.Popen([sys.executable, __file__, backing, point]) as server:
        wait_for(lambda: point.is_mount() or server.poll() is not None)
        need(point.is_mount(), "libfuse, and the right to mount with it")
        yield point
        subprocess.run(["fusermount", "-uz", point], check=True)
        server.kill()


@pytest.fixture
def folding_disk(request, tmp_path):
    """An empty folder on such a disk."""
    if os.path.exists(tmp_path.with_name(tmp_path.name.upper())):  # as on a Mac
        return Path(tempfile.mkdtemp(dir=tmp_path))
    return Path(tempfile.mkdtemp(dir=request.getfixturevalue("folding_mount")))


def serve(backing, point):
    import mfusepy

    files, removed = f"{backing}/files", f"{backing}/removed"
    for folder in (files, removed):
        os.makedirs(folder, exist_ok=True)

    def key(name):
        return unicodedata.normalize("NFD", name.casefold())

    def real(path):
        folder, _, name = path.rpartition("/")
        if name.startswith(".fuse_hidden"):  # libfuse's name for a removed file that is still open
            return f"{removed}/{name}"
        if not name or os.path.lexists(files + path):
            return files + path
        folder = real(folder)
        return f"{folder}/{next((n for n in os.listdir(folder) if key(n) == key(name)), name)}"

    def on_path(function):
        return lambda self, path, *arguments: function(real(path), *arguments)

    class Disk(mfusepy.Operations):
        use_ns = True
        chmod, mkdir, mknod = on_path(os.chmod), on_path(os.mkdir), on_path(os.mknod)
        chown, rmdir, unlink = on_path(os.lchown), on_path(os.rmdir), on_path(os.unlink)
        readlink, open = on_path(os.readlink), on_path(os.open)

        def getattr(self, path, descriptor=None):
            found = os.lstat(real(path))
            names = ("st_mode", "st_size", "st_ino", "st_nlink", "st_uid", "st_gid", "st_blocks")
            times = {f"st_{c}time": getattr(found, f"st_{c}time_ns") for c in "amc"}
            return {name: getattr(found, name) for name in names} | times

        def readdir(self, path, descriptor):
            with os.scandir(real(path)) as entries:
                return [".", "..", *((e.name, {"st_ino": e.inode()}, 0) for e in entries)]

        def create(self, path, mode, flags):
            return os.open(real(path), flags, mode)

        def read(self, path, size, offset, descriptor):
            return os.pread(descriptor, size, offset)

        def write(self, path, data, offset, descriptor):
            return os.pwrite(descriptor, data, offset)

        def release(self, path, descriptor):
            os.close(descriptor)

        def truncate(self, path, size, descriptor=None):
            os.truncate(real(path), size)

        def utimens(self, path, times=None):
            os.utime(real(path), follow_symlinks=False, **({"ns": times} if times else {}))

        def symlink(self, path, target):
            os.symlink(target, real(path))

        def link(self, path, existing):
            os.link(real(existing), real(path), follow_symlinks=False)

        def rename(self, old, new):
            source, target = real(old), real(new)
            if source == target:  # only the spelling changes
                target = f"{os.path.dirname(source)}/{os.path.basename(new)}"
            os.rename(source, target)

    os.umask(0)
    # The kernel does not know that two spellings are one file, so it must cache nothing.
    uncached = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    mfusepy.FUSE(Disk(), point, foreground=True, nothreads=True, use_ino=True, **uncached)


if __name__ == "__main__":
    serve(*map(os.path.abspath, sys.argv[1:]))
