"""A folder for each container, locked while it is held. A free one names a container to remove.

An engine removes a container whose input is closed. This covers the rest: one that was never
started, one that outlived its engine's restart, and the files that were written for it.
"""

import fcntl
import json
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import locked, remove_tree

if TYPE_CHECKING:
    from casel.sandboxes.runners.container.engine import Address


def folder_of(sandbox: str, name: str = "") -> str:
    """`sandbox` is a project's `Folders.sandbox`."""
    return os.path.join(sandbox, "containers", name)


def claim(sandbox: str, name: str, address: "Address") -> int:
    """The container is wanted while the returned descriptor, or a copy, is open."""
    os.makedirs(folder_of(sandbox), 0o700, exist_ok=True)
    with locked(f"{sandbox}/containers.lock"):
        os.mkdir(folder := folder_of(sandbox, name), 0o700)
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        with open(f"{folder}/engine.json", "w") as file:
            json.dump(list(address), file)
    return lock


def remove_all(sandbox: str) -> None:
    """Those of an engine that does not answer stay for the next time."""
    if not os.path.isdir(folder_of(sandbox)):
        return
    with suppress(FileNotFoundError):
        with locked(f"{sandbox}/containers.lock"):
            names = os.listdir(folder_of(sandbox))
        # Podman removes no keeper before the containers that share its namespaces.
        for name in sorted(names, key=lambda name: "keeper" in name):
            with suppress(CaselError, OSError):
                _remove_if_free(folder_of(sandbox, name))


def _remove_if_free(folder: str) -> None:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        from casel.sandboxes.runners.container.engine import Address, Engine

        for name in set(os.listdir(folder)) - {"engine.json"}:
            remove_tree(f"{folder}/{name}")  # a copy of a settings file may hold a token
        with suppress(FileNotFoundError, ValueError), open(f"{folder}/engine.json") as file:
            engine = Engine(Address(*json.load(file)))
            with engine.errors("a container was not removed"), engine.api:
                engine.remove(os.path.basename(folder))
        remove_tree(folder)
    finally:
        os.close(lock)


if __name__ == "__main__":
    remove_all(sys.argv[1])
