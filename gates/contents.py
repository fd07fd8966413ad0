"""The files of one git tree, read without a checkout."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath

from casel.gates.source.files import Source, source_of
from casel.sandboxes.git.objects import SUBMODULE, TreeEntry
from casel.sandboxes.git.repository import Repository


class Contents:
    def __init__(self, root: str, tree: str) -> None:
        self.root = root
        self.tree = tree
        self._repository = Repository(root)
        self._read: dict[str, bytes] = {}

    @classmethod
    def of(cls, root: str, revision: str) -> "Contents":
        return cls(root, Repository(root).objects.tree_of(revision))

    @cached_property
    def entries(self) -> dict[str, TreeEntry]:
        return self._repository.objects.tree_entries(self.tree)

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
            self._read[path] = self._repository.objects.blob(entry.id)
        return self._read[path]

    def preload(self, paths: Iterable[str]) -> None:
        """Read many files at the cost of one."""
        entries = {p: self.entries[p] for p in paths if p in self.entries and p not in self._read}
        if ids := {path: entry.id for path, entry in entries.items() if entry.mode != SUBMODULE}:
            self._read.update(
                zip(ids, self._repository.objects.blobs([*ids.values()]), strict=True)
            )

    def holding(self, paths: Sequence[str], words: Iterable[str]) -> list[str]:
        """Those of `paths` whose bytes hold one of the words."""
        if not (wanted := [word.encode(errors="replace") for word in words]):
            return []
        self.preload(paths)
        return [path for path in paths if any(word in self.read(path) for word in wanted)]

    def text(self, path: str) -> str:
        return self.read(path).decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")

    def source(self, path: str) -> Source:
        return source_of(path, self.text(path))

    def differences(self, other: "Contents") -> list[str]:
        return sorted({path for path, _ in self.entries.items() ^ other.entries.items()})

    def entry_for(self, text: str) -> TreeEntry:
        data = text.encode(errors="surrogateescape")
        return TreeEntry("100644", self._repository.objects.write_blob(data))

    def edited(self, edits: Mapping[str, TreeEntry | None]) -> "Contents":
        """Another tree, in which each path has the given entry, or is gone."""
        edits = {path: new for path, new in edits.items() if new != self.entries.get(path)}
        if not edits:
            return self
        return Contents(self.root, self._repository.edited_tree(self.tree, edits))


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Tells whether a path matches patterns that are written as in .gitignore."""
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file
