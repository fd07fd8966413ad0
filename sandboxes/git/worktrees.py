"""The checkouts of one repository."""

from typing import NamedTuple

from casel.sandboxes.git.process import Git


class Worktree(NamedTuple):
    folder: str
    branch: str  # as `refs/heads/NAME`; empty where HEAD is detached or there are no files
    is_detached: bool
    commit: str = ""


class Worktrees:
    def __init__(self, git: Git) -> None:
        self._git = git

    def all(self) -> list[Worktree]:
        """The main one first."""
        found = []
        for block in self._git.text("worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]:
            fields = dict(line.partition(" ")[::2] for line in block.split("\0"))
            branch, commit = fields.get("branch", ""), fields.get("HEAD", "")
            found.append(Worktree(fields["worktree"], branch, "detached" in fields, commit))
        return found

    def add_empty(self, folder: str, start: str, *, force: bool = False) -> None:
        """A new worktree on an existing branch, or at a commit, with no files yet.

        With `force`, a worktree that git still lists may have had that folder or branch.
        """
        flags = ["--force"] if force else []
        self._git.output("worktree", "add", "--no-checkout", *flags, folder, start)
