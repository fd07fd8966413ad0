"""git's settings as values, and the files that they come from."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LIST = ("config", "-z", "--list", "--show-scope", "--show-origin")


class Setting(NamedTuple):
    key: str  # its section and its name are in lower case
    value: str
    scope: str  # "system", "global", "local", "worktree" or "command"
    file: str  # an absolute path; empty for a variable's setting

    @property
    def included(self) -> str:
        """The file that this setting pulls in, whether or not its condition holds; or nothing."""
        if not (self.key.startswith(("include.", "includeif.")) and self.key.endswith(".path")):
            return ""
        return os.path.join(os.path.dirname(self.file), os.path.expanduser(self.value))


def settings_in(records: Sequence[str], folder: str) -> list[Setting]:
    """Read the output of `LIST`, run in `folder`."""
    found = []
    for scope, origin, text in zip(records[::3], records[1::3], records[2::3], strict=True):
        key, has_value, value = text.partition("\n")
        file = origin.partition(":")[2]
        found.append(
            Setting(key, value if has_value else "true", scope, file and os.path.join(folder, file))
        )
    return found


def source_files(settings: Iterable[Setting], own: str, common: str) -> set[str]:
    """Each file that gave one of a repository's settings, or would give more if it were made."""
    xdg = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    files = {f"{common}/config", f"{own}/config.worktree", f"{xdg}/git/config"}
    files.add(os.environ.get("GIT_CONFIG_GLOBAL", os.path.expanduser("~/.gitconfig")))
    files.add(os.environ.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"))
    for setting in settings:
        files |= {setting.file, setting.included}
    return files - {""}
