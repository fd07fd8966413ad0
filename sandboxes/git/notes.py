"""Git notes whose lines are a set."""

from collections.abc import Sequence

from casel.sandboxes.git.process import Git


class Notes:
    def __init__(self, git: Git) -> None:
        self._git = git

    def lines(self, ref: str, id: str) -> list[bytes]:
        return self._git.run("notes", "--ref", ref, "show", id).stdout.splitlines()

    def replace(self, ref: str, id: str, lines: Sequence[bytes]) -> None:
        self._git.output("notes", "--ref", ref, "add", "-f", "-F", "-", id, data=b"\n".join(lines))

    def unite(self, ref: str, other: str) -> None:
        """Add the lines of another ref's notes."""
        self._git.output("notes", "--ref", ref, "merge", "-s", "cat_sort_uniq", other)
