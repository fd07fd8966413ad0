"""A command's private home folder: the user's settings go in, and what it wrote is measured."""

import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from casel.sandboxes.files import is_within
from casel.sandboxes.runners import user_files
from casel.sandboxes.runners.mount_table import MountTable, holds
from casel.sandboxes.runners.secrets import without_secrets
from casel.sandboxes.system import system

_MAX_SETTINGS_BYTES = 1 << 20
_MAX_ENTRIES = 300  # looked at after a command; a lasting private folder can grow without bound
_CERTIFICATE_SETTINGS = (b"cafile", b"cert", b"cainfo", b"ssl_verify", b"httpscafilepath")
_XDG = {
    ".config/": "XDG_CONFIG_HOME",
    ".local/share/": "XDG_DATA_HOME",
    ".cache/": "XDG_CACHE_HOME",
}


def existing(names: str, home: str) -> list[str]:
    """The paths that exist among `names`, which are as in `user_files`."""
    moved = [(prefix, os.environ[name]) for prefix, name in _XDG.items() if name in os.environ]
    moved += [(prefix, f"{home}/{folder}") for prefix, folder in system.HOME_ALIASES]
    paths = []
    for name in names.split():
        if name[0] != "$":
            paths.append(f"{home}/{name}")
        elif value := os.environ.get(name[1:].partition("/")[0]):
            paths.append(value + "".join(name.partition("/")[1:]))
        for prefix, folder in moved:
            if name.startswith(prefix):
                paths.append(f"{folder}/{name.removeprefix(prefix)}")
    return [path for path in dict.fromkeys(paths) if path[0] == "/" and os.access(path, os.F_OK)]


def settings_files(home: str) -> Iterator[tuple[str, bytes, str]]:
    """Each one's path, its content and the programs that read it."""
    for names, programs in user_files.SETTINGS:
        for path in filter(os.path.isfile, existing(names, home)):
            with suppress(PermissionError), open(path, "rb") as file:
                yield path, file.read(_MAX_SETTINGS_BYTES), programs


def certificates(content: bytes) -> list[str]:
    """The files of certificate authorities that a settings file names."""
    if not any(name in content.lower() for name in _CERTIFICATE_SETTINGS):
        return []
    found = []
    for line in content.replace(b"=", b" ").replace(b":", b" ").splitlines():
        name, _, value = line.strip().partition(b" ")
        if name.lower() in _CERTIFICATE_SETTINGS:
            found.append(os.path.expanduser(os.fsdecode(value.strip(b" \t\"'"))))
    return [path for path in found if os.path.isabs(path) and os.path.isfile(path)]


def show_settings(table: MountTable, path: str, content: bytes, variables: Container[str]) -> bool:
    """Show a settings file without its secrets, and say whether it had any."""
    cleaned = without_secrets(content, variables)
    real = table.real(path)
    if cleaned != content or not (table.shows(path) and table.shows(real)):
        table.show_copy(path, cleaned)
    if cleaned != content and table.shows(real):
        table.show_copy(real, cleaned)
    return cleaned != content


def written(table: MountTable, folder: str, since: int) -> list[str]:
    """The files under `folder` that a command made, changed or deleted in its private home.

    `since` is a file time, taken after the table was built.
    """
    found = [
        path
        for path, content in table.copies.items()
        if is_within(path, folder) and table.is_fresh(path)
        if not holds(table.private_path(path) or "", content)
    ]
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


def installed(table: MountTable, home: str, since: int) -> list[str]:
    """The programs that a command installed into its private layer of a cache."""
    found = []
    for name in user_files.INSTALL_FOLDERS.split():
        place = table.private_path(f"{home}/{name}")
        if not place or not os.access(place, os.F_OK):
            continue
        with suppress(OSError), os.scandir(place) as entries:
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
