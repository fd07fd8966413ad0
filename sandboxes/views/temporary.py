"""The user's temporary folders as a trial sees them: copy-on-write, like the workspace."""

import os
import re
import stat
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from casel.sandboxes import debug
from casel.sandboxes.base import Command, Mount, Result
from casel.sandboxes.files import is_within, look, remove_tree, walk
from casel.sandboxes.folders import Folders
from casel.sandboxes.views.base import Change, TemporaryChanges
from casel.sandboxes.views.layer import Layer

# What a partial copy holds, besides the entries that the command names.
_NEWEST_ENTRIES = 30
_MAX_FILES_OF_AN_ENTRY = 100
_MAX_BYTES_OF_AN_ENTRY = 1 << 20


def user_folders() -> list[str]:
    """/tmp, and the folder that TMPDIR names if it is another one and the user's own."""
    found = [os.path.realpath("/tmp")]
    chosen = os.environ.get("TMPDIR", "")
    if chosen.startswith("/") and not is_within(real := os.path.realpath(chosen), found[0]):
        is_own = os.path.isdir(real) and os.stat(real).st_uid == os.getuid()
        if is_own and real not in ("/", "/var/tmp", "/dev/shm", os.environ.get("XDG_RUNTIME_DIR")):
            found.append(real)
    return found


def shared_mounts(folders: Folders) -> tuple[Mount, ...]:
    """For `Command.temporary`. A folder that has another part to play is left out."""
    home = os.path.realpath(os.path.expanduser("~"))
    return tuple(
        Mount(folder, folder)
        for folder in user_folders()
        if folder != home and os.path.isdir(folder)
        if not is_within(folder, folders.root) and not is_within(folder, folders.state_home)
    )


def named_paths(text: str, folders: Sequence[str]) -> set[str]:
    """The paths under the folders that a command or a message spells out."""
    if chosen := os.environ.get("TMPDIR", "/tmp"):
        text = re.sub(r'\$TMPDIR\b"?|\$\{TMPDIR(:?-[^}]*)?\}"?', lambda _: chosen, text)
    found = set()
    for folder in folders:
        if folder.startswith("/private/"):  # on macOS, /tmp and /var are links to there
            usual = re.escape(folder.removeprefix("/private"))
            text = re.sub(rf"(?<![\w.~/]){usual}/", lambda path: f"/private{path[0]}", text)
        if f"{folder}/" in text:
            start = re.escape(folder)
            words = rf"""(?<='){start}/[^'\n]+(?=')|(?<="){start}/[^"\n]+(?=")"""
            found.update(re.findall(words, text))
            found.update(re.findall(rf"""(?<![\w.~/]){start}/[^\s'"`;|&<>(),:]+""", text))
    return set(map(os.path.normpath, found)) - set(folders)


def unmovable_folders(command: Command, result: Result) -> list[str]:
    """The temporary folders that, by its errors, the command could not rename."""
    lines = (result.stderr + result.stdout).splitlines()
    errors = "\n".join(line for line in lines if "ross-device link" in line or "EXDEV" in line)
    named = named_paths(errors, [mount.target for mount in command.temporary])
    return sorted(path for path in named if os.path.isdir(path) and os.path.realpath(path) == path)


class TemporaryView:
    def __init__(self, command: Command, layers: str) -> None:
        self._layers = layers
        self._started = time.time_ns()
        self._mounts = tuple(
            _overlay(command, mount.target, f"{layers}/{number}")
            for number, mount in enumerate(command.temporary)
        )
        self.command = command._replace(temporary=self._mounts)  # the one to run

    def changes(self) -> TemporaryChanges:
        found: list[Change] = []
        for mount in self._mounts:
            layer = Layer(mount.target, mount.layer, f"{mount.target}/", self._started)
            try:
                changes = list(layer.changes(enters_new_folders=False))
            except OSError as error:  # any program may be at work there
                return TemporaryChanges(obstacle=str(error))
            # In a partial copy, bubblewrap makes folders to mount on, with modes of its own.
            is_partial = mount.source != mount.target
            found += [c for c in changes if not (is_partial and _is_same_folder(c))]
        return TemporaryChanges(found, self._layers)


