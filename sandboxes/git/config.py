"""git's settings."""

from typing import NamedTuple

from casel.sandboxes.git.process import Git


class Setting(NamedTuple):
    key: str  # its section and its name are in lower case
    value: str
    scope: str  # "system", "global", "local", "worktree" or "command"
    file: str  # as git names it; empty for a variable's


class Config:
    def __init__(self, git: Git) -> None:
        self._git = git

    def all(self) -> list[Setting]:
        """The user's and the repository's, in git's order, without those that casel adds."""
        return [setting for setting in self._listed() if setting.scope != "command"]

    def values(self, key: str) -> list[str]:
        """The last one is in force."""
        section, _, rest = key.partition(".")
        subsection, dot, name = rest.rpartition(".")
        wanted = f"{section.lower()}.{subsection}{dot}{name.lower()}"
        return [setting.value for setting in self.all() if setting.key == wanted]

    def in_file(self, file: str) -> list[Setting]:
        """Without the files that it includes. Raises GitError if git cannot read it."""
        return self._listed("--file", file)

    def add(self, key: str, value: str) -> None:
        self._git.output("config", "--add", key, value)

    def _listed(self, *flags: str) -> list[Setting]:
        fields = self._git.records(
            "config", "-z", "--list", "--show-scope", "--show-origin", *flags
        )
        found = []
        for scope, origin, text in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            key, _, value = text.partition("\n")
            found.append(Setting(key, value, scope, origin.partition(":")[2]))
        return found
