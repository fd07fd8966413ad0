"""The checkout in which a call is made: whether its settings can be trusted, and its remotes."""

import os
import re
from functools import cached_property

from casel.harness.analysis.locations import Locations
from casel.sandboxes.files import is_within
from casel.sandboxes.git.folders import common_folder, own_folder
from casel.sandboxes.git.repository import Repository


class NotCoveredError(Exception):
    """No rule can cover the call. The message completes the sentence "it ..."."""


class ForbiddenError(NotCoveredError):
    """Nor can an approval."""


class Checkout:
    def __init__(self, folder: str, locations: Locations) -> None:
        """Raises NotCoveredError where a command could have written git's settings unseen."""
        self.top = _top_of(folder)
        self.is_workspace = self.top == locations.root
        self.is_ours = False  # it is of the workspace's repository
        if not self.top:
            return
        own, ours = os.path.realpath(own_folder(self.top)), common_folder(locations.root)
        self.is_ours = is_within(own, os.path.realpath(ours))
        is_outside = all(locations.of(path) == "outside" for path in (self.top, own))
        if not (self.is_ours or is_outside):
            raise NotCoveredError(f"works in {self.top}, whose git settings any command can write")

    @property
    def marker(self) -> str:
        """A file in it that tells nothing of its content."""
        marker = f"{self.top}/.git"
        return self.top and (marker if os.path.isfile(marker) else f"{marker}/HEAD")

    @cached_property
    def repository(self) -> Repository:
        return Repository(self.top, hot_path=True)

    @cached_property
    def settings(self) -> list[tuple[str, str]]:
        return [setting[:2] for setting in self.repository.config.all()] if self.top else []

    def value(self, key: str) -> str:
        return next((value for name, value in reversed(self.settings) if name == key), "")

    def remotes(self) -> list[str]:
        keys = (key for key, _ in self.settings if key.startswith("remote."))
        return list(dict.fromkeys(key[7:-4] for key in keys if key.endswith(".url")))

    def shown(self, url: str) -> str:
        """Without a password or a token, and a path in full."""
        if address_of(url):
            return re.sub(r"(?<=://)[^/]*@", "", url, count=1)
        return os.path.realpath(os.path.join(self.top, url.removeprefix("file://")))


def address_of(url: str) -> str:
    """`host/owner/name` for a URL or for `user@host:owner/name.git`; nothing for a path."""
    found = re.fullmatch(r"[\w+]+://(?:[^/]*@)?([^/:]+)(?::\d+)?/(.*)", url)
    found = found or re.fullmatch(r"(?:[^/:]*@)?([^/:]+):(?!//)(.*)", url)
    if not found:
        return ""
    return f"{found[1]}/{found[2].strip('/').removesuffix('.git')}".lower()


def _top_of(folder: str) -> str:
    """Nothing outside any checkout, or for a folder that is not there."""
    if not os.path.isdir(folder):
        return ""
    folder = os.path.realpath(folder)
    while not os.path.lexists(f"{folder}/.git"):
        if os.path.lexists(f"{folder}/HEAD"):
            raise NotCoveredError(f"works in {folder}, which git may take for a bare repository")
        if folder == "/":
            return ""
        folder = os.path.dirname(folder)
    if not os.path.exists(f"{own_folder(folder)}/HEAD"):  # git would look further up
        raise NotCoveredError(f"works in {folder}, whose .git is no repository")
    return folder
