"""The mounts of one command, and what they let it see of the host."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from casel.sandboxes.base import Mount
from casel.sandboxes.files import is_within, look, remove_tree, with_parents

_MAX_LINKS = 40  # as in Linux


class MountTable:
    can_mount = True

    def __init__(self, scratch: str, view: Sequence[Mount], *, over_host: bool) -> None:
        """`scratch` is emptied after the command. `view` is the workspace, which goes on top.

        `over_host` says that the host's files show wherever nothing is mounted.
        """
        self.scratch = scratch
        self.view = view
        self._view_folders = tuple(f"{mount.target.rstrip('/')}/" for mount in view)
        self.copies: dict[str, bytes] = {}  # by the path at which the command sees them
        self.links: dict[str, str] = {}
        self.over_host = over_host
        self._mounts: dict[str, Mount] = {}
        self._fresh: Mount | None = None
        self._not_links: set[str] = set()
        self._plain_folders: set[str] = set()

    def __contains__(self, target: str) -> bool:
        return target in self._mounts

    def add(self, mount: Mount) -> None:
        self._mounts[mount.target] = mount

    def add_fresh(self, mount: Mount) -> None:
        """A private folder in which the command finds only what this table puts there."""
        self.add(mount)
        self._fresh = mount

    def hide(self, path: str) -> None:
        self.add(Mount(path, path, "hide"))

    def covering(self, path: str) -> Mount | None:
        while path and path not in self._mounts:
            path = path.rpartition("/")[0]
        return self._mounts.get(path)

    def in_view(self, path: str) -> bool:
        return f"{path}/".startswith(self._view_folders)

    def shows(self, path: str) -> bool:
        """Whether the command finds the host's file at this path, links aside."""
        if self.in_view(path):
            return True
        if mount := self.covering(path):
            return mount.access != "hide" and mount.source == mount.target
        return self.over_host

    def show(self, path: str) -> None:
        """Read-only, with the links that lead to it."""
        if os.path.exists(path) and not self.shows(real := self.follow(path)):
            self.add(Mount(real, real, "read"))

    def show_copy(self, path: str, content: bytes) -> None:
        """Show `content` in place of the file at `path`. Call it once all else is shown."""
        location = os.path.join(self.follow(os.path.dirname(path)), os.path.basename(path))
        if self.shows(location):
            location = self.follow(location)
        if not self.in_view(location):
            self.copies[location] = content

    def real(self, path: str) -> str:
        """As `os.path.realpath`, but quick in a folder that is known to hold no link."""
        folder = path.rpartition("/")[0]
        is_plain = folder in self._plain_folders and not os.path.islink(path)
        real = path if is_plain else os.path.realpath(path)
        if real == path:
            self._plain_folders.add(folder)
        return real

    def follow(self, path: str) -> str:
        """Where the path leads, once the hidden links on the way have been made anew."""
        if not self.over_host:
            return os.path.normpath(path)  # the engine follows the links in a mount's source
        reached, rest = "", path.split("/")
        for _ in range(_MAX_LINKS):
            while rest:
                name = rest.pop(0)
                if name == "..":
                    reached = os.path.realpath(f"{reached}/..").rstrip("/")
                elif name not in ("", "."):
                    reached = f"{reached}/{name}"
                    if reached in self._not_links:
                        continue
                    if os.path.islink(reached) and not self._holds_mounts(reached):
                        break
                    self._not_links.add(reached)
            else:
                break
            target = os.readlink(reached)
            if not self.shows(reached):
                self.links[reached] = target
            reached = "" if target.startswith("/") else reached.rpartition("/")[0]
            rest = [*target.split("/"), *rest]
        return reached or "/"

    def _holds_mounts(self, path: str) -> bool:
        return any(is_within(target, path) for target in self._mounts)

    def private_path(self, path: str) -> str | None:
        """Where on the host a command's write to `path` goes, if that is a folder of casel's."""
        mount = self.covering(path)
        if mount and mount.access == "copy" and mount.layer:
            return f"{mount.layer}/upper{path.removeprefix(mount.target)}"
        if mount and mount.access == "write" and mount.source != mount.target:
            return mount.source + path.removeprefix(mount.target)
        return None

    def stays_private(self, path: str, place: str) -> bool:
        """Whether no link leads from `place` out of the private folder that holds `path`."""
        mount = self.covering(path)
        top = self.private_path(mount.target) if mount else None
        return top is not None and is_within(os.path.realpath(place), os.path.realpath(top))

    def with_real_home(self, text: str) -> str:
        """Text from a command, with the user's home folder wherever it names the private one."""
        return text

    def is_fresh(self, path: str) -> bool:
        """Whether it lies in the part of the private home that each command gets anew."""
        return self._fresh is not None and self.covering(path) is self._fresh

    def build(self) -> list[Mount]:
        """Write the copies and the links, and return the mounts with parents first."""
        mounts = dict(self._mounts)
        self._prune_fresh_folder()
        for path, target in self.links.items():
            if self.shows(path) or path in mounts:
                continue
            if place := self._prepared(path, stat.S_IFLNK):
                link(place, target)
            else:
                mounts[path] = Mount(target, path, "link")
        for number, (path, content) in enumerate(self.copies.items()):
            place = self._prepared(path, stat.S_IFREG) if self.is_fresh(path) else None
            if not place:
                place = f"{self.scratch}/copy-{number}"
                mounts[path] = Mount(place, path, "read")
            write_copy(place, content)
        for mount in mounts.values():
            if mount.access != "link":
                self._prepare_mount_point(mount)
        for mount in self.view[:1]:  # bubblewrap would make an overlay's parents with mode 700
            self._prepared(mount.target, stat.S_IFDIR)
        return sorted(mounts.values(), key=lambda mount: mount.target.count("/"))

    def _prune_fresh_folder(self) -> None:
        if self._fresh:
            paths = (*self._mounts, *self.copies, *self.links, *(m.target for m in self.view))
            wanted = {above for path in paths for above in with_parents(path)}
            self._prune(self._fresh.source, self._fresh.target, wanted)

    def _prune(self, place: str, folder: str, wanted: set[str]) -> None:
        """Mount points are left from one command to the next: making them anew takes longer."""
        if os.stat(place).st_mode & 0o700 != 0o700:
            os.chmod(place, 0o700)
        with os.scandir(place) as entries:
            for entry in entries:
                path = f"{folder}/{entry.name}"
                if path not in wanted:
                    remove_tree(entry.path)
                elif path not in self._mounts and entry.is_dir(follow_symlinks=False):
                    self._prune(entry.path, path, wanted)

    def _prepare_mount_point(self, mount: Mount) -> None:
        is_file = not os.path.isdir(mount.source) and os.path.exists(mount.source)
        self._prepared(mount.target, stat.S_IFREG if is_file else stat.S_IFDIR)

    def _prepared(self, path: str, kind: int) -> str | None:
        """The place for `path` in a private folder, cleared of links that earlier commands left."""
        mount = self.covering(os.path.dirname(path))
        if not mount or mount.access != "write" or mount.source == mount.target:
            return None
        place = mount.source
        *folders, name = path.removeprefix(mount.target).strip("/").split("/")
        for folder in folders:
            place = f"{place}/{folder}"
            if not _is_or_cleared(place, stat.S_IFDIR):
                os.makedirs(place, exist_ok=True)
        _is_or_cleared(f"{place}/{name}", kind)
        return f"{place}/{name}"


def holds(path: str, content: bytes) -> bool:
    """Whether it is an ordinary file with this content, which its owner can read and write."""
    found = look(path)
    if not found or found.st_mode & 0o170600 != stat.S_IFREG | 0o600:
        return False
    with open(path, "rb") as file:
        return file.read(len(content) + 1) == content


def write_copy(place: str, content: bytes) -> None:
    if not holds(place, content):
        remove_tree(place)
        with open(place, "wb") as file:
            file.write(content)


def _is_or_cleared(path: str, kind: int) -> bool:
    found = look(path)
    if found and stat.S_IFMT(found.st_mode) != kind:
        remove_tree(path)
        return False
    return found is not None


def link(place: str, target: str) -> None:
    if os.path.islink(place) and os.readlink(place) != target:
        remove_tree(place)
    with suppress(FileExistsError):  # from an earlier or a simultaneous command
        os.symlink(target, place)
