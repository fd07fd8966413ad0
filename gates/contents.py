"""The files of one git tree, read without a checkout."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from casel.sandboxes import git

LINK, SUBMODULE = "120000", "160000"


class Entry(NamedTuple):
    mode: str
    id: str


class Contents:
    def __init__(self, root: str, tree: str) -> None:
        self.root = root
        self.tree = tree
        self._read: dict[str, bytes] = {}

    @cached_property
    def entries(self) -> dict[str, Entry]:
        found = {}
        for record in git.records(self.root, "ls-tree", "-r", "-z", "--full-tree", self.tree):
            head, _, path = record.partition("\t")
            mode, _, name = head.split(" ")
            found[path] = Entry(mode, name)
        return found

    @cached_property
    def folders(self) -> set[str]:
        direct = {os.path.dirname(path) for path in self.entries}
        return (direct | {str(p) for path in direct for p in PurePosixPath(path).parents}) - {"."}

    def holds(self, path: str) -> bool:
        return path in self.entries or path in self.folders

    def read(self, path: str) -> bytes:
        """Empty for what is not a file of the tree."""
        entry = self.entries.get(path)
        if entry is None or entry.mode == SUBMODULE:
            return b""
        if path not in self._read:
            self._read[path] = git.raw(self.root, "cat-file", "blob", entry.id)
        return self._read[path]

    def text(self, path: str) -> str:
        return self.read(path).decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")

    def differences(self, other: "Contents") -> list[str]:
        return sorted({path for path, _ in self.entries.items() ^ other.entries.items()})

    def entry_for(self, text: str) -> Entry:
        data = text.encode(errors="surrogateescape")
        return Entry("100644", git.git(self.root, "hash-object", "-w", "--stdin", data=data))

    def edited(self, edits: Mapping[str, Entry | None]) -> "Contents":
        """Another tree, in which each path has the given entry, or is gone."""
        edits = {path: new for path, new in edits.items() if new != self.entries.get(path)}
        if not edits:
            return self
        gone = Entry("0", "0" * len(self.tree))
        lines = [f"{' '.join(new or gone)}\t{path}\0" for path, new in edits.items()]
        data = os.fsencode("".join(sorted(lines)))
        with tempfile.TemporaryDirectory(prefix="casel-tree-") as scratch:
            env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
            git.raw(self.root, *PLAIN_INDEX, "read-tree", self.tree, env=env)
            git.raw(
                self.root, *PLAIN_INDEX, "update-index", "-z", "--index-info", data=data, env=env
            )
            return Contents(self.root, git.git(self.root, *PLAIN_INDEX, "write-tree", env=env))


# A private index is whole, and believes nothing about a file that it has not looked at.
PLAIN_INDEX = tuple(
    word
    for setting in (
        "core.splitIndex=false",
        "core.sparseCheckout=false",
        "index.sparse=false",
        "core.untrackedCache=false",
        "core.ignoreStat=false",
        "core.trustCtime=true",
        "core.checkStat=default",
        "submodule.recurse=false",
    )
    for word in ("-c", setting)
)


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Tells whether a path matches patterns that are written as in .gitignore."""
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file
