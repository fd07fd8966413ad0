"""Commits, stashes and staged versions that a set of edits would leave unreachable."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from casel.harness.effects import Risk, content
from casel.harness.effects.authorship import is_casels
from casel.harness.effects.comparison import Comparison
from casel.harness.journal.git_states import GitState
from casel.sandboxes.git.objects import SUBMODULE, Difference
from casel.sandboxes.git.process import GitError

_HOLDS_WORK = ("refs/", "logs/refs/stash", "packed-refs", "reftable/")
_MAX_FILES = 200  # read for one tip; a tip that loses more is held unread


class Blob(NamedTuple):
    """A version of a file that only git has."""

    path: str
    base: str | None  # the version that it was made from
    id: str


def lost_history(comparison: Comparison, repository: str) -> Iterator[Risk]:
    edits = comparison.git_edits[repository]
    before, after = comparison.states(repository)
    replaced = [name for name, edit in edits.items() if edit.old and not edit.old.is_folder]
    if not before.exists or (after.exists and not replaced):
        return
    history = _History(comparison, repository)
    if not after.exists:
        yield from history.removal()
        return
    if any(name.startswith("objects/") for name in replaced):
        try:
            _ = after.reachable
        except GitError:
            yield Risk(repository, "removes objects that the repository needs")
            return
    if any(name.startswith(_HOLDS_WORK) or name.endswith("HEAD") for name in edits):
        yield from history.lost_tips(list(after.tips.values()))
    for name in replaced:
        if os.path.basename(name) == "index" and not name.startswith(_HOLDS_WORK):
            yield from history.lost_staging(name.removesuffix("index"))


class _History:
    def __init__(self, comparison: Comparison, repository: str) -> None:
        self._comparison = comparison
        self._repository = repository
        self._before, self._after = comparison.states(repository)
        inside = not repository.startswith("../") and repository.endswith(".git")
        self._checkout = repository.removesuffix(".git") if inside else ""
        # Knows the old commits and the new ones.
        self._both = GitState(self._before.folder)
        if self._after.exists:
            self._both.git = self._both.git.with_objects_of(self._after.folder)

    def removal(self) -> Iterator[Risk]:
        olds = [
            edit.old for edit in self._comparison.git_edits[self._repository].values() if edit.old
        ]
        if len(olds) > 2 and all(old.digest in self._comparison.new_digests for old in olds):
            return  # it was moved
        if not is_casels(self._comparison.edits, self._repository, ""):
            yield Risk(self._repository, "deletes a repository")
            return
        tips = self._before.tips
        yield from self.lost_tips([id for n, id in tips.items() if n.startswith("refs/remotes/")])

    def lost_tips(self, survivors: list[str]) -> Iterator[Risk]:
        # A branch comes before the HEAD that points to it, and gives the better name.
        names: dict[str, str] = {}
        for name, id in self._before.tips.items():
            if id not in survivors and not name.startswith(("refs/remotes/", "refs/bisect/")):
                names.setdefault(id, name)
        for id, name in names.items():
            lost, bases = self._both.git.history.unshared(id, survivors)
            if not lost:
                continue
            stash = name.startswith("stash@")
            base = bases[0] if bases else None
            blobs = self._stashed(id) if stash else self._changed(base, id)
            if lines := self._lost(blobs, name):
                short = name.removeprefix("refs/heads/").removeprefix("main-worktree/")
                commits = "a commit" if len(lost) == 1 else f"{len(lost)} commits"
                what = "drops a stash" if stash else f"drops {commits} that no other ref holds"
                yield Risk(f"{self._checkout}{short}", what, lines)

    def lost_staging(self, worktree: str) -> Iterator[Risk]:
        before, after = self._comparison.states(self._repository, worktree)
        head = before.resolve(["HEAD"]).get("HEAD") or before.git.objects.empty_tree()
        staged = _blobs(before.git.index.staged(head))
        now = after.resolve(f":0:{blob.path}" for blob in staged)
        # Staging a newer version over it is ordinary.
        dropped = [blob for blob in staged if now.get(f":0:{blob.path}") in (None, blob.base)]
        merged = before.merged(blob.path for blob in dropped)
        dropped = [blob for blob in dropped if merged.get(blob.path) != blob.id]
        if lines := self._lost(dropped, "HEAD"):
            yield Risk(f"{self._repository}/{worktree}index", "drops staged work", lines)

    def _changed(self, base: str | None, tip: str) -> list[Blob]:
        objects = self._both.git.objects
        return _blobs(objects.differences(base or objects.empty_tree(), tip))

    def _stashed(self, stash: str) -> list[Blob]:
        base, _, *untracked = self._both.git.history.parents(stash)
        return self._changed(base, stash) + [b for c in untracked for b in self._changed(None, c)]

    def _lost(self, blobs: list[Blob], ref: str) -> tuple[str, ...]:
        blobs = [
            blob
            for blob in blobs
            if blob.id not in self._comparison.new_digests
            and not is_casels(
                self._comparison.edits, self._checkout + blob.path, blob.id, blob.base
            )
        ]
        at_ref = self._after.resolve(f"{ref}:{blob.path}" for blob in blobs if ref[:5] != "stash")
        blobs = [blob for blob in blobs if at_ref.get(f"{ref}:{blob.path}") != blob.id]
        if blobs:
            blobs = [blob for blob in blobs if blob.id not in self._after.reachable]
        for blob in blobs[:_MAX_FILES]:
            if lines := self._lost_lines(blob, at_ref.get(f"{ref}:{blob.path}")):
                return tuple(f"{blob.path}: {line}" for line in lines)
        return (f"({len(blobs):,} files)",) if len(blobs) > _MAX_FILES else ()

    def _lost_lines(self, blob: Blob, successor: str | None) -> tuple[str, ...]:
        """An amended, rebased or unstaged version lives on, edited, in its ref or in the file."""
        path = self._checkout + blob.path
        comparison = self._comparison
        if path not in comparison.edits.by_path:
            on_disk = comparison.store.identify(os.path.join(comparison.root, path))
            if on_disk and on_disk.digest == blob.id:
                return ()
        old, base = self._both.text(blob.id), self._both.text(blob.base)
        if b"\0" in old:
            return (f"({len(old):,} bytes)",)
        candidates = [self._comparison.text_after(path) or b""]
        if successor:
            candidates.append(self._both.text(successor))
        losses = [
            content.lost_lines(base, old, new, strict=False, moved=Counter()) for new in candidates
        ]
        return min(losses, key=len)


def _blobs(differences: list[Difference]) -> list[Blob]:
    """Deletions and submodules hold no content."""
    return [
        Blob(path, old.id if old else None, new.id)
        for path, old, new in differences
        if new and new.mode != SUBMODULE
    ]