@contextmanager
def copy_on_write(command: Command, place: str) -> Iterator[TemporaryView]:
    """`place` is a folder that no other trial is using."""
    remove_tree(layers := f"{place}/temporary")
    try:
        yield TemporaryView(command, layers)
    finally:
        remove_tree(layers)


def _overlay(command: Command, folder: str, layer: str) -> Mount:
    os.makedirs(upper := f"{layer}/upper")
    os.chmod(upper, stat.S_IMODE(os.stat(folder).st_mode))
    for path in command.movable:
        if is_within(path, folder):
            _copy_up(path, folder, upper)
    if not (mount_points := _mount_points_under(folder)):
        return Mount(folder, folder, "copy", layer)
    # Without privileges, a folder that has mounts in it cannot be an overlay's lower one.
    debug.log("views", "%s holds mounts, so the trial gets a partial copy of it", folder)
    os.mkdir(copy := f"{layer}/partial")
    if entries := _entries_to_copy(command, folder, [*mount_points, layer, command.cwd]):
        _copy(["-t", copy, *entries])
    return Mount(copy, folder, "copy", layer)


def _copy(arguments: Sequence[str]) -> bool:
    line = ["cp", "-a", "--reflink=auto", *arguments]
    return subprocess.run(line, capture_output=True).returncode == 0


def _copy_up(path: str, folder: str, upper: str) -> None:
    """An overlay can rename a folder that is wholly in its upper one."""
    copy = upper + path.removeprefix(folder)
    if os.path.lexists(copy):
        return
    above = folder
    for name in os.path.dirname(path).removeprefix(folder).split("/")[1:]:
        above = f"{above}/{name}"
        os.makedirs(made := upper + above.removeprefix(folder), exist_ok=True)
        os.chmod(made, stat.S_IMODE(os.stat(above).st_mode))
    if _copy(["-T", path, copy]):
        os.setxattr(copy, "user.overlay.opaque", b"y")
    else:
        remove_tree(copy)


def _mount_points_under(folder: str) -> list[str]:
    with open("/proc/self/mounts", "rb") as file:
        table = file.read()
    if os.fsencode(f" {folder}/") not in table and " " not in folder:
        return []
    escaped = (line.split(b" ")[1] for line in table.splitlines())
    points = (re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), p) for p in escaped)
    return [point for point in map(os.fsdecode, points) if point.startswith(f"{folder}/")]


def _entries_to_copy(command: Command, folder: str, avoided: Sequence[str]) -> list[str]:
    """Those that the command names, and the user's newest small ones."""
    named = named_paths(command.argv[-1], [folder])
    entries = (f"{folder}/{name}" for name in os.listdir(folder))
    free = [path for path in entries if not any(is_within(other, path) for other in avoided)]
    chosen = [path for path in free if any(is_within(other, path) for other in named)]
    return [*filter(look, chosen), *newest_small([path for path in free if path not in chosen])]


def newest_small(entries: Sequence[str]) -> list[str]:
    """Of the user's own."""
    found = ((look(path), path) for path in entries)
    own = [(one.st_ctime_ns, path) for one, path in found if one and one.st_uid == os.getuid()]
    return [path for _, path in sorted(own, reverse=True)[:_NEWEST_ENTRIES] if _is_small(path)]


def _is_small(path: str) -> bool:
    inside = [] if os.path.islink(path) else list(islice(walk(path), _MAX_FILES_OF_AN_ENTRY))
    sizes = (found.st_size for one in (path, *(e.path for e in inside)) if (found := look(one)))
    return len(inside) < _MAX_FILES_OF_AN_ENTRY and sum(sizes) < _MAX_BYTES_OF_AN_ENTRY


def _is_same_folder(change: Change) -> bool:
    sides = (look(side) if side else None for side in (change.old, change.new))
    return all(side and stat.S_ISDIR(side.st_mode) for side in sides)
