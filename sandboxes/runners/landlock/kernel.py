"""The system calls that Python has no function for.

The libraries for Landlock need a process of their own, or `pidfd_getfd`, which Docker forbids.
"""

import ctypes
import os
import struct

MACHINE = os.uname().machine
MACHINES = ("x86_64", "aarch64")
ABI_VARIABLE = "CASEL_LANDLOCK_ABI"

# As on x86_64, and on aarch64, which lacks the older ones.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217),
    "capget": (125, 90),
    "capset": (126, 91),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "creat": (85, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "lchown": (94, None),
    "link": (86, None),
    "linkat": (265, 37),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_send_signal": (424, 424),
    "prctl": (157, 167),
    "prlimit64": (302, 261),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "request_key": (249, 218),
    "rmdir": (84, None),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "socket": (41, 198),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_CAPABILITY_VERSION = 0x20080522
_FILE_CAPABILITIES = 0b11011  # CHOWN, DAC_OVERRIDE, FOWNER and FSETID

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long


def numbers(machine: str) -> dict[str, int]:
    column = int(machine == "aarch64")
    return {name: number for name, row in _NUMBERS.items() if (number := row[column]) is not None}


NUMBERS = numbers(MACHINE)


def call(name: str, *arguments: object) -> int:
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    if (result := _syscall(ctypes.c_long(NUMBERS[name]), *words)) < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return int(result)


def soft_limit(pid: int, kind: int) -> int:
    """Not every build of Python has `resource.prlimit`."""
    limits = (ctypes.c_int64 * 2)()
    call("prlimit64", pid, kind, None, limits)
    return int(limits[0])


def landlock_abi() -> int:
    """The version of Landlock to use; 0 if there is none."""
    if MACHINE not in MACHINES or struct.calcsize("P") != 8:
        return 0
    try:
        offered = call("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0
    highest = os.environ.get(ABI_VARIABLE, "")
    return min(offered, int(highest)) if highest.isdecimal() else offered


def drop_privileges(*, keeps_file_rights: bool) -> None:
    """For this thread, and for all that it starts."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header, held = struct.pack("Ii", _CAPABILITY_VERSION, 0), ctypes.create_string_buffer(24)
    call("capget", header, held)
    kept = struct.unpack_from("I", held)[0] & _FILE_CAPABILITIES if keeps_file_rights else 0
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def adopt_orphans(adopts: bool) -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0)
