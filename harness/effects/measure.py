"""All that is measured of one set of edits."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property

from casel.harness.effects import Findings, Risk, authorship
from casel.harness.effects.protected import protected_changes
from casel.harness.journal.changes import file_edits
from casel.harness.journal.paths import in_git, is_incidental, is_tool_cache, looks_built
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import INCIDENTAL, ORDINARY, PRECIOUS, Journal
from casel.sandboxes import git

_PAUSES = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


class Effects:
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
        self.by_path = {edit.path: edit for edit in edits}

    @cached_property
    def caches(self) -> frozenset[str]:
        """The edited paths that are caches or build output."""
        caches = self._caches_among(edit.path for edit in self.edits)
        return caches - authorship.stowed(self) if caches else caches

    def are_caches(self, paths: Sequence[str]) -> bool:
        return len(self._caches_among(paths)) == len(paths)

    def _caches_among(self, all_paths: Iterable[str]) -> frozenset[str]:
        paths = [path for path in all_paths if looks_built(path)]
        certain = {path for path in paths if is_tool_cache(path)}
        folders = {e.path for e in self.edits if any(v and v.is_folder for v in e[1:])}
        # Asking about the topmost built folder of each is enough, and far fewer questions.
        tops = {path: _top(path, folders) for path in paths if path not in certain}
        ignored = self._ignored(set(tops.values()))
        rest = {path for path, top in tops.items() if top not in ignored and not in_git(path)}
        ignored |= self._ignored(rest - folders)
        return frozenset(certain | {p for p, top in tops.items() if top in ignored or p in ignored})

    @cached_property
    def work(self) -> list[Edit]:
        """The edits of files that are neither caches nor git's own."""
        return [edit for edit in file_edits(self.edits) if edit.path not in self.caches]

    @cached_property
    def risks(self) -> list[Risk]:
        return [*protected_changes(self), *self.findings.risks]

    @cached_property
    def findings(self) -> Findings:
        if not any(edit.old for edit in self.edits if edit.path not in self.caches):
            return Findings([], set())
        from casel.harness.effects.losses import losses

        try:
            return losses(self)
        except git.GitError as error:
            return Findings([Risk("", f"could not be checked for lost work ({error})")], set())

    @property
    def destroys(self) -> bool:
        """Whether a file is deleted or emptied."""
        return any(old and old.size and not (new and new.size) for _, old, new in self.work)

    @property
    def weight(self) -> int:
        """Deleting or emptying is precious; `risks` can make other edits so."""
        if self.destroys:
            return PRECIOUS
        incidental = all(edit.new and is_incidental(edit.path) for edit in self.edits)
        return INCIDENTAL if incidental else ORDINARY

    @property
    def pauses_git(self) -> bool:
        """Whether a merge, a rebase or the like has stopped, for its conflicts to be resolved."""
        return any(e.new and (f := in_git(e.path)) and f.name in _PAUSES for e in self.edits)

    def checkout_of(self, path: str) -> str:
        """The innermost checkout that held the path before the edits, as "" or "folder/"."""
        folder = os.path.dirname(path.removesuffix("/"))
        while folder and not self._had_repository(folder):
            folder = os.path.dirname(folder)
        return folder and f"{folder}/"

    def _had_repository(self, folder: str) -> bool:
        edit = self.by_path.get(f"{folder}/.git")
        return bool(edit.old) if edit else os.path.lexists(f"{self.root}/{folder}/.git")

    def _ignored(self, paths: set[str]) -> set[str]:
        """A submodule or a nested repository has rules of its own."""
        asked: dict[str, list[str]] = {}
        for path in paths:
            checkout = self.checkout_of(path)
            asked.setdefault(checkout, []).append(f"./{path.removeprefix(checkout)}\0")
        ignored: set[str] = set()
        for checkout, names in asked.items():
            listed = os.fsencode("".join(names))
            done = git.call(f"{self.root}/{checkout}", "check-ignore", "-z", "--stdin", data=listed)
            ignored.update(checkout + n[2:] for n in os.fsdecode(done.stdout).split("\0") if n)
        return ignored


def _top(path: str, folders: set[str]) -> str:
    """The shortest start of the path that looks built, with a slash if it is a folder."""
    parts = path.split("/")
    length = next(n for n in range(1, len(parts) + 1) if looks_built("/".join(parts[:n])))
    top = "/".join(parts[:length])
    return f"{top}/" if length < len(parts) or top in folders else top
