"""A command's private home folder: the user's settings go in, and what it wrote is measured."""

import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from casel.sandboxes.files import is_within, look
from casel.sandboxes.runners import user_files
from casel.sandboxes.runners.mount_table import MountTable
from casel.sandboxes.runners.secrets import without_secrets

_MAX_SETTINGS_BYTES = 1 << 20
_MAX_ENTRIES = 300  # looked at after a command; a lasting private folder can grow without bound
_XDG = {".config/": "XDG_CONFIG_HOME", ".local/share/": "XDG_DATA_HOME"}


def existing(names: str, home: str) -> Iterator[str]:
    """The paths that exist among `names`, which are as in `user_files`."""
    for name in names.split():
        paths = [f"{home}/{name}"]
        if name.startswith("$"):
            variable, slash, rest = name[1:].partition("/")
            paths = [os.environ[variable] + slash + rest] if os.environ.get(variable) else []
        for prefix, variable in _XDG.items():
            if name.startswith(prefix) and variable in os.environ:
                paths.append(f"{os.environ[variable]}/{name.removeprefix(prefix)}")
        yield from (p for p in dict.fromkeys(paths) if p[:1] == "/" and os.access(p, os.F_OK))


def settings_files(home: str) -> Iterator[tuple[str, bytes, str]]:
    """Each one's path, its content and the programs that read it."""
    for names, programs in user_files.SETTINGS:
        for path in filter(os.path.isfile, existing(names, home)):
            with suppress(PermissionError), open(path, "rb") as file:
                yield path, file.read(_MAX_SETTINGS_BYTES), programs


def show_settings(table: MountTable, path: str, content: bytes, variables: Container[str]) -> bool:
    """Show a settings file without its secrets, and say whether it had any."""
    cleaned = without_secrets(content, variables)
    real = os.path.realpath(path)
    if cleaned != content or not (table.shows(path) and table.shows(real)):
        table.show_copy(path, cleaned)
    if cleaned != content and table.shows(real):
        table.show_copy(real, cleaned)
    return cleaned != content


def written(table: MountTable, folder: str, since: int) -> list[str]:
    """The files under `folder` that a command made, changed or deleted in its private home.

    `since` is a file time, taken after the table was built.
    """
    found = [path for path in table.copies if is_within(path, folder) and _differs(table, path)]
    waiting, looked_at = [folder], 0
    while waiting and looked_at < _MAX_ENTRIES:
        parent = waiting.pop(0)
        with suppress(OSError), os.scandir(table.private_path(parent) or "") as entries:
            for entry in entries:
                path, looked_at = f"{parent}/{entry.name}", looked_at + 1
                if path in table or path in table.copies or path in table.links:
                    continue
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    waiting.append(path)
                elif status.st_ctime_ns >= since and not stat.S_ISSOCK(status.st_mode):
                    found.append(path)
    return found


def _differs(table: MountTable, path: str) -> bool:
    place = table.private_path(path)
    if not place or not table.is_fresh(path):
        return False  # it was mounted read-only
    status = look(place)
    if not status or not stat.S_ISREG(status.st_mode):
        return True
    with suppress(PermissionError), open(place, "rb") as file:
        return file.read(_MAX_SETTINGS_BYTES + 1) != table.copies[path]
    return True


def installed(table: MountTable, home: str, since: int) -> list[str]:
    """The programs that a command installed into its private layer of a cache."""
    found = []
    for name in user_files.INSTALL_FOLDERS.split():
        with suppress(OSError), os.scandir(table.private_path(f"{home}/{name}") or "") as entries:
            new = (e for e in entries if e.stat(follow_symlinks=False).st_ctime_ns >= since)
            found += [f"{home}/{name}/{entry.name}" for entry in new if entry.name[0] != "."]
    return found


def is_incidental(path: str, home: str) -> bool:
    name = path.removeprefix(f"{home}/")
    if any(is_within(name, cache) for cache in user_files.CACHES.split()):
        return True
    patterns = user_files.INCIDENTAL.split()
    return any(fnmatchcase(name, p) or fnmatchcase(name, f"{p}/*") for p in patterns)


def copy_out(table: MountTable, path: str) -> None:
    """Make real what a command wrote at a `writable` path that could not be mounted."""
    import shutil

    place = table.private_path(path)
    if not place or not os.path.exists(place) or not table.stays_private(path, place):
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if os.path.isdir(place):
        shutil.copytree(place, path, symlinks=True, dirs_exist_ok=True)
    elif os.path.isfile(place) and os.path.exists(path):
        shutil.copyfile(place, path)
    elif os.path.isfile(place):
        shutil.copy2(place, path)
