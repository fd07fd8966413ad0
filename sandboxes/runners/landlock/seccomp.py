"""Build a seccomp filter from rules, and install it."""

import ctypes
import errno
import struct
from collections.abc import Iterable
from typing import NamedTuple

from casel.sandboxes.runners.landlock import kernel

ALLOW = 0x7FFF0000
ASK = 0x7FC00000  # the monitor
_ERROR = 0x00050000
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_FIRST_X32_CALL = 0x40000000
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 1 << 2, 1 << 3, 1 << 5


class Test(NamedTuple):
    """Whether 32 bits of an argument, under a mask, have this value."""

    argument: int
    value: int
    mask: int = 0xFFFFFFFF
    high: bool = False


class Rule(NamedTuple):
    """Of those for a call, the first whose tests all hold decides. With none, it is allowed."""

    call: str
    action: int
    tests: tuple[Test, ...] = ()


def fail(number: int) -> int:
    return _ERROR | number


def is_null(argument: int) -> tuple[Test, Test]:
    return Test(argument, 0), Test(argument, 0, high=True)


def program(rules: Iterable[Rule], machine: str = kernel.MACHINE) -> bytes:
    """The calls of another architecture have other numbers, so they all fail."""
    numbers = kernel.numbers(machine)
    blocks: dict[int, list[bytes]] = {}
    for rule in rules:
        if rule.call in numbers:
            blocks.setdefault(numbers[rule.call], []).extend(_steps(rule))
    steps = [
        _step(_LOAD, 4),
        _step(_IF_EQUAL, _ARCHITECTURES[machine], skips=1),
        _step(_RETURN, fail(errno.ENOSYS)),
        _step(_LOAD, 0),
        _step(_IF_AT_LEAST, _FIRST_X32_CALL, else_skips=1),
        _step(_RETURN, fail(errno.ENOSYS)),
    ]
    allow = _step(_RETURN, ALLOW)
    for number, block in blocks.items():
        steps += [_step(_IF_EQUAL, number, else_skips=len(block) + 1), *block, allow]
    return b"".join([*steps, allow])


def install(code: bytes) -> int:
    """For this thread, and all that it starts. Returns the descriptor that the monitor reads."""
    steps = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(steps))
    flags = _SPEC_ALLOW | _NEW_LISTENER
    try:
        return kernel.call("seccomp", 1, flags | _WAIT_KILLABLE, header)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    # Before Linux 5.19, a signal can also interrupt a call that the monitor has taken up.
    return kernel.call("seccomp", 1, flags, header)


def _steps(rule: Rule) -> list[bytes]:
    steps = [_step(_RETURN, rule.action)]
    for test in reversed(rule.tests):
        steps[:0] = [
            _step(_LOAD, 16 + 8 * test.argument + 4 * test.high),
            _step(_AND, test.mask),
            _step(_IF_EQUAL, test.value, else_skips=len(steps)),
        ]
    return steps


def _step(code: int, operand: int, skips: int = 0, else_skips: int = 0) -> bytes:
    return struct.pack("HBBI", code, skips, else_skips, operand)
