"""Work that a set of edits would destroy, and that exists nowhere else."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING

from casel.harness.effects import Findings, Risk, authorship, content
from casel.harness.effects.databases import open_databases
from casel.harness.effects.git_states import Side, rebuilt
from casel.harness.journal.paths import in_git, is_installed
from casel.harness.journal.store import Edit, Version, chunks_of, digest_of, digest_of_stream
from casel.sandboxes import git
from casel.sandboxes.files import look, remove_tree, slot

if TYPE_CHECKING:
    from casel.harness.effects.measure import Effects

_MAX_SHOWN = 50  # files whose lines are sampled


def losses(effects: "Effects") -> Findings:
    with ExitStack() as stack:
        search = Losses(effects, stack)
        risks = list(search.all())
        return Findings(risks, search.dispensable, search.lines_moved)


class Losses:
    def __init__(self, effects: "Effects", stack: ExitStack) -> None:
        self.root = effects.root
        self.store = effects.journal.store
        self.edits = effects.by_path
        self.dispensable: set[str] = set()
        self.lines_moved = False
        self._effects = effects
        self._stack = stack
        self._sides: dict[str, tuple[str, str]] = {}
        self._new_digests = {e.new.digest for e in effects.edits if e.new}

    def all(self) -> Iterator[Risk]:
        yield from open_databases(self._effects)
        by_checkout: dict[str, list[Edit]] = {}
        for edit in self._effects.work:
            if self._is_suspect(edit):
                by_checkout.setdefault(self._effects.checkout_of(edit.path), []).append(edit)
        for checkout, edits in by_checkout.items():
            yield from self._lost_files(checkout, edits)
        if self.git_edits:
            from casel.harness.effects.history import lost_history

            for repository in self.git_edits:
                yield from lost_history(self, repository)

    @cached_property
    def git_edits(self) -> dict[str, dict[str, Edit]]:
        """For each repository that is not a cache, the edits of its own files."""
        grouped: dict[str, dict[str, Edit]] = {}
        for path, edit in self.edits.items():
            if (found := in_git(path)) and found.name and path not in self._effects.caches:
                grouped.setdefault(found.repository, {})[found.worktree + found.name] = edit
        return grouped

    def sides(self, repository: str, own: str = "") -> tuple[Side, Side]:
        """Before and after. One is on disk, and the other is rebuilt if the edits touch it."""
        if repository not in self._sides:
            real = other = os.path.normpath(f"{self.root}/{repository}")
            if edits := self.git_edits.get(repository):
                place = self._stack.enter_context(slot(f"{self._effects.journal.folder}/scratch"))
                remove_tree(other := f"{place}/repository")
                self._stack.callback(remove_tree, other)
                in_place = self._effects.in_place
                versions = {name: e.old if in_place else e.new for name, e in edits.items()}
                rebuilt(real, versions, self.store, other)
            self._sides[repository] = (other, real) if self._effects.in_place else (real, other)
        before, after = self._sides[repository]
        return Side(before, own), Side(after, own)

    def is_casels(self, path: str, digest: str, *bases: str | None) -> bool:
        """One of git's `bases`, or made from one or from nothing through casel alone."""
        origin = authorship.origin(self._effects, path, digest)
        if digest in bases or origin is None:
            return digest in bases
        # A base may itself be one of casel's versions, committed on the way.
        earlier = (authorship.origin(self._effects, path, base) for base in bases if base)
        return origin in ("", *bases) or origin in earlier

    def is_rewritten(self, digest: str) -> bool:
        return digest in self._new_digests

    def text_after(self, path: str) -> bytes | None:
        """The file once the edits are applied; empty if there is none."""
        if edit := self.edits.get(path):
            return self._text(edit.new)
        full = f"{self.root}/{path}"
        return content.text_of(full) if os.path.isfile(full) else b""

    @cached_property
    def moved(self) -> dict[str, Counter[bytes]]:
        """The lines that each file gains."""
        texts = (
            (e.path, self._text(e.old), self._text(e.new)) for e in self._effects.work if e.new
        )
        return {path: content.added_lines(old or b"", new) for path, old, new in texts if new}

    @cached_property
    def _all_moved(self) -> Counter[bytes]:
        total: Counter[bytes] = Counter()
        for lines in self.moved.values():
            total.update(lines)
        return total

    def _text(self, version: Version | None) -> bytes | None:
        return (
            content.text_of(self.store.path(version.digest)) if version and version.is_file else b""
        )

    def _is_suspect(self, edit: Edit) -> bool:
        """All that can be told without git."""
        path, old, new = edit
        if not old or not old.is_file or not old.size or self.is_rewritten(old.digest):
            return False
        if self.is_casels(path, old.digest) or self._is_recompressed(path, old):
            return False
        if not new or not new.is_file or not new.size:
            return True
        return not (
            authorship.is_own_output(self._effects, path, old.digest)
            or content.starts_with(self.store.path(new.digest), self.store.path(old.digest))
        )

    def _is_recompressed(self, path: str, old: Version) -> bool:
        for ending, module in ((".gz", "gzip"), (".bz2", "bz2"), (".xz", "lzma")):
            other = self.edits.get(
                path.removesuffix(ending) if path.endswith(ending) else path + ending
            )
            if other and other.new and other.new.is_file:
                packed, plain = (old, other.new) if path.endswith(ending) else (other.new, old)
                try:
                    with __import__(module).open(self.store.path(packed.digest)) as file:
                        return digest_of_stream(chunks_of(file), plain.size) == plain.digest
                except Exception:  # each format has its own errors for what is not that format
                    return False
        return False

    def _repository_of(self, checkout: str) -> tuple[str, str]:
        """The arguments of `sides`. The file that points to it may be gone from the disk."""
        folder, marker = f"{self.root}/{checkout}", self.edits.get(f"{checkout}.git")
        if marker and marker.old and marker.old.is_file:
            target = os.fsdecode(self.store.read(marker.old.digest)).rstrip("\r\n")
            own = os.path.realpath(os.path.join(folder, target.removeprefix("gitdir: ")))
            above, kind = os.path.split(os.path.dirname(own))
            common = above if kind == "worktrees" else own
        else:
            common, own = git.common_folder(folder), git.own_folder(folder)
        within = "" if own == common else f"{os.path.relpath(own, common)}/"
        return os.path.relpath(common, self.root), within

    def _lost_files(self, checkout: str, edits: list[Edit]) -> Iterator[Risk]:
        before, after = self.sides(*self._repository_of(checkout))
        names = {edit.path: f"HEAD:{edit.path.removeprefix(checkout)}" for edit in edits}
        digests = [version.digest for edit in edits for version in edit[1:] if version]
        known = before.resolve([*names.values(), *filter(None, digests)])
        merged = before.merged(edit.path.removeprefix(checkout) for edit in edits)
        shown = 0
        for path, old, new in edits:
            assert old
            base = known.get(names[path])
            if self.is_casels(path, old.digest, base, merged.get(path.removeprefix(checkout))):
                self.dispensable.add(path)  # the loss of a commit is judged with the history
                continue
            if not base and self._is_tools_work(path, old):
                continue
            # Going back to a version that git has is no editing.
            strict = bool(new and new.size and new.digest in known)
            lines = self._lost(Edit(path, old, new), before, base, strict)
            if lines is None or self._is_in_git(path, old, checkout, after, base):
                continue
            theirs = self._persons_version(path, old)
            if theirs and self._lost(Edit(path, theirs, new), before, base, strict) is None:
                continue  # all that goes is what casel had added to it
            verb = "overwrites" if new and new.size else "empties" if new else "deletes"
            what = "uncommitted edits" if base else "a file that git does not have"
            shown += 1
            yield Risk(path, f"{verb} {what}", lines if shown <= _MAX_SHOWN else ())

    def _is_tools_work(self, path: str, old: Version) -> bool:
        return is_installed(path) or content.is_generated(path, self.store.read(old.digest, 300))

    def _persons_version(self, path: str, old: Version) -> Version | None:
        origin = authorship.origin(self._effects, path, old.digest)
        found = look(self.store.path(origin)) if origin else None
        return Version(old.mode, origin, found.st_size) if origin and found else None

    def _lost(
        self, edit: Edit, before: Side, base: str | None, strict: bool
    ) -> tuple[str, ...] | None:
        """A sample of what is lost, or None if nothing is."""
        path, old, new = edit
        assert old
        old_text, new_text = self._text(old), self._text(new)
        if old_text is None or new_text is None:
            edited = (
                new
                and new.is_file
                and not strict
                and content.mostly_kept(self.store.path(old.digest), self.store.path(new.digest))
            )
            return None if edited else (f"({old.size:,} bytes)",)
        base_text = before.content(base).replace(b"\r\n", b"\n") if base else b""
        if old_text == base_text:
            return None
        reverted = bool(base) and new_text == base_text
        lost = partial(content.lost_lines, base_text, old_text, new_text, strict=strict or reverted)
        if (lines := lost(moved=Counter())) and len(self._effects.work) > 1:
            lines = lost(moved=self._all_moved - self.moved.get(path, Counter()))
            self.lines_moved |= not lines
        if reverted and not lines and not content.added_lines(base_text, old_text):
            return ("(lines that were removed or moved come back)",)
        return lines or None

    def _is_in_git(
        self, path: str, old: Version, checkout: str, after: Side, base: str | None
    ) -> bool:
        """Whether a commit, a stash or the index still has it, in any form that git stores."""
        if not after.exists and not base:
            return False
        ids = {old.digest}
        if text := self._text(old):
            ids.add(digest_of(text))
        if base:  # filters such as LFS, or another hash function
            cleaned = git.call(
                f"{self.root}/{checkout}",
                *(
                    "hash-object",
                    f"--path={path.removeprefix(checkout)}",
                    self.store.path(old.digest),
                ),
            )
            ids.add(cleaned.stdout.decode().strip() or old.digest)
        origin = authorship.origin(self._effects, path, old.digest)
        ids.update([origin] if origin else [])
        return base in ids or any(id in after.reachable for id in after.resolve(ids))
