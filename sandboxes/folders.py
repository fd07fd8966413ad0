"""A workspace, and the folders in which casel keeps its sandboxes."""

import os
from contextlib import suppress
from typing import NamedTuple

from casel.sandboxes.files import path_key


def state_home() -> str:
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.realpath(os.environ.get("CASEL_HOME") or os.path.join(base, "casel"))


class Folders(NamedTuple):
    root: str  # the workspace
    state: str  # shared by the checkouts of one project
    state_home: str  # holds the state of all projects; commands never see it

    @property
    def sandbox(self) -> str:
        """Holds views, temporary files and caches, which last from one command to the next."""
        return os.path.join(self.state, "sandbox")

    @property
    def views(self) -> str:
        return self.make("views", path_key(self.root))

    def is_first_time(self, topic: str) -> bool:
        """For a note that is given once in a workspace."""
        with suppress(OSError), open(os.path.join(self.views, f"noted.{topic}"), "x"):
            return True
        return False

    def make(self, *names: str) -> str:
        """A folder under `sandbox`."""
        path = os.path.join(self.sandbox, *names)
        os.makedirs(path, 0o700, exist_ok=True)
        return path
