"""What one short-lived process of the hook leaves for the next, in casel's private state."""

import json
import os
import time
from contextlib import suppress
from typing import Any

from casel.sandboxes.errors import CaselError

FORMAT = 1
LIFETIME = 7 * 24 * 3600


class JsonStore:
    """Small JSON values by name. Each is a file, so hooks that run at once need no lock."""

    def __init__(self, folder: str, prefix: str = "") -> None:
        self._folder = folder
        self._prefix = prefix

    def path(self, name: str) -> str:
        # Parts of a name come from the host, and may hold anything.
        safe = (c if c.isascii() and c.isalnum() else "-" for c in self._prefix + name)
        return os.path.join(self._folder, "".join(safe)[-200:])

    def put(self, name: str, value: object) -> None:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        with open(draft := self.path(os.urandom(8).hex()), "w") as file:
            json.dump({"format": FORMAT, "value": value}, file)
        os.replace(draft, self.path(name))

    def get(self, name: str) -> Any:
        try:
            with open(self.path(name), "rb") as file:
                stored = json.load(file)
        except FileNotFoundError:
            return None
        if stored["format"] != FORMAT:
            raise CaselError(f"{self.path(name)} is from another version of casel: delete it")
        return stored["value"]

    def take(self, name: str) -> Any:
        """Read and remove. Of several takers, one gets the value."""
        value = self.get(name)
        try:
            os.unlink(self.path(name))
        except FileNotFoundError:
            return None
        return value

    def remove_expired(self) -> None:
        """Remove what was left for calls that never came."""
        with suppress(FileNotFoundError), os.scandir(self._folder) as entries:
            for entry in entries:
                if entry.stat(follow_symlinks=False).st_mtime < time.time() - LIFETIME:
                    os.unlink(entry.path)
