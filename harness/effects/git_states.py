"""Ask git about a repository as it was before a set of edits, and as it is after them."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property

from casel.harness.journal.store import Store, Version
from casel.sandboxes import git
from casel.sandboxes.files import remove_tree

_STATE = (
    *("HEAD", "index", "packed-refs", "shallow", "config", "refs", "logs/refs/stash", "reftable"),
    *("AUTO_MERGE", "MERGE_MSG"),
)


class Side:
    """One state of a repository. `own` is "" or the "worktrees/NAME/" whose HEAD is meant."""

    def __init__(self, folder: str, own: str = "") -> None:
        self.folder = folder
        self.own = own
        self.env = {"GIT_DIR": f"{folder}/{own}", "GIT_WORK_TREE": folder}

    def ask(self, *arguments: str, data: str = "") -> str:
        return git.git(self.folder, *arguments, data=os.fsencode(data), env=self.env)

    def records(self, *arguments: str) -> list[str]:
        return git.records(self.folder, *arguments, env=self.env)

    @cached_property
    def exists(self) -> bool:
        needed = (f"{self.own}HEAD", "objects", "refs")
        return all(os.path.exists(f"{self.folder}/{name}") for name in needed)

    def resolve(self, names: Iterable[str]) -> dict[str, str]:
        """The ids of those names, such as `HEAD:path`, that this side knows."""
        asked = [name for name in names if "\n" not in name and not name.endswith("\r")]
        if not self.exists or not asked:
            return {}
        data = "".join(f"{name}\n" for name in asked)
        lines = self.ask("cat-file", "--batch-check=%(objectname)", data=data).split("\n")
        return {name: id for name, id in zip(asked, lines, strict=True) if " " not in id}

    def merged(self, paths: Iterable[str]) -> dict[str, str]:
        """What git itself wrote at these paths, markers and all, while a merge has conflicts."""
        merging = self.exists and os.path.exists(f"{self.folder}/{self.own}MERGE_MSG")
        if not merging or not self.ask("ls-files", "--unmerged"):
            return {}
        found = self.resolve(f"AUTO_MERGE:{path}" for path in paths)
        return {name.removeprefix("AUTO_MERGE:"): id for name, id in found.items()}

    def content(self, id: str) -> bytes:
        return git.raw(self.folder, "cat-file", "blob", id, env=self.env)

    @cached_property
    def tips(self) -> dict[str, str]:
        """What keeps commits alive, by name: refs, stashes, and each worktree's HEAD."""
        if not self.exists:
            return {}
        listed = self.ask("for-each-ref", "--format=%(refname) %(objectname)")
        # An in-place run keeps its snapshots under refs/casel, where no user would look for work.
        lines = (line for line in listed.split("\n") if line and not line.startswith("refs/casel/"))
        tips = dict(line.split(" ") for line in lines)
        if tips.pop("refs/stash", None):
            stashes = self.ask("log", "-g", "--format=%H", "refs/stash", "--").split()
            tips.update((f"stash@{{{number}}}", id) for number, id in enumerate(stashes))
        linked = f"{self.folder}/worktrees"
        heads = [f"worktrees/{n}/HEAD" for n in os.listdir(linked)] if os.path.isdir(linked) else []
        return tips | self.resolve(["main-worktree/HEAD", *heads])

    @cached_property
    def reachable(self) -> frozenset[str]:
        """Every object that a tip or an index holds. It fails if one of them is missing."""
        if not self.exists:
            return frozenset()
        tips = "".join(f"{id}\n" for id in self.tips.values())
        partial = ["--missing=allow-promisor"] if self._is_partial() else []
        options = ("--objects", "--no-object-names", "--indexed-objects", *partial, "--stdin")
        return frozenset(self.ask("rev-list", *options, data=tips).split())

    def _is_partial(self) -> bool:
        with open(f"{self.folder}/config", "rb") as file:
            return b"promisor" in file.read()


def rebuilt(
    folder: str, versions: Mapping[str, Version | None], store: Store, scratch: str
) -> None:
    """Make in `scratch` the repository `folder` with these versions of its files."""
    os.makedirs(scratch)
    linked = os.listdir(f"{folder}/worktrees") if os.path.isdir(f"{folder}/worktrees") else []
    names = [*_STATE, *(f"worktrees/{name}" for name in linked)]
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
        _link(f"{folder}/{name}", f"{scratch}/{name}")
    for name, version in sorted(versions.items()):
        target = f"{scratch}/{name}"
        if version and version.is_folder:
            os.makedirs(target, exist_ok=True)
        elif not (name == "config" and os.path.exists(target)):  # a trial's settings are not run
            remove_tree(target)
            if version and version.is_file:
                _link(store.path(version.digest), target)


def _link(source: str, target: str) -> None:
    """Git does not follow links to refs, so only objects are linked; the rest is small."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        for name in os.listdir(source):
            _link(f"{source}/{name}", f"{target}/{name}")
    elif os.path.isfile(source):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if "/objects/" in target and "/refs/" not in target:
            os.symlink(source, target)
        else:
            import shutil  # slow to import, and most edits leave git's files alone

            shutil.copyfile(source, target)
