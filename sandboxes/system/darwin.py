"""macOS: libproc, `clonefile` and psutil. `linux.py` says what each name means.

The numbers are those of XNU's headers. No Mac has run this yet.
"""

import ctypes
import fcntl
import os
import stat
import struct
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from socket import socket

    from casel.sandboxes.inotify import Inotify

MAX_PATH_BYTES = 700  # of 1,024
# A clone has its original's, and setting an earlier modification time moves it back.
BIRTH_TIMES_ARE_FIXED = False
COPY_TREE = ("/bin/cp", "-RPp")
PRIVATE_HOME_FOLDERS = ("Library",)
HOME_ALIASES = (
    (".cache/", "Library/Caches"),
    (".config/", "Library/Application Support"),
    (".config/", "Library/Preferences"),
    (".local/share/", "Library/Application Support"),
    (".local/share/pnpm/", "Library/pnpm"),
)

_libc = ctypes.CDLL(None, use_errno=True)
_AT_FDCWD, _CLONE_NOOWNERCOPY = -2, 2
_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4
_F_FULLFSYNC = 51
# A clone would have these flags too, and could then be neither changed nor removed.
_LOCKED = stat.UF_IMMUTABLE | stat.UF_APPEND | stat.SF_IMMUTABLE | stat.SF_APPEND
_PROC_PIDLISTFDS = _PROC_PIDFDVNODEINFO = _PROX_FDTYPE_VNODE = 1
_DESCRIPTOR = struct.Struct("=iI")  # proc_fdinfo: number, type
_OPEN_FILE = struct.Struct("=I20xI4xQ136x")  # vnode_fdinfo: flags, device, inode
_FWRITE, _O_EVTONLY = 2, 0x8000
_MAX_ADDRESS_BYTES = 103


def boot_id() -> str:
    # Not the time of the boot, which moves whenever the clock is set.
    found = ctypes.create_string_buffer(64)
    size = ctypes.c_size_t(len(found))
    _libc.sysctlbyname(b"kern.bootsessionuuid", found, ctypes.byref(size), None, ctypes.c_size_t())
    return found.value.decode() or "unknown"


def create_clone(source: int, target: str, mode: int) -> tuple[int, bool]:
    is_locked = getattr(os.fstat(source), "st_flags", 0) & _LOCKED
    if is_locked or _libc.fclonefileat(source, _AT_FDCWD, os.fsencode(target), _CLONE_NOOWNERCOPY):
        return os.open(target, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), False
    os.chmod(target, mode)
    os.utime(target)  # with its original's time, a build tool would take it for unchanged
    return os.open(target, os.O_RDWR), True


def sync(descriptor: int) -> None:
    try:
        fcntl.fcntl(descriptor, _F_FULLFSYNC)  # `fsync` leaves the data in the drive's cache
    except OSError:  # not every file system has it
        os.fsync(descriptor)


def birth_time(path: str) -> int:
    return int(getattr(os.stat(path), "st_birthtime", 0) * 1e9)


def attribute_names(path: str) -> Collection[str]:
    return ()


def remove_attribute(path: str, name: str) -> None:
    raise FileNotFoundError(f"{path} has no attribute {name}")


def copy_attributes(model: str, path: str) -> None:
    _libc.copyfile(os.fsencode(model), os.fsencode(path), None, _COPYFILE_ACL | _COPYFILE_XATTR)


class _OpenFiles(NamedTuple):
    by_inode: dict[tuple[int, int], dict[int, bool]]  # each process, and whether it may write
    listed_at: int
    trusted_until: float


_open_files = _OpenFiles({}, 0, 0.0)


def is_open(path: str, found: os.stat_result, for_writing: bool) -> bool:
    writes = _holders(found).values()
    return any(writes) if for_writing else bool(writes)


def holders(file: os.stat_result) -> list[int]:
    return list(_holders(file))


def _holders(file: os.stat_result) -> dict[int, bool]:
    """Every process must be asked, so one list answers for a run of files that have not changed."""
    global _open_files
    started = time.monotonic()
    if started > _open_files.trusted_until or file.st_ctime_ns > _open_files.listed_at:
        import psutil

        listed_at = time.time_ns()
        found: dict[tuple[int, int], dict[int, bool]] = {}
        for pid in psutil.pids():
            for flags, device, inode in _files_of(pid):
                if not flags & _O_EVTONLY:  # a file watcher only waits for events
                    writes = found.setdefault((device, inode), {})
                    writes[pid] = writes.get(pid, False) or bool(flags & _FWRITE)
        now = time.monotonic()
        _open_files = _OpenFiles(found, listed_at, now + 2 * (now - started))
    return _open_files.by_inode.get((file.st_dev & 0xFFFFFFFF, file.st_ino), {})


def _files_of(pid: int) -> Iterator[tuple[int, ...]]:
    """Nothing for another user's process. psutil does not tell here how a file was opened."""
    no_argument = ctypes.c_uint64()
    if (size := _libc.proc_pidinfo(pid, _PROC_PIDLISTFDS, no_argument, None, 0)) <= 0:
        return
    listing, file = ctypes.create_string_buffer(size), ctypes.create_string_buffer(_OPEN_FILE.size)
    size = _libc.proc_pidinfo(pid, _PROC_PIDLISTFDS, no_argument, listing, size)
    for descriptor, kind in _DESCRIPTOR.iter_unpack(listing.raw[: max(size, 0)]):
        if kind != _PROX_FDTYPE_VNODE:
            continue
        if _libc.proc_pidfdinfo(pid, descriptor, _PROC_PIDFDVNODEINFO, file, len(file)) > 0:
            yield _OPEN_FILE.unpack(file.raw)


def bytes_written() -> dict[int, int]:
    return {}


def working_folders() -> set[str]:
    import psutil

    return {folder for process in psutil.process_iter(["cwd"]) if (folder := process.info["cwd"])}


def listening_ports() -> set[int]:
    """Those of the user's own processes: only root may list the whole machine's."""
    import psutil

    ports = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            found = process.net_connections("tcp")
            ports |= {one.laddr.port for one in found if one.status == psutil.CONN_LISTEN}
    return ports


def connect_in(connection: "socket", folder: str, name: str) -> None:
    if len(os.fsencode(path := f"{folder}/{name}")) <= _MAX_ADDRESS_BYTES:
        connection.connect(path)
        return
    import tempfile

    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        os.symlink(folder, f"{short}/folder")
        connection.connect(f"{short}/folder/{name}")


def file_events() -> "Inotify | None":
    return None
