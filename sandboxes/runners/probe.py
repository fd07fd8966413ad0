"""Find out, by trying, what bubblewrap can do with a workspace on this machine."""

import os
from contextlib import suppress
from typing import NamedTuple

from casel.sandboxes.base import Command, Mount
from casel.sandboxes.files import path_key, remove_tree, slot, write_file
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.bubblewrap import Bubblewrap, StartError


class Abilities(NamedTuple):
    confines: bool
    overlays: str  # who mounts them: "bwrap", "unshare", or "" for nobody
    obstacle: str = ""


def abilities(folders: Folders, *, again: bool = False) -> Abilities:
    """A full success is remembered until bubblewrap changes or the machine restarts."""
    program = _find("bwrap")
    if not program:
        return Abilities(False, "", "bubblewrap (bwrap) is not installed")
    with open("/proc/sys/kernel/random/boot_id") as boot:
        key = f"{boot.read().strip()} {os.stat(program).st_ctime_ns} {os.getuid()}"
    stored = os.path.join(folders.views, "probe")
    if not again and os.path.exists(stored):
        with open(stored) as file:
            known, _, overlays = file.read().partition("\n")
        if known == key and overlays:
            return Abilities(True, overlays)
    found = _try_all(folders)
    with open(stored, "w") as file:
        file.write(f"{key}\n{found.overlays}")
    if found.confines:
        write_file(f"{stored}.worked", b"")
    return found


def must_announce(folders: Folders, obstacle: str) -> bool:
    """Once for each obstacle; but for every command where the sandbox used to work."""
    stored = os.path.join(folders.views, "probe")
    if os.path.exists(f"{stored}.worked"):
        return True
    with suppress(FileExistsError), open(f"{stored}.announced.{path_key(obstacle)}", "x"):
        return True
    return False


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
    with slot(os.path.join(folders.views, "overlays")) as place:
        layer = os.path.join(place, "probe")
        remove_tree(layer)
        # Deleting needs whiteouts and extended attributes, which not every file system has.
        command = Command(("sh", "-c", "mkdir .casel-probe && rmdir .casel-probe"), folders.root)
        mount = Mount(folders.root, folders.root, "copy", layer)
        if not overlays:
            command, mount = Command(("true",), "/"), mount._replace(access="read")
        try:
            result = Bubblewrap(folders, overlays).run(command, [mount])
            if overlays:
                os.setxattr(layer, "user.casel", b"")
        except StartError as error:
            return error.obstacle
        except OSError as error:
            return str(error)
        finally:
            remove_tree(layer)
    if result.exit_code:
        return result.stderr.strip() or "the probe failed"
    return ""


def _find(program: str) -> str | None:
    paths = (os.path.join(folder, program) for folder in os.get_exec_path())
    return next((path for path in paths if os.access(path, os.X_OK)), None)
