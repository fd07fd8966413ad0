"""Judge the calls on files that Landlock does not.

It never judges a change of mode, owner, times or attributes. Nor can it except a path from a
writable folder, so with such a path the calls that open, make and remove files are judged too.
"""

import errno
import os
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from casel.sandboxes.files import is_within
from casel.sandboxes.runners.landlock import kernel, ruleset
from casel.sandboxes.runners.landlock.monitor import Call, Handler, refusal
from casel.sandboxes.runners.landlock.seccomp import ALLOW, ASK, Rule, Test, fail
from casel.sandboxes.runners.path_rules import PathRules
from casel.sandboxes.system.linux_numbers import O_PATH

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = -100, 0x100, 0x400
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OWN_PATHS = (
    ("/proc/self", ""),
    ("/proc/thread-self", ""),
    ("/dev/fd", "/fd"),
    ("/dev/stdin", "/fd/0"),
    ("/dev/stdout", "/fd/1"),
    ("/dev/stderr", "/fd/2"),
)


class Operand(NamedTuple):
    """Which arguments of a call name a file."""

    descriptor: int | None
    path: int | None
    follows: bool = False  # a link at the end of the path
    flags: int | None = None  # which may turn that around


_PATH, _LINK, _OPEN_FILE = Operand(None, 0, True), Operand(None, 0), Operand(0, None)
_PATH_AT, _LINK_AT = Operand(0, 1, True), Operand(0, 1)
_ATTRIBUTES = {
    **dict.fromkeys(("chmod", "chown", "utime", "utimes", "setxattr", "removexattr"), _PATH),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), _LINK),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), _OPEN_FILE),
    **dict.fromkeys(("fchmodat", "futimesat"), _PATH_AT),
    **dict.fromkeys(("fchmodat2", "utimensat"), Operand(0, 1, True, 3)),
    "fchownat": Operand(0, 1, True, 4),
    "truncate": _PATH,
}
_MAKES = {
    **dict.fromkeys(("mkdir", "mknod"), _LINK),
    **dict.fromkeys(("mkdirat", "mknodat"), _LINK_AT),
    "symlink": Operand(None, 1),
    "symlinkat": Operand(1, 2),
}
_REMOVES = {"unlink": _LINK, "rmdir": _LINK, "unlinkat": _LINK_AT}
_MOVES = {
    **dict.fromkeys(("rename", "link"), (_LINK, Operand(None, 1))),
    **dict.fromkeys(("renameat", "renameat2"), (_LINK_AT, Operand(2, 3))),
    "linkat": (Operand(0, 1, False, 4), Operand(2, 3)),
}
_OPENS = {"open": (_PATH, 1), "openat": (_PATH_AT, 2)}  # and the argument with the flags


class File(NamedTuple):
    reachable: str  # a path by which this process finds it
    real: str  # not absolute for a pipe or a socket
    exists: bool


