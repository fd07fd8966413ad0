"""The files that hooks and settings lead to, cached until a file that was read for that changes."""

import json
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from casel.harness.journal.paths import looks_built
from casel.sandboxes import debug
from casel.sandboxes.files import stamp_of, write_file
from casel.sandboxes.names import folded

_FORMAT = 4
# These say where the user's own settings and programs are.
_VARIABLES = (
    *("HOME", "PATH", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"),
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
)


class Targets:
    def __init__(self, root: str, state_folder: str, paths: Iterable[str]) -> None:
        """`paths` are those that will be asked about; the repositories around them count too."""
        self._root = root
        key = [_FORMAT, root, *map(os.environ.get, _VARIABLES)]
        # A host's hooks and its shell can differ in PATH, so each gets a file of its own.
        cache = f"{state_folder}/protected-{zlib.crc32(ascii(key).encode()):08x}.json"
        nested, found = _checkouts_around(root, paths), _read(cache)
        if not (found.get("key") == key and _is_current(found, nested)):
            from casel.harness.effects.protected_search import Search

            known = nested.union(found.get("checkouts", ()))
            with debug.timed("effects", "searched for what hooks and settings lead to"):
                found = {"key": key, **Search(root, known, stamp).found}
            with suppress(OSError):  # a full disk only costs the next search
                write_file(cache, json.dumps(found).encode())
        self._files: dict[str, str] = found["files"]
        self._folders: dict[str, str] = found["folders"]
        self._inodes: dict[str, str] = found["inodes"]
        self._of_root: list[str] = found["of_root"]
        self._spelled: list[str] = found["spelled"]

    def existing_files(self) -> list[str]:
        """Absolute paths, less tools that an install or a build writes."""
        paths = (path for path in self._spelled if os.path.isfile(path))
        return [path for path in paths if not looks_built(os.path.relpath(path, self._root))]

    def controlled_by(self, path: str) -> str | None:
        full = self._full(path)
        if what := self._files.get(folded(full)):
            return what
        if self._inodes:
            with suppress(OSError):
                found = os.lstat(full)
                return self._inodes.get(f"{found.st_dev}:{found.st_ino}")
        return None

    def controlled_under(self, path: str) -> str | None:
        """What a link at this folder's path would redirect."""
        return self._folders.get(folded(self._full(path)))

    def serves_the_workspace(self, path: str) -> bool:
        """Whether the workspace's own hooks or settings lead to it, and not only nested ones."""
        return folded(self._full(path)) in self._of_root

    def _full(self, path: str) -> str:
        if path.startswith(("/", "../")):
            return os.path.normpath(os.path.join(self._root, path))
        return f"{self._root}/{path}"


def stamp(path: str, whole: bool) -> list[int] | None:
    """Changes with a file or a link. For a folder, it changes with its entries only if `whole`."""
    try:
        found = os.lstat(path)
    except (OSError, ValueError):
        return None
    return [found.st_mode, found.st_ctime_ns] if whole else list(stamp_of(found))


def _read(cache: str) -> dict[str, Any]:
    try:
        with open(cache, "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return {}


def _is_current(found: dict[str, Any], nested: set[str]) -> bool:
    unchanged = (stamp(path, whole) == seen for path, whole, seen in found["stamps"])
    return nested.issubset(found["checkouts"]) and all(unchanged)


def _checkouts_around(root: str, paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        if path.startswith(("/", "../")):
            continue
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return {f"{root}/{folder}" for folder in folders if os.path.lexists(f"{root}/{folder}/.git")}
