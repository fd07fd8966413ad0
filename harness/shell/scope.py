"""What a shell knows at one point of a script, and the marks for what only running would tell.

A word is a string. The marks are Unicode noncharacters, which text does not hold.
"""

import os
from collections.abc import Mapping, Sequence
from itertools import islice

from casel.harness.text import word_set

UNKNOWN = "\ufdd0"
FETCHED = UNKNOWN + "\ufdd1"  # unknown, and it came from the network
UNSET, UNSET_END = "\ufdd2", "\ufdd3"  # around the name of a variable that has no value
MARKS = frozenset(map(chr, range(0xFDD0, 0xFDE0)))
MAX_VALUE = 4096  # or `a=$a$a`, repeated, would fill the memory
_MAX_ASSIGNED = 32

_SET_BY_BASH = word_set(
    "RANDOM SRANDOM SECONDS LINENO UID EUID PPID HOSTNAME OSTYPE REPLY OPTARG OLDPWD IFS _"
)


class Scope:
    def __init__(self, cwd: str, env: Mapping[str, str], parent: "Scope | None" = None) -> None:
        self.cwd = cwd
        self.env = env
        self.parent = parent
        self.variables: dict[str, str] = {}
        self.arguments: Sequence[str] | None = parent.arguments if parent else None
        self.sourced: bool = parent.sourced if parent else False  # unseen code may have set any
        self.pushed: list[str] = []

    def child(self) -> "Scope":
        return Scope(self.cwd, self.env, self)

    def snapshot(self) -> "Scope":
        """Its folder and latest variables, which the rest of the script no longer changes."""
        copy = Scope(self.cwd, self.env)
        copy.variables = self.assigned()
        return copy

    def get(self, name: str) -> str:
        scope: Scope | None = self
        while scope:
            if name in scope.variables:
                return scope.variables[name]
            scope = scope.parent
        if name == "!":
            return "%+"  # the latest background job
        if name == "PWD":
            return self.cwd
        if name in self.env:
            return self.env[name]
        if name == "HOME":
            return os.path.expanduser("~")
        if name == "TMPDIR":
            return "/tmp"
        if name.isdecimal() and len(name) < 3 and int(name) <= len(self.arguments or ()):
            if self.arguments and int(name):
                return self.arguments[int(name) - 1]
            return UNKNOWN
        is_special = not name.isidentifier() or name in _SET_BY_BASH or name.startswith("BASH")
        if is_special or self.sourced:
            return UNKNOWN
        return unset(name)

    def assigned(self) -> dict[str, str]:
        """The latest variables that the script itself has set."""
        inherited = self.parent.assigned() if self.parent else {}
        return inherited | dict(islice(reversed(self.variables.items()), _MAX_ASSIGNED))

    def set(self, name: str, value: str) -> None:
        self.variables[name] = value if len(value) <= MAX_VALUE else UNKNOWN

    def enter(self, folder: str) -> None:
        self.variables["OLDPWD"] = self.cwd
        self.cwd = locate(folder, self.cwd)


def locate(word: str, cwd: str) -> str:
    """The path that a word names; it starts with a mark where its start is not known."""
    path = word if word[:1] in MARKS else os.path.join(cwd, word)
    if len(path) > MAX_VALUE:
        return UNKNOWN
    if path[:1] in MARKS:
        return path
    return os.path.normpath(path)


def unset(name: str) -> str:
    return UNSET + name + UNSET_END


def unset_name(word: str) -> str:
    """The first variable in a word that has no value, if any."""
    return word.partition(UNSET)[2].partition(UNSET_END)[0]


def is_known(word: str) -> bool:
    return UNKNOWN not in word and UNSET not in word


def shown(word: str) -> str:
    marks = {UNKNOWN: "…", FETCHED[1]: "", UNSET: "${", UNSET_END: "}"}
    return word.translate(str.maketrans(marks))
