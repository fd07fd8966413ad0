"""Work that a set of edits would destroy, and that exists nowhere else."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property, partial

from casel.harness.effects import Findings, Risk, authorship, content, databases
from casel.harness.effects.comparison import Comparison
from casel.harness.effects.edit_set import EditSet
from casel.harness.effects.history import lost_history
from casel.harness.journal.conflicts import only_appends
from casel.harness.journal.git_states import GitState
from casel.harness.journal.paths import is_installed
from casel.harness.journal.store import Edit, Version, digest_of, digest_of_stream
from casel.sandboxes.files import chunks_of, look
from casel.sandboxes.git.folders import common_folder, own_folder
from casel.sandboxes.git.repository import Repository

_MAX_SHOWN = 50  # files whose lines are sampled


def find_losses(edits: EditSet) -> Findings:
    with ExitStack() as stack:
        comparison = Comparison(edits, stack)
        files = _Files(comparison)
        risks = list(files.lost())
        for repository in comparison.git_edits:
            risks += lost_history(comparison, repository)
        return Findings(risks, files.dispensable, files.lines_moved)


class _Files:
    def __init__(self, comparison: Comparison) -> None:
        self.root = comparison.root
        self.store = comparison.store
        self.dispensable: set[str] = set()
        self.lines_moved = False
        self._comparison = comparison
        self._edits = comparison.edits
        self._text = comparison.text

    def lost(self) -> Iterator[Risk]:
        by_checkout: dict[str, list[Edit]] = {}
        for edit in self._edits.work:
            if self._is_suspect(edit):
                by_checkout.setdefault(self._edits.checkout_of(edit.path), []).append(edit)
        for checkout, edits in by_checkout.items():
            yield from self._lost_files(checkout, edits)

    @cached_property
    def moved(self) -> dict[str, Counter[bytes]]:
        """The lines that each file gains."""
        texts = ((e.path, self._text(e.old), self._text(e.new)) for e in self._edits.work if e.new)
        return {path: content.added_lines(old or b"", new) for path, old, new in texts if new}

    @cached_property
    def _all_moved(self) -> Counter[bytes]:
        total: Counter[bytes] = Counter()
        for lines in self.moved.values():
            total.update(lines)
        return total

    def _is_suspect(self, edit: Edit) -> bool:
        """All that can be told without git."""
        path, old, new = edit
        if not old or not old.is_file or not old.size or old.digest in self._comparison.new_digests:
            return False
        if authorship.is_casels(self._edits, path, old.digest) or self._is_recompressed(path, old):
            return False
        if databases.is_spent_companion(self._edits, path):
            return False
        if not new or not new.is_file or not new.size:
            return True
        return not (
            authorship.is_own_output(self._edits, path, old.digest)
            or only_appends(self.store, edit)
        )

    def _is_recompressed(self, path: str, old: Version) -> bool:
        for ending, module in ((".gz", "gzip"), (".bz2", "bz2"), (".xz", "lzma")):
            other = self._edits.by_path.get(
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
        """Its repository and worktree. The `.git` file that names them may be gone by now."""
        folder = os.path.join(self.root, checkout)
        marker = self._edits.by_path.get(f"{checkout}.git")
        if marker and marker.old and marker.old.is_file:
            target = os.fsdecode(self.store.read(marker.old.digest)).rstrip("\r\n")
            own = os.path.realpath(os.path.join(folder, target.removeprefix("gitdir: ")))
            above, kind = os.path.split(os.path.dirname(own))
            common = above if kind == "worktrees" else own
        else:
            common, own = common_folder(folder), own_folder(folder)
        within = "" if own == common else f"{os.path.relpath(own, common)}/"
        return (common if os.path.isabs(checkout) else os.path.relpath(common, self.root)), within

    def _lost_files(self, checkout: str, edits: list[Edit]) -> Iterator[Risk]:
        before, after = self._comparison.states(*self._repository_of(checkout))
        names = {edit.path: f"HEAD:{edit.path.removeprefix(checkout)}" for edit in edits}
        digests = [version.digest for edit in edits for version in edit[1:] if version]
        known = before.resolve([*names.values(), *filter(None, digests)])
        merged = before.merged(edit.path.removeprefix(checkout) for edit in edits)
        shown = 0
        for path, old, new in edits:
            assert old
            base = known.get(names[path])
            with_markers = merged.get(path.removeprefix(checkout))
            if authorship.is_casels(self._edits, path, old.digest, base, with_markers):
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
            what = "uncommitted edits" if base else "a file that git does not have"
            shown += 1
            yield Risk(path, f"{_verb(new)} {what}", lines if shown <= _MAX_SHOWN else ())

    def _is_tools_work(self, path: str, old: Version) -> bool:
        return is_installed(path) or content.is_generated(path, self.store.read(old.digest, 300))

    def _persons_version(self, path: str, old: Version) -> Version | None:
        origin = authorship.origin(self._edits, path, old.digest)
        found = look(self.store.path(origin)) if origin else None
        return Version(old.mode, origin, found.st_size) if origin and found else None

    def _lost(
        self, edit: Edit, before: GitState, base: str | None, strict: bool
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
        base_text = before.text(base)
        if old_text == base_text:
            return None
        reverted = bool(base) and new_text == base_text
        lost = partial(content.lost_lines, base_text, old_text, new_text, strict=strict or reverted)
        if (lines := lost(moved=Counter())) and len(self._edits.work) > 1:
            lines = lost(moved=self._all_moved - self.moved.get(path, Counter()))
            self.lines_moved |= not lines
        if reverted and not lines and not content.added_lines(base_text, old_text):
            return ("(lines that were removed or moved come back)",)
        return lines or None

    def _is_in_git(
        self, path: str, old: Version, checkout: str, after: GitState, base: str | None
    ) -> bool:
        """Whether a commit, a stash or the index still has it, in any form that git stores."""
        if not after.exists and not base:
            return False
        ids = {old.digest}
        if text := self._text(old):
            ids.add(digest_of(text))
        if base:  # filters such as LFS, or another hash function
            objects = Repository(os.path.join(self.root, checkout), hot_path=True).objects
            file = self.store.path(old.digest)
            ids.add(objects.id_if_added(file, path.removeprefix(checkout)) or old.digest)
        origin = authorship.origin(self._edits, path, old.digest)
        ids.update([origin] if origin else [])
        return base in ids or after.keeps_any(ids)


def _verb(new: Version | None) -> str:
    if not new:
        return "deletes"
    return "overwrites" if new.size else "empties"
