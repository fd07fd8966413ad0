"""The checkouts of one repository."""

from typing import NamedTuple

from casel.sandboxes.git.process import Git


class Worktree(NamedTuple):
    folder: str
    branch: str  # as `refs/heads/NAME`; empty where HEAD is detached or there are no files
    is_detached: bool


class Worktrees:
    def __init__(self, git: Git) -> None:
        self._git = git

    def all(self) -> list[Worktree]:
        """The main one first."""
        found = []
        for block in self._git.text("worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]:
            fields = dict(line.partition(" ")[::2] for line in block.split("\0"))
            found.append(
                Worktree(fields["worktree"], fields.get("branch", ""), "detached" in fields)
            )
        return found

    def add_empty(self, folder: str, branch: str) -> None:
        """A new worktree on an existing branch, with no files yet."""
        self._git.output("worktree", "add", "--no-checkout", folder, branch)
