"""One set of edits, sorted into caches and people's work."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property

from casel.harness.journal.changes import file_edits
from casel.harness.journal.paths import in_git, is_tool_cache, looks_built
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import Journal
from casel.sandboxes.git.repository import Repository

# The kind of fact about someone's file that was moved into a cache folder. It is stored as is.
MOVED_INTO_CACHE = "stowed"


class EditSet:
    def __init__(
        self,
        journal: Journal,
        root: str,
        edits: Sequence[Edit],
        in_place: bool = False,
        command: str = "",
    ) -> None:
        """`in_place`: the workspace already holds the edits. `command` is what made them."""
        self.journal = journal
        self.root = root
        self.edits = edits
        self.in_place = in_place
        self.command = command

    @cached_property
    def by_path(self) -> dict[str, Edit]:
        return {edit.path: edit for edit in self.edits}

    @cached_property
    def caches(self) -> frozenset[str]:
        """The edited paths that are caches or build output."""
        caches = self._caches_among(edit.path for edit in self.edits)
        if not caches:
            return caches
        moved_in = self.journal.facts(MOVED_INTO_CACHE)
        return caches - {
            path for path, old, _ in self.edits if old and (self.root, path, old.digest) in moved_in
        }

    @cached_property
    def work(self) -> list[Edit]:
        """The edits of files that are neither caches nor git's own."""
        caches = self.caches
        return [edit for edit in file_edits(self.edits) if edit.path not in caches]

    def are_caches(self, paths: Sequence[str]) -> bool:
        return len(self._caches_among(paths)) == len(paths)

    def checkout_of(self, path: str) -> str:
        """The innermost checkout that held the path before the edits, as "" or "folder/"."""
        folder = os.path.dirname(path.removesuffix("/"))
        while folder.strip("/"):
            if self._had_repository(folder):
                return f"{folder}/"
            folder = os.path.dirname(folder)
        return ""

    def _had_repository(self, folder: str) -> bool:
        if edit := self.by_path.get(f"{folder}/.git"):
            return bool(edit.old)
        return os.path.lexists(os.path.join(self.root, folder, ".git"))

    def _caches_among(self, all_paths: Iterable[str]) -> frozenset[str]:
        paths = [path for path in all_paths if looks_built(path)]
        if not paths:
            return frozenset()
        certain = {path for path in paths if is_tool_cache(path)}
        folders = {e.path for e in self.edits if any(v and v.is_folder for v in (e.old, e.new))}
        # Asking about the topmost built folder of each is enough, and far fewer questions.
        tops = {path: _top(path, folders) for path in paths if path not in certain}
        ignored = self._ignored(set(tops.values()))
        rest = {path for path, top in tops.items() if top not in ignored and not in_git(path)}
        ignored |= self._ignored(rest - folders)
        return frozenset(certain | {p for p, top in tops.items() if top in ignored or p in ignored})

    def _ignored(self, paths: set[str]) -> set[str]:
        """A submodule or a nested repository has rules of its own."""
        asked: dict[str, list[str]] = {}
        for path in paths:
            checkout = self.checkout_of(path)
            asked.setdefault(checkout, []).append(path.removeprefix(checkout))
        ignored: set[str] = set()
        for checkout, names in asked.items():
            index = Repository(os.path.join(self.root, checkout), hot_path=True).index
            ignored.update(checkout + name for name in index.ignored_among(names))
        return ignored


def _top(path: str, folders: set[str]) -> str:
    """The shortest start of the path that looks built, with a slash if it is a folder."""
    parts = path.split("/")
    length = next(n for n in range(1, len(parts) + 1) if looks_built("/".join(parts[:n])))
    top = "/".join(parts[:length])
    return f"{top}/" if length < len(parts) or top in folders else top
