"""Linux: /proc, leases and reflinks.

Importing psutil would cost a command more than all of this does.
"""

import fcntl
import os
import signal
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from casel.sandboxes.system import linux_numbers

if TYPE_CHECKING:
    from socket import socket

    from casel.sandboxes.inotify import Inotify

MAX_PATH_BYTES = 3000  # of the system's 4,096; the rest is for a copy's own prefix
BIRTH_TIMES_ARE_FIXED = True  # no program can give a new file an old one
COPY_TREE = ("cp", "-dR", "--preserve=mode,timestamps,links")  # to a path that does not exist
# These start with no dot, and yet hold the settings and logins of programs.
PRIVATE_HOME_FOLDERS: tuple[str, ...] = ("snap",)
# Where else in the home folder a program may keep what it keeps under one of these on Linux.
HOME_ALIASES: tuple[tuple[str, str], ...] = ()
_FICLONE = 0x40049409


def boot_id() -> str:
    """Differs after a restart."""
    with suppress(FileNotFoundError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read()
    return "unknown"


def create_clone(source: int, target: str, mode: int) -> tuple[int, bool]:
    """Open a new file. It has the blocks of `source` and True if the disk can, or else is empty."""
    descriptor = os.open(target, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
    try:
        fcntl.ioctl(descriptor, _FICLONE, source)
    except OSError:
        return descriptor, False
    return descriptor, True


def sync(descriptor: int) -> None:
    """Return once the file would outlive a power cut."""
    os.fsync(descriptor)


def birth_time(path: str) -> int:
    """When the inode was made, in nanoseconds; 0 where the system does not tell."""
    import ctypes  # Python has no statx before 3.15
    import struct

    found, wanted = ctypes.create_string_buffer(256), 0x800  # STATX_BTIME
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if not statx or statx(-100, os.fsencode(path), 0, wanted, found):  # AT_FDCWD
        return 0
    known, seconds, nanoseconds = struct.unpack_from("=I76xqI", found)
    return int(seconds * 10**9 + nanoseconds) if known & wanted else 0


def attribute_names(path: str) -> Collection[str]:
    """Of the extended attributes that hold Linux's access lists and an overlay's marks."""
    with suppress(OSError):  # the disk has none
        return os.listxattr(path, follow_symlinks=False)
    return ()


def remove_attribute(path: str, name: str) -> None:
    os.removexattr(path, name, follow_symlinks=False)


def copy_attributes(model: str, path: str) -> None:
    """Extended attributes and access lists, as far as they can be set."""
    for name in attribute_names(model):
        if name != "security.capability":  # any write drops it
            with suppress(OSError):
                os.setxattr(path, name, os.getxattr(model, name))


def is_open(path: str, found: os.stat_result, for_writing: bool) -> bool:
    """Whether any process has this regular file open. False for a file of another owner."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            # Opening a leased file signals its holder, by default with a signal that kills.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            lease = fcntl.F_RDLCK if for_writing else fcntl.F_WRLCK
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, lease)
        finally:
            os.close(descriptor)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def holders(file: os.stat_result) -> list[int]:
    """The processes that have it open. By inode: a job may know the file by another path."""
    return [pid for pid in _processes() if _has_open(pid, file)]


def bytes_written() -> dict[int, int]:
    """So far, to any file, by each process for which the system tells."""
    counts = {}
    for pid in _processes():
        with suppress(OSError, IndexError), open(f"/proc/{pid}/io", "rb", buffering=0) as file:
            counts[pid] = int(file.read(200).partition(b"wchar:")[2].split()[0])
    return counts


def working_folders() -> set[str]:
    """The current folders of the processes that can be seen."""
    found = set()
    for pid in _processes():
        with suppress(OSError):
            found.add(os.readlink(f"/proc/{pid}/cwd"))
    return found


def listening_ports() -> set[int]:
    """The TCP ports at which something listens."""
    ports = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError), open(table) as file:
            rows = map(str.split, file)
            ports |= {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A"}
    return ports


def connect_in(connection: "socket", folder: str, name: str) -> None:
    """Connect to a Unix socket, though its path is longer than the 107 bytes of an address."""
    descriptor = os.open(folder, linux_numbers.O_PATH | os.O_DIRECTORY)
    try:
        connection.connect(f"/proc/self/fd/{descriptor}/{name}")
    finally:
        os.close(descriptor)


def file_events() -> "Inotify | None":
    """None where the system cannot tell of each event at once."""
    from casel.sandboxes.inotify import Inotify

    return Inotify()


def _processes() -> list[int]:
    with suppress(FileNotFoundError):
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return []


def _has_open(pid: int, file: os.stat_result) -> bool:
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.path.samestat(os.stat(f"/proc/{pid}/fd/{name}"), file):
                    return True
    return False
