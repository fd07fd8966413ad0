"""A table of mounts for a runner that cannot mount: links in a private home stand in for them."""

import stat
from collections.abc import Sequence

from casel.sandboxes.base import Mount
from casel.sandboxes.runners.mount_table import MountTable, link, write_copy


class LinkTable(MountTable):
    can_mount = False

    def __init__(self, scratch: str, view: Sequence[Mount]) -> None:
        super().__init__(scratch, view, over_host=True)
        self._loose_copies: dict[str, str] = {}

    def place(self, path: str) -> str:
        """Where the command must look for what it would find at `path` if there were mounts."""
        if path in self._loose_copies:
            return self._loose_copies[path]
        if self.in_view(path):
            return path
        return self.private_path(path) or path

    def with_real_home(self, text: str) -> str:
        return text.replace(self._fresh.source, self._fresh.target) if self._fresh else text

    def build(self) -> list[Mount]:
        self._prune_fresh_folder()
        mounts = sorted(self._mounts.values(), key=lambda mount: mount.target.count("/"))
        for mount in mounts:
            if mount.access in ("read", "write") and mount is not self._fresh:
                self.add_link(mount.target, mount.source)
        for mount in self.view:
            self.add_link(mount.target, mount.target)
        for path, target in self.links.items():
            if not self.shows(path) and path not in self._mounts:
                self.add_link(path, self.place(target) if target.startswith("/") else target)
        for number, (path, content) in enumerate(self.copies.items()):
            if not (place := self._prepared(path, stat.S_IFREG)):
                place = self._loose_copies[path] = f"{self.scratch}/copy-{number}"
            write_copy(place, content)
        return mounts

    def add_link(self, path: str, target: str) -> None:
        """Only in a private folder. Anywhere else the command finds the real path."""
        if place := self._prepared(path, stat.S_IFLNK):
            link(place, target)
