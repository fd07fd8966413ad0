"""git's settings."""

from casel.sandboxes.git.process import Git
from casel.sandboxes.git.settings import LIST, settings_in
from casel.sandboxes.git.settings import Setting as Setting


class Config:
    def __init__(self, git: Git) -> None:
        self._git = git

    def all(self) -> list[Setting]:
        """The user's and the repository's, in git's order, without those that casel adds."""
        return [setting for setting in self._git.user_settings() if setting.scope != "command"]

    def values(self, key: str) -> list[str]:
        """The last one is in force."""
        section, _, rest = key.partition(".")
        subsection, dot, name = rest.rpartition(".")
        wanted = f"{section.lower()}.{subsection}{dot}{name.lower()}"
        return [setting.value for setting in self.all() if setting.key == wanted]

    def is_on(self, key: str) -> bool:
        """As the user's own git would read it, variables included."""
        settings = self._git._replace(as_user=True).user_settings()
        values = [setting.value.lower() for setting in settings if setting.key == key.lower()]
        return bool(values) and values[-1] not in ("", "false", "no", "off", "0")

    def in_file(self, file: str) -> list[Setting]:
        """Without the files that it includes. Raises GitError if git cannot read it."""
        return settings_in(self._git.records(*LIST, "--file", file), self._git.folder)

    def add(self, key: str, value: str) -> None:
        self._git.output("config", "--add", key, value)
