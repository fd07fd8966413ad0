"""Path rules as a Landlock ruleset, which can only grant: a folder's rights hold for all in it."""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from casel.sandboxes.files import parents, with_parents
from casel.sandboxes.runners.landlock import kernel
from casel.sandboxes.runners.path_rules import Access, PathRules
from casel.sandboxes.system.linux_numbers import O_PATH

ABI_WITH_MOVES = 2  # before it, no file can be moved or linked into another folder
ABI_WITH_TRUNCATE = 3
ABI_WITH_SCOPES = 6

# Listing is left open: many programs list each folder above their own.
_WRITE_FILE, _READ_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 2, 1 << 13, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_MAKE_AND_REMOVE = (1 << 13) - (1 << 4)
_OF_FILES = _WRITE_FILE | _READ_FILE | _TRUNCATE
_SCOPE_SIGNALS = 1 << 1
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")


def exceptions(rules: PathRules) -> dict[str, Access]:
    """The paths in a writable folder that are not writable. Only the monitor can guard these."""
    return {
        path: access
        for path, access in rules.access.items()
        if access != "write" and _is_in_writable_folder(rules, path)
    }


@contextmanager
def ruleset(rules: PathRules, abi: int, *, scopes_signals: bool) -> Iterator[int]:
    handled = _WRITE_FILE | _READ_FILE | _MAKE_AND_REMOVE
    if abi >= ABI_WITH_MOVES:
        handled |= _REFER
    if abi >= ABI_WITH_TRUNCATE:
        handled |= _TRUNCATE
    scopes = _SCOPE_SIGNALS if scopes_signals and abi >= ABI_WITH_SCOPES else 0
    settings = struct.pack("QQQ", handled, 0, scopes)
    descriptor = kernel.call("landlock_create_ruleset", settings, len(settings), 0)
    try:
        for path in _readable(rules):
            _grant(descriptor, path, _READ_FILE)
        for path, access in rules.access.items():
            if access == "write":
                _grant(descriptor, path, handled & ~_MAKE_DEVICES)
        for path in (*(f"/dev/{name}" for name in _DEVICES), *rules.devices):
            _grant(descriptor, path, handled & _OF_FILES)
        yield descriptor
    finally:
        os.close(descriptor)


def _readable(rules: PathRules) -> Iterator[str]:
    """A folder with a denied path in it is replaced by its other entries."""
    denied = (path for path, access in rules.access.items() if access == "deny")
    guarded = [p for p in denied if os.access(p, os.R_OK) and not _is_in_writable_folder(rules, p)]
    split = {"/", *(above for path in guarded for above in parents(path))}
    waiting = [path for path, access in rules.access.items() if access == "read"]
    while waiting:
        if (path := waiting.pop()) not in split:
            yield path
            continue
        with suppress(OSError), os.scandir(path) as entries:
            waiting += [
                e.path for e in entries if e.path not in rules.access and not e.is_symlink()
            ]


def _is_in_writable_folder(rules: PathRules, path: str) -> bool:
    return any(rules.access.get(above) == "write" for above in with_parents(path))


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, O_PATH | os.O_NOFOLLOW)
    except OSError:
        return  # it is gone, or out of the user's own reach
    try:
        if rights & ~_OF_FILES and not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _OF_FILES
        with suppress(OSError):  # some, such as a namespace's file, take no rule and stay closed
            kernel.call("landlock_add_rule", ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)
