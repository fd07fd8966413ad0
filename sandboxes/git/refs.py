"""Branches, tags, stashes and the other names of commits."""

import os
from typing import NamedTuple

from casel.sandboxes.git.folders import own_folder
from casel.sandboxes.git.process import Git

STASH = "refs/stash"


class Ref(NamedTuple):
    id: str
    points_to: str  # another ref, for a symbolic one


def head(checkout: str) -> str:
    """The checkout's branch, as `refs/heads/NAME`, or its commit; empty without a repository."""
    try:
        with open(f"{own_folder(checkout)}/HEAD", "rb") as file:
            found = os.fsdecode(file.read()).strip().removeprefix("ref: ")
    except OSError:
        return ""
    if found != "refs/heads/.invalid":  # with reftable, the file holds only this
        return found
    refs = Refs(Git(checkout, hot_path=True))
    return refs.target() or refs.commit("HEAD")


class Refs:
    def __init__(self, git: Git) -> None:
        self._git = git

    def commit(self, revision: str) -> str:
        """The commit that any revision names, or nothing."""
        flags = ("-q", "--verify", "--end-of-options")
        return self._git.text_or_empty("rev-parse", *flags, f"{revision}^{{commit}}")

    def describe_head(self) -> str:
        """HEAD's commit and its branch, a line each. Only fit for comparing."""
        return self._git.run("rev-parse", "HEAD", "--symbolic-full-name", "HEAD").stdout.decode(
            errors="surrogateescape"
        )

    def is_ambiguous(self, name: str) -> bool:
        """Whether it names several refs, such as a tag and a branch."""
        git = self._git.using("core.warnAmbiguousRefs=true")
        return b"is ambiguous" in git.run("rev-parse", "--verify", "--end-of-options", name).stderr

    def id(self, ref: str) -> str:
        """What exactly this full name, such as `refs/heads/main`, holds; or nothing."""
        return self._git.text_or_empty("show-ref", "--verify", "--hash", ref)

    def all(
        self, *patterns: str, not_merged_into: str = "", containing: str = ""
    ) -> dict[str, Ref]:
        flags = ["--format=%(refname) %(objectname) %(symref)"]
        if not_merged_into:
            flags += ["--no-merged", not_merged_into]
        if containing:
            flags += ["--contains", containing]
        lines = self._git.text("for-each-ref", *flags, *patterns).split("\n")
        rows = (line.split(" ") for line in lines if line)
        return {name: Ref(id, points_to) for name, id, points_to in rows}

    def target(self, name: str = "HEAD") -> str:
        """The full name of the ref that a symbolic ref points to; nothing for any other."""
        return self._git.text_or_empty("symbolic-ref", "-q", name)

    def stashes(self) -> list[str]:
        """Newest first. Raises GitError where there is none."""
        return self._git.text("log", "-g", "--format=%H", STASH, "--").split()

    def stash_log(self) -> str:
        """Each stash's id and message, a line each, for `set_stash_log`."""
        return self._git.text("log", "-g", "--format=%H %gs", STASH, "--")

    def set_stash_log(self, log: str) -> None:
        self.set_exactly(STASH, "")
        for line in reversed(log.split("\n") if log else []):
            id, _, message = line.partition(" ")
            self._git.output("update-ref", "--create-reflog", "-m", message or "casel", STASH, id)

    def set_exactly(self, ref: str, value: str) -> None:
        """Give the ref itself an id, or `ref: NAME` to make it symbolic. "" deletes it."""
        if value.startswith("ref: "):
            self._git.output("symbolic-ref", ref, value.removeprefix("ref: "))
        elif value:
            self._git.output("update-ref", "--no-deref", "-m", "casel", ref, value)
        else:
            self._git.output("update-ref", "--no-deref", "-d", ref)

    def update(self, ref: str, new: str, *, old: str | None = None, reason: str = "casel") -> None:
        """With `old`, raises GitError unless the ref still holds that; "" means it is absent."""
        expected = [] if old is None else [old]
        self._git.output("update-ref", "-m", reason, ref, new, *expected)
