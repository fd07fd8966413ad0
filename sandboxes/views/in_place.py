"""The host backend: the workspace itself, with a kept copy from which changes can be undone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from casel.sandboxes.base import Command
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import locked, path_key
from casel.sandboxes.runners.plain import Plain
from casel.sandboxes.views import layout
from casel.sandboxes.views.base import Change, Trial
from casel.sandboxes.views.mirror import Mirror, differences, entry


class Host:
    name = "host"
    runner = Plain()

    def __init__(self, root: str, state: str) -> None:
        self._root = root
        self._place = os.path.join(state, "snapshot")

    @contextmanager
    def trial(self, command: Command) -> Iterator[Trial]:
        os.makedirs(self._place, 0o700, exist_ok=True)
        # One at a time: nothing tells apart the changes of two commands in the same folder.
        with locked(f"{self._place}.lock"):
            mirrors = self._mirrors()
            try:
                for mirror in mirrors:
                    mirror.sync()
                    mirror.release(())
            except OSError as error:
                raise CaselError(f"the snapshot failed, so nothing ran: {error}") from None
            with open(f"{self._place}.fresh", "w"):
                pass
            result = self.runner.run(command, ())
            yield Trial(result, self._changes(mirrors), self.name, in_place=True)
            os.unlink(f"{self._place}.fresh")

    @contextmanager
    def leftovers(self) -> Iterator[list[Change]]:
        """What changed since the snapshot of a command that was cut off."""
        if not os.path.exists(f"{self._place}.fresh"):
            yield []
            return
        with locked(f"{self._place}.lock"):
            mirrors = self._mirrors()
            for mirror in mirrors:
                mirror.load()
            yield self._changes([mirror for mirror in mirrors if mirror.original])
            os.unlink(f"{self._place}.fresh")

    def _mirrors(self) -> list[Mirror]:
        return [
            Mirror(folder, os.path.join(self._place, path_key(folder)))
            for folder in layout.folders(self._root)
        ]

    def _changes(self, mirrors: list[Mirror]) -> list[Change]:
        changes = []
        for mirror in mirrors:
            after = mirror.scan_source()
            prefix = layout.prefix(self._root, mirror.source)
            for path in differences(mirror.original, after):
                stamp = entry(mirror.original, path)
                if stamp and not entry(mirror.copied, path):
                    continue  # it could not be read; undo must not take it for a new file
                old = f"{mirror.copy}/{path}" if stamp else None
                new = f"{mirror.source}/{path}" if entry(after, path) else None
                changes.append(Change(prefix + path, old, new, stamp))
        return changes
