"""What a runner can enforce, by name. Each runner lists those that it does not."""

from typing import Literal

Protection = Literal[
    "writes",
    "attributes",
    "keys",
    "network",
    "loopback",
    "sockets",
    "signals",
    "processes",
    "names",
    "temporary",
    "caches",
    "resources",
]


# What each one means where it is enforced, and what is open where it is not.
TEXTS: dict[Protection, tuple[str, str]] = {
    "writes": (
        "files outside the workspace cannot be changed or deleted",
        "files outside the workspace: a script can change or delete them, and undo cannot help",
    ),
    "attributes": (
        "modes, owners and times of files outside the workspace cannot be changed",
        "the modes, owners and times of files outside the workspace",
    ),
    "keys": ("keys in your home folder cannot be read", "keys in your home folder"),
    "network": ("other machines are reached only through the proxy", "the network"),
    "loopback": ("your servers on localhost are out of reach", "your servers on localhost"),
    "sockets": (
        "Unix sockets of other programs are out of reach",
        "Unix sockets of other programs, such as Docker's",
    ),
    "signals": ("your other processes cannot be signalled", "your other processes, from `kill`"),
    "processes": (
        "your other processes cannot be listed",
        "the list of your processes, with their arguments",
    ),
    "names": ("hidden files cannot be listed", "the names and sizes of hidden files"),
    "temporary": (
        "a trial's writes to /tmp are held and undone",
        "/tmp: what a command changes there is neither held nor undone",
    ),
    "caches": (
        "your package caches cannot be changed",
        "the download caches of package managers, which commands share with you",
    ),
    "resources": (
        "memory and processes are capped",
        "memory and CPU, which only the docker backend caps",
    ),
}
ALL = frozenset(TEXTS)
# A runner that lacks one of these does not count as confined.
REQUIRED: frozenset[Protection] = frozenset({"writes", "keys", "network"})
# No runner has these unless it can mount.
NEED_MOUNTS: frozenset[Protection] = frozenset({"processes", "names", "temporary", "caches"})