class FileCalls:
    def __init__(self, rules: PathRules, abi: int) -> None:
        self._rules = rules
        self._abi = abi
        self._exceptions = ruleset.exceptions(rules)
        self.judges_reads = any(
            access == "deny" and os.path.exists(path) for path, access in self._exceptions.items()
        )

    def filter(self) -> Iterator[Rule]:
        yield from (Rule(name, ASK) for name in _ATTRIBUTES)
        if self._exceptions or self._abi < ruleset.ABI_WITH_MOVES:
            yield from (Rule(name, ASK) for name in _MOVES)
        judged = 0
        if self._exceptions:
            yield from (Rule(name, ASK) for name in (*_MAKES, *_REMOVES, "creat"))
            judged |= _WRITING
        if any(map(os.path.isdir, self._rules.hidden)):
            judged |= os.O_DIRECTORY
        for name, (_, flags) in _OPENS.items():
            if self._abi < ruleset.ABI_WITH_TRUNCATE:
                only_empties = Test(flags, os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE)
                yield Rule(name, fail(errno.EACCES), (only_empties,))
            if not self.judges_reads:
                yield Rule(name, ALLOW, (Test(flags, 0, judged),))
            yield Rule(name, ASK)
        if judged or self._abi < ruleset.ABI_WITH_TRUNCATE:
            yield Rule("openat2", fail(errno.ENOSYS))  # its flags are out of a filter's sight

    def handlers(self) -> dict[str, Handler]:
        return {
            **{name: partial(self._change, one) for name, one in _ATTRIBUTES.items()},
            **{name: partial(self._change, one) for name, one in _REMOVES.items()},
            **{name: partial(self._make, one) for name, one in _MAKES.items()},
            **{name: partial(self._move, name) for name in _MOVES},
            **{name: partial(self._open, *one) for name, one in _OPENS.items()},
            "creat": partial(self._open, _PATH, None),
        }

    def _change(self, operand: Operand, call: Call) -> None:
        if not (file := _file(call, operand)).exists:
            raise refusal(errno.ENOENT)
        self._require_writable(file)

    def _make(self, operand: Operand, call: Call) -> None:
        if not (file := _file(call, operand)).exists:  # `mkdir -p` needs the kernel's own error
            self._require_writable(file)

    def _open(self, operand: Operand, flags_index: int | None, call: Call) -> None:
        flags = _WRITING if flags_index is None else call.integer(flags_index)
        if flags & O_PATH:
            return
        file = _file(call, operand._replace(follows=not flags & os.O_NOFOLLOW))
        if any(is_within(file.real, path) for path in self._rules.hidden):
            raise refusal(errno.EACCES)
        if not file.real.startswith("/") or file.real.startswith(("/dev/", "/proc/", "/memfd:")):
            return  # Landlock judges these
        if flags & _WRITING:
            self._require_writable(file)
        elif self._rules.of(file.real) == "deny" and os.path.isfile(file.real):
            raise refusal(errno.EACCES)

    def _move(self, name: str, call: Call) -> int | None:
        source, target = (_file(call, operand) for operand in _MOVES[name])
        is_link = name.startswith("link")
        if not source.exists:
            raise refusal(errno.ENOENT)
        if is_link and not self._is_writable(source):
            raise refusal(errno.EXDEV)  # programs then copy it
        for file in (source, target):
            self._require_writable(file)
            inside = (path for path in self._exceptions if is_within(path, file.real))
            if any(map(os.path.lexists, inside)):
                raise refusal(errno.EBUSY)
        if self._abi >= ruleset.ABI_WITH_MOVES:
            return None
        paths = (_AT_FDCWD, os.fsencode(source.reachable), _AT_FDCWD, os.fsencode(target.reachable))
        flags = call.integer(4) if name in ("linkat", "renameat2") else 0
        if not is_link:
            return kernel.call("renameat2", *paths, flags)
        return kernel.call("linkat", *paths, flags & _AT_SYMLINK_FOLLOW)

    def _is_writable(self, file: File) -> bool:
        has_no_name = not file.real.startswith("/") or file.real.startswith("/memfd:")
        return has_no_name or self._rules.of(file.real) == "write"

    def _require_writable(self, file: File) -> None:
        if not self._is_writable(file):
            raise refusal(errno.EROFS)


def as_seen_by(pid: int, path: str, descriptor: int = _AT_FDCWD) -> str:
    """A path by which this process finds what another finds at `path`."""
    if not path.startswith("/"):
        start = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
        return f"/proc/{pid}/{start}/{path}" if path else f"/proc/{pid}/{start}"
    if path.startswith(("/proc/", "/dev/")):
        for own, meant in _OWN_PATHS:
            if is_within(path, own):
                return f"/proc/{pid}{meant}{path.removeprefix(own)}"
    return path


def _file(call: Call, operand: Operand) -> File:
    descriptor = _AT_FDCWD if operand.descriptor is None else call.integer(operand.descriptor)
    path = ""
    if operand.path is not None and call.arguments[operand.path]:
        path = call.text(operand.path)
    if not path and descriptor == _AT_FDCWD and operand.flags is None:
        raise refusal(errno.ENOENT)
    follows = operand.follows
    if operand.flags is not None:
        opposite = _AT_SYMLINK_NOFOLLOW if follows else _AT_SYMLINK_FOLLOW
        follows ^= bool(call.integer(operand.flags) & opposite)
    follows |= not path
    reachable = as_seen_by(call.pid, path, descriptor)
    try:
        return File(reachable, _real(reachable, follows), True)
    except FileNotFoundError:
        if not path:
            raise refusal(errno.EBADF) from None
    if follows and os.path.islink(reachable):
        return File(reachable, os.path.realpath(reachable), False)
    folder, name = os.path.split(reachable.rstrip("/"))
    return File(reachable, os.path.join(_real(folder, True), name), False)


def _real(path: str, follows: bool) -> str:
    """The kernel resolves a path many times faster than `os.path.realpath`."""
    descriptor = os.open(path, O_PATH if follows else O_PATH | os.O_NOFOLLOW)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
