"""Find out, by trying, what bubblewrap can do with a workspace on this machine."""

import os
import sys
import time
from typing import NamedTuple

from casel.sandboxes.base import Mount
from casel.sandboxes.files import look, remove_tree, slot, write_file
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners import probe
from casel.sandboxes.runners.bubblewrap import Bubblewrap
from casel.sandboxes.system import system

_SECONDS_TO_TRUST_A_FAILURE = 600


class Abilities(NamedTuple):
    confines: bool
    overlays: str  # who mounts them: "bwrap", "unshare", or "" for nobody
    obstacle: str = ""


def abilities(folders: Folders, *, again: bool = False) -> Abilities:
    """A full success is remembered until bubblewrap changes or the machine restarts."""
    if sys.platform != "linux":
        return Abilities(False, "", "it needs Linux")
    if not (key := _key()):
        return Abilities(False, "", "bubblewrap (bwrap) is not installed")
    stored = os.path.join(folders.views, "probe")
    if not again:
        if overlays := probe.stored_for(stored, key):
            return Abilities(True, overlays)
        if obstacle := _recent_failure(folders, key):
            return Abilities(False, "", obstacle)
    found = _try_all(folders)
    write_file(stored, f"{key}\n{found.overlays}".encode())
    if found.confines:
        probe.note_success(folders)
        remove_tree(f"{stored}.failed")
    return found


def remember_failure(folders: Folders, obstacle: str) -> None:
    """For when another runner confines: each try costs more than a command does."""
    if (key := _key()) and not _recent_failure(folders, key):
        write_file(os.path.join(folders.views, "probe.failed"), f"{key}\n{obstacle}".encode())


def _recent_failure(folders: Folders, key: str) -> str:
    found = look(stored := os.path.join(folders.views, "probe.failed"))
    is_recent = found and 0 <= time.time() - found.st_mtime < _SECONDS_TO_TRUST_A_FAILURE
    return (probe.stored_for(stored, key) or "") if is_recent else ""


def _key() -> str:
    if not (program := _find("bwrap")):
        return ""
    return f"{system.boot_id().strip()} {os.stat(program).st_ctime_ns} {os.getuid()}"


def _try_all(folders: Folders) -> Abilities:
    """Overlays are tried first: where they work, so does confinement."""
    root = os.stat(folders.root)
    if root.st_uid != os.getuid():
        obstacle = "the workspace belongs to another user"
    elif root.st_gid != os.getgid():
        obstacle = "the workspace belongs to another group"
    else:
        obstacle = ""
        for overlays in filter(_find, ("bwrap", "unshare")):
            if not (obstacle := _try(folders, overlays)):
                return Abilities(True, overlays)
    if failure := _try(folders, ""):
        return Abilities(False, "", failure)
    return Abilities(True, "", obstacle)


def _try(folders: Folders, overlays: str) -> str:
    """What went wrong, if anything."""
    if not overlays:
        return probe.attempt(folders, Bubblewrap(folders, overlays)).obstacle
    with slot(os.path.join(folders.views, "overlays")) as place:
        layer = os.path.join(place, "probe")
        remove_tree(layer)
        # The probe deletes, which needs whiteouts and extended attributes. Not every disk has them.
        view = [Mount(folders.root, folders.root, "copy", layer)]
        try:
            if obstacle := probe.attempt(folders, Bubblewrap(folders, overlays), view).obstacle:
                return obstacle
            os.setxattr(layer, "user.casel", b"")
        except OSError as error:
            return str(error)
        finally:
            remove_tree(layer)
    return ""


def _find(program: str) -> str | None:
    paths = (os.path.join(folder, program) for folder in os.get_exec_path())
    return next((path for path in paths if os.access(path, os.X_OK)), None)
