"""Ask git about a repository as it was before a set of edits, and as it is after them."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property

from casel.harness.journal.store import Store, Version
from casel.sandboxes.files import copy_file, remove_tree
from casel.sandboxes.git.refs import Ref
from casel.sandboxes.git.repository import Repository

_STATE = (
    *("HEAD", "index", "packed-refs", "shallow", "config", "refs", "logs/refs/stash", "reftable"),
    *("AUTO_MERGE", "MERGE_MSG"),
)


class GitState:
    """One state of a repository. `worktree` is "" or the "worktrees/NAME/" whose HEAD is meant."""

    def __init__(self, folder: str, worktree: str = "") -> None:
        self.folder = folder
        self._questions = 0
        self._own = f"{folder}/{worktree}"
        self.git = Repository(folder, hot_path=True).with_files(folder, self._own)

    @cached_property
    def exists(self) -> bool:
        needed = (f"{self._own}HEAD", f"{self.folder}/objects", f"{self.folder}/refs")
        return all(map(os.path.exists, needed))

    def resolve(self, names: Iterable[str]) -> dict[str, str]:
        """The ids of those names, such as `HEAD:path`, that this state knows."""
        return self.git.objects.ids(names) if self.exists else {}

    def keeps_any(self, ids: set[str]) -> bool:
        """Whether a tip or an index holds one of these objects."""
        # Asking whether git has them at all spares listing the history, but not for many files.
        self._questions += 1
        if self._questions <= 20 and not self.resolve(ids):
            return False
        return not self.reachable.isdisjoint(ids)

    def merged(self, paths: Iterable[str]) -> dict[str, str]:
        """What git itself wrote at these paths, markers and all, while a merge has conflicts."""
        merging = self.exists and os.path.exists(f"{self._own}MERGE_MSG")
        if not merging or not self.git.index.has_conflicts():
            return {}
        found = self.resolve(f"AUTO_MERGE:{path}" for path in paths)
        return {name.removeprefix("AUTO_MERGE:"): id for name, id in found.items()}

    def text(self, id: str | None) -> bytes:
        """A blob with its line ends normalised; empty for None."""
        return self.git.objects.blob(id).replace(b"\r\n", b"\n") if id else b""

    @cached_property
    def refs(self) -> dict[str, Ref]:
        return self.git.refs.all()

    @property
    def has_reftable(self) -> bool:
        return os.path.isdir(f"{self.folder}/reftable")

    @property
    def is_partial_clone(self) -> bool:
        with open(f"{self.folder}/config", "rb") as file:
            return b"promisor" in file.read()

    @cached_property
    def tips(self) -> dict[str, str]:
        """What keeps commits alive, by name: refs, stashes, and each worktree's HEAD."""
        if not self.exists:
            return {}
        # An in-place run keeps its snapshots under refs/casel, where no user would look for work.
        refs = self.refs
        tips = {name: ref.id for name, ref in refs.items() if not name.startswith("refs/casel/")}
        if tips.pop("refs/stash", None):
            tips.update((f"stash@{{{n}}}", id) for n, id in enumerate(self.git.refs.stashes()))
        heads = [f"{worktree}/HEAD" for worktree in _linked_worktrees(self.folder)]
        return tips | self.resolve(["main-worktree/HEAD", *heads])

    @cached_property
    def reachable(self) -> frozenset[str]:
        """Every object that a tip or an index holds. It fails if one of them is missing."""
        if not self.exists:
            return frozenset()
        tips = list(self.tips.values())
        return self.git.objects.reachable(tips, partial_clone=self.is_partial_clone)


def _linked_worktrees(folder: str) -> list[str]:
    if not os.path.isdir(f"{folder}/worktrees"):
        return []
    return [f"worktrees/{name}" for name in os.listdir(f"{folder}/worktrees")]


def rebuild(
    folder: str, versions: Mapping[str, Version | None], store: Store, scratch: str
) -> None:
    """Make in `scratch` the repository `folder` with these versions of its files."""
    os.makedirs(scratch)
    names = [*_STATE, *_linked_worktrees(folder)]
    if os.path.isdir(folder):
        names += [name for name in os.listdir(folder) if name.startswith("sharedindex.")]
    # Objects are borrowed, unless some are to be missing.
    if any(name.startswith("objects") and not new for name, new in versions.items()):
        names.append("objects")
    elif os.path.isdir(f"{folder}/objects"):
        os.makedirs(f"{scratch}/objects/info")
        with open(f"{scratch}/objects/info/alternates", "wb") as file:
            file.write(os.fsencode(f"{folder}/objects\n"))
    for name in names:
        _link_or_copy(f"{folder}/{name}", f"{scratch}/{name}")
    for name, version in sorted(versions.items()):
        target = f"{scratch}/{name}"
        if version and version.is_folder:
            os.makedirs(target, exist_ok=True)
        elif not (name == "config" and os.path.exists(target)):  # a trial's settings are not run
            remove_tree(target)
            if version and version.is_file:
                _link_or_copy(store.path(version.digest), target)


def _link_or_copy(source: str, target: str) -> None:
    """Git does not follow links to refs, so only objects are linked; the rest is small."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        for name in os.listdir(source):
            _link_or_copy(f"{source}/{name}", f"{target}/{name}")
    elif os.path.isfile(source) and not source.endswith(".lock"):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if "/objects/" in target and "/refs/" not in target:
            os.symlink(source, target)
        else:
            remove_tree(target)
            copy_file(source, target)
