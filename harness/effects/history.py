"""Commits, stashes and staged versions that a set of edits would leave unreachable."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from casel.harness.effects import Risk, content
from casel.harness.effects.git_states import Side
from casel.sandboxes import git

if TYPE_CHECKING:
    from casel.harness.effects.losses import Losses

_HOLDS_WORK = ("refs/", "logs/refs/stash", "packed-refs", "reftable/")
_MAX_FILES = 200  # read for one tip; a tip that loses more is held unread


class Blob(NamedTuple):
    """A version of a file that only git has."""

    path: str
    base: str | None  # the version that it was made from
    id: str


def lost_history(losses: "Losses", repository: str) -> Iterator[Risk]:
    edits = losses.git_edits[repository]
    before, after = losses.sides(repository)
    replaced = [name for name, edit in edits.items() if edit.old and not edit.old.is_folder]
    if not before.exists or (after.exists and not replaced):
        return
    history = _History(losses, repository)
    if not after.exists:
        yield from history.removal()
        return
    if any(name.startswith("objects/") for name in replaced):
        try:
            _ = after.reachable
        except git.GitError:
            yield Risk(repository, "removes objects that the repository needs")
            return
    if any(name.startswith(_HOLDS_WORK) or name.endswith("HEAD") for name in edits):
        yield from history.lost_tips(list(after.tips.values()))
    for name in replaced:
        if os.path.basename(name) == "index" and not name.startswith(_HOLDS_WORK):
            yield from history.lost_staging(name.removesuffix("index"))


class _History:
    def __init__(self, losses: "Losses", repository: str) -> None:
        self._losses = losses
        self._repository = repository
        self._before, self._after = losses.sides(repository)
        inside = not repository.startswith("../") and repository.endswith(".git")
        self._checkout = repository.removesuffix(".git") if inside else ""
        # Knows the old commits and the new ones.
        self._both = Side(self._before.folder)
        if self._after.exists:
            objects = json.dumps(f"{self._after.folder}/objects", ensure_ascii=False)
            self._both.env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = objects

    def removal(self) -> Iterator[Risk]:
        olds = [edit.old for edit in self._losses.git_edits[self._repository].values() if edit.old]
        if len(olds) > 2 and all(self._losses.is_rewritten(old.digest) for old in olds):
            return  # it was moved
        if not self._losses.is_casels(self._repository, ""):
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
            asked = "".join([f"{id}\n", *(f"^{other}\n" for other in survivors)])
            listed = self._both.ask("rev-list", "--boundary", "--stdin", data=asked).split()
            if not (lost := [commit for commit in listed if not commit.startswith("-")]):
                continue
            bases = [commit[1:] for commit in listed if commit.startswith("-")]
            stash = name.startswith("stash@")
            blobs = self._stashed(id) if stash else self._changed(bases[0] if bases else None, id)
            if lines := self._lost(blobs, name):
                short = name.removeprefix("refs/heads/").removeprefix("main-worktree/")
                commits = "a commit" if len(lost) == 1 else f"{len(lost)} commits"
                what = "drops a stash" if stash else f"drops {commits} that no other ref holds"
                yield Risk(f"{self._checkout}{short}", what, lines)

    def lost_staging(self, own: str) -> Iterator[Risk]:
        before, after = self._losses.sides(self._repository, own)
        head = before.resolve(["HEAD"]).get("HEAD") or self._empty_tree()
        staged = _blobs(before.records("diff-index", "--cached", "--raw", "-z", head))
        now = after.resolve(f":0:{blob.path}" for blob in staged)
        # Staging a newer version over it is ordinary.
        dropped = [blob for blob in staged if now.get(f":0:{blob.path}") in (None, blob.base)]
        merged = before.merged(blob.path for blob in dropped)
        dropped = [blob for blob in dropped if merged.get(blob.path) != blob.id]
        if lines := self._lost(dropped, "HEAD"):
            yield Risk(f"{self._repository}/{own}index", "drops staged work", lines)

    def _empty_tree(self) -> str:
        return self._before.ask("hash-object", "-t", "tree", "--stdin")

    def _changed(self, base: str | None, tip: str) -> list[Blob]:
        ends = base or self._empty_tree(), tip
        return _blobs(self._both.records("diff-tree", "-r", "-z", *ends))

    def _stashed(self, stash: str) -> list[Blob]:
        base, _, *untracked = self._both.ask("rev-parse", f"{stash}^@").split()
        return self._changed(base, stash) + [b for c in untracked for b in self._changed(None, c)]

    def _lost(self, blobs: list[Blob], ref: str) -> tuple[str, ...]:
        losses = self._losses
        blobs = [
            blob
            for blob in blobs
            if not losses.is_rewritten(blob.id)
            and not losses.is_casels(self._checkout + blob.path, blob.id, blob.base)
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
        on_disk = self._losses.edits.get(path) is None
        now = self._losses.store.identify(f"{self._losses.root}/{path}") if on_disk else None
        if now and now.digest == blob.id:
            return ()
        old, base = (
            self._both.content(id).replace(b"\r\n", b"\n") if id else b""
            for id in (blob.id, blob.base)
        )
        if b"\0" in old:
            return (f"({len(old):,} bytes)",)
        heirs = [self._losses.text_after(path) or b""]
        if successor:
            heirs.append(self._both.content(successor).replace(b"\r\n", b"\n"))
        losses = [
            content.lost_lines(base, old, new, strict=False, moved=Counter()) for new in heirs
        ]
        return min(losses, key=len)


def _blobs(records: list[str]) -> list[Blob]:
    """From git's raw diff. Deletions and submodules hold no content."""
    blobs = []
    for header, path in zip(records[::2], records[1::2], strict=True):
        _, mode, base, id, _ = header.split()
        if mode not in ("000000", "160000"):
            blobs.append(Blob(path, base if base.strip("0") else None, id))
    return blobs
