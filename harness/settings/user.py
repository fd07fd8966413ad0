"""The user's own settings. They are in CASEL_HOME, which no agent can read or change."""

import os
from typing import NamedTuple

from casel.harness.home import user_settings_file
from casel.harness.settings.limit import read_limited


class UserSettings(NamedTuple):
    notify: str | tuple[str, ...] = ""  # a line for sh, or a program and its arguments

    def problem(self) -> str | None:
        words = (self.notify,) if isinstance(self.notify, str) else self.notify
        if any("\0" in word for word in words):
            return "notify cannot hold a NUL character"
        return None


def load() -> UserSettings:
    if not os.path.lexists(path := user_settings_file()):
        return UserSettings()
    from casel.harness.settings.validate import read_toml

    return read_toml(UserSettings, read_limited(path), path)
