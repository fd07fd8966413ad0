"""Files and repositories, as they are before a set of edits and after it."""

import os
from contextlib import ExitStack
from functools import cached_property

from casel.harness.effects import content
from casel.harness.effects.edit_set import EditSet
from casel.harness.journal.git_states import GitState, rebuild
from casel.harness.journal.paths import in_git
from casel.harness.journal.store import Edit, Version
from casel.sandboxes.files import remove_tree, slot


class Comparison:
    def __init__(self, edits: EditSet, stack: ExitStack) -> None:
        """Rebuilt repositories last until `stack` closes."""
        self.edits = edits
        self.root = edits.root
        self.store = edits.journal.store
        self.new_digests = {edit.new.digest for edit in edits.edits if edit.new}
        self._stack = stack
        self._rebuilt: dict[str, str] = {}
        self._states: dict[tuple[str, str], GitState] = {}

    @cached_property
    def git_edits(self) -> dict[str, dict[str, Edit]]:
        """For each repository that is not a cache, the edits of its own files."""
        grouped: dict[str, dict[str, Edit]] = {}
        for edit in self.edits.edits:
            if (found := in_git(edit.path)) and found.name and edit.path not in self.edits.caches:
                grouped.setdefault(found.repository, {})[found.worktree + found.name] = edit
        return grouped

    def states(self, repository: str, worktree: str = "") -> tuple[GitState, GitState]:
        """Before and after. One is on disk, and the other is rebuilt if the edits touch it."""
        real = os.path.normpath(os.path.join(self.root, repository))
        if repository not in self._rebuilt:
            self._rebuilt[repository] = self._rebuild(repository, real)
        on_disk, other = (
            # A state remembers what git told it.
            self._states.setdefault((folder, worktree), GitState(folder, worktree))
            for folder in (real, self._rebuilt[repository])
        )
        return (other, on_disk) if self.edits.in_place else (on_disk, other)

    def text(self, version: Version | None) -> bytes | None:
        """Empty for what is no file, and None for what is large or binary."""
        if not version or not version.is_file:
            return b""
        if version.size > content.MAX_TEXT:
            return None
        return content.as_text(self.store.read(version.digest))

    def text_after(self, path: str) -> bytes | None:
        """The file once the edits are applied; empty if there is none."""
        if edit := self.edits.by_path.get(path):
            return self.text(edit.new)
        full = os.path.join(self.root, path)
        return content.text_of(full) if os.path.isfile(full) else b""

    def _rebuild(self, repository: str, real: str) -> str:
        edits = self.git_edits.get(repository)
        if not edits:
            return real
        place = self._stack.enter_context(slot(f"{self.edits.journal.folder}/scratch"))
        remove_tree(scratch := f"{place}/repository")
        self._stack.callback(remove_tree, scratch)
        versions = {name: e.old if self.edits.in_place else e.new for name, e in edits.items()}
        rebuild(real, versions, self.store, scratch)
        return scratch
