"""Blobs, trees and commits: reading, writing and comparing them."""

import io
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from casel.sandboxes.git.process import Git, GitError, terminated
from casel.sandboxes.git.variables import IDENTITY

LINK, SUBMODULE = "120000", "160000"
# Without it, `ignore = all` in .gitmodules hides a submodule's new commit even from plumbing.
WITH_SUBMODULES = "--ignore-submodules=none"
_IN_UTF8 = "i18n.commitEncoding=UTF-8"


class TreeEntry(NamedTuple):
    mode: str
    id: str


class Difference(NamedTuple):
    """One path that differs between two trees. A missing side does not have it."""

    path: str
    old: TreeEntry | None
    new: TreeEntry | None


class MergedTree(NamedTuple):
    tree: str
    conflicts: tuple[str, ...]
    is_clean: bool


class Author(NamedTuple):
    name: str
    email: str
    date: str  # seconds and time zone

    @property
    def signature(self) -> str:
        return f"{self.name} <{self.email}>"

    @property
    def variables(self) -> dict[str, str]:
        name = self.name or self.email or "unknown"  # git takes no empty one
        return {
            "GIT_AUTHOR_NAME": name,
            "GIT_AUTHOR_EMAIL": self.email,
            "GIT_AUTHOR_DATE": f"@{self.date}",
        }


class StoredCommit(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]
    author: Author
    message: str


def differences_in(records: Sequence[str]) -> list[Difference]:
    """Read git's raw diff format."""

    def entry(mode: str, id: str) -> TreeEntry | None:
        return TreeEntry(mode, id) if int(mode) else None

    found = []
    for header, path in zip(records[::2], records[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = header.removeprefix(":").split()
        found.append(Difference(path, entry(old_mode, old_id), entry(new_mode, new_id)))
    return found


class Objects:
    def __init__(self, git: Git) -> None:
        self._git = git

    def hash_name(self) -> str:
        """Either sha1 or sha256."""
        return self._git.text("rev-parse", "--show-object-format")

    def exists(self, id: str) -> bool:
        return not self._git.run("cat-file", "-e", id).status

    def ids(self, names: Iterable[str]) -> dict[str, str]:
        """The ids of those names that the repository knows. `HEAD:path` has to be a file."""
        asked = [name for name in names if "\n" not in name and not name.endswith("\r")]
        if not asked:
            return {}
        answer = "--batch-check=%(objecttype):%(objectname)"
        lines = self._git.text("cat-file", answer, data=terminated(asked, "\n")).split("\n")
        found = {}
        for name, line in zip(asked, lines, strict=True):
            kind, _, id = line.partition(":")
            if " " not in line and (kind == "blob" or ":" not in name):
                found[name] = id
        return found

    def blob(self, id: str) -> bytes:
        return self._git.output("cat-file", "blob", id)

    def blobs(self, ids: Sequence[str]) -> list[bytes]:
        """As `blob` gives each, from one process."""
        answer = io.BytesIO(self._git.output("cat-file", "--batch", data=terminated(ids, "\n")))
        found = []
        for id in ids:
            header = answer.readline().split()
            # `blob` raises the error for one that is missing.
            found.append(answer.read(int(header[2]) + 1)[:-1] if header[2:] else self.blob(id))
        return found

    def file_at(self, revision: str, path: str) -> bytes | None:
        finished = self._git.run("cat-file", "blob", f"{revision}:{path}")
        return None if finished.status else finished.stdout

    def write_blob(self, data: bytes) -> str:
        return self._git.text("hash-object", "-w", "--stdin", data=data)

    def write_files(self, files: Sequence[str]) -> list[str]:
        """The ids of their bytes, which no filter has changed. The names have no line ends."""
        data = terminated(files, "\n")
        return self._git.text(
            "hash-object", "-w", "--no-filters", "--stdin-paths", data=data
        ).split()

    def id_if_added(self, file: str, path: str) -> str:
        """The id that `file` would get at `path`, after git's filters; empty if they fail."""
        return self._git.text_or_empty("hash-object", f"--path={path}", file)

    def tree_of(self, revision: str) -> str:
        return self._git.text("rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")

    def empty_tree(self) -> str:
        """git knows this tree without storing it."""
        return self._git.text("hash-object", "-t", "tree", "--stdin")

    def write_empty_tree(self) -> str:
        return self._git.text("mktree")

    def tree_entries(self, tree: str) -> dict[str, TreeEntry]:
        found = {}
        for record in self._git.records("ls-tree", "-r", "-z", "--full-tree", tree):
            header, _, path = record.partition("\t")
            mode, _, id = header.split(" ")
            found[path] = TreeEntry(mode, id)
        return found

    def differences(self, old: str, new: str) -> list[Difference]:
        """Between two trees or commits."""
        flags = ("-r", "-z", "--no-renames", WITH_SUBMODULES)
        return differences_in(self._git.records("diff-tree", *flags, old, new))

    def patch(self, old: str, new: str, *, with_summary: bool = False) -> bytes:
        """For reading: it shows renames, and leaves out what is binary."""
        style = "--stat" if with_summary else "-M"
        return self._git.output("diff-tree", "-r", "-p", style, old, new)

    def binary_patch(self, old: str, new: str, *, with_renames: bool = False) -> bytes:
        """For `Index.apply`: it holds every byte."""
        renames = "-M" if with_renames else "--no-renames"
        return self._git.output("diff-tree", "-r", "-p", "--binary", renames, old, new)

    def read_commit(self, commit: str) -> StoredCommit:
        """Its texts as UTF-8, whatever their encoding is, and with no mailmap applied."""
        fields = "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%ad%x00%B"
        flags = ("-1", "-z", "--encoding=UTF-8", "--date=raw", fields)
        id, tree, parents, *author, message = self._git.records("log", *flags, commit, "--")
        return StoredCommit(id, tree, tuple(parents.split()), Author(*author), message)

    def commit(
        self,
        tree: str,
        parents: Sequence[str],
        message: str,
        time: int = 0,
        author: Author | None = None,
    ) -> str:
        """No ref is moved. With a `time`, the same arguments always give the same commit."""
        git, date = self._git.using(_IN_UTF8), f"@{time} +0000"
        if time:
            git = git.using(GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
        if author:
            git = git.using(**author.variables)
        flags = [word for parent in parents for word in ("-p", parent)]
        text = message.replace("\0", "").removesuffix("\n") + "\n"
        return git.text("commit-tree", tree, *flags, data=text.encode(errors="replace"))

    def signed_copy(self, commit: str, parents: Sequence[str]) -> str:
        """Its tree and message on these parents, committed and signed by the user, as of now.

        The user also becomes its author, if casel was.
        """
        from casel.sandboxes.git.confinement import Confinement, advice

        git = self._git._replace(as_user=True)
        confinement = Confinement(git.user_settings(), git.folder, git.editable_folders(), "")
        for setting in git.user_settings():
            if setting.key.startswith("gpg.") and confinement.is_editable(setting):
                raise GitError("commit-tree", advice(setting.value).encode())
        git = git.using(_IN_UTF8)
        if (author := self.read_commit(commit).author).email != IDENTITY["GIT_AUTHOR_EMAIL"]:
            git = git.using(**author.variables)
        message = git.output("cat-file", "commit", commit).partition(b"\n\n")[2]
        flags = [word for parent in parents for word in ("-p", parent)]
        return git.text("commit-tree", "-S", f"{commit}^{{tree}}", *flags, data=message)

    def merge(self, ours: str, theirs: str) -> MergedTree:
        """Merge two commits without a checkout."""
        finished = self._git.run("merge-tree", "--write-tree", "-z", "--name-only", ours, theirs)
        tree, *conflicts = os.fsdecode(finished.stdout).split("\0\0")[0].split("\0")
        if not tree:
            raise GitError("merge-tree (of git 2.38 or later)", finished.stderr[:200])
        return MergedTree(tree, tuple(filter(None, conflicts)), not finished.status)

    def merge_trees(self, base: str, ours: str, theirs: str) -> MergedTree:
        """Apply to `ours` the change from `base` to `theirs`, whatever their history is."""
        # `merge-tree --merge-base` would need git 2.40, and trees 2.45.
        root = self.commit(f"{base}^{{tree}}", [], "base", time=1)
        sides = [self.commit(f"{side}^{{tree}}", [root], "side", time=1) for side in (ours, theirs)]
        return self.merge(*sides)

    def reachable(self, tips: Sequence[str], *, partial_clone: bool) -> frozenset[str]:
        """Every object that a tip or an index holds. Raises GitError if one is missing."""
        flags = ["--objects", "--no-object-names", "--indexed-objects"]
        if partial_clone:
            flags.append("--missing=allow-promisor")
        listed = self._git.text("rev-list", *flags, "--stdin", data=terminated(tips, "\n"))
        return frozenset(listed.split())

    def pack(self, revisions: Sequence[str]) -> bytes:
        """All that the revisions hold, less what those with a leading `^` hold."""
        data = terminated(revisions, "\n")
        return self._git.output("pack-objects", "-q", "--revs", "--stdout", data=data)

    def pack_exactly(self, ids: Sequence[str]) -> bytes:
        """These objects, and none that they refer to."""
        return self._git.output("pack-objects", "-q", "--stdout", data=terminated(ids, "\n"))

    def unpack(self, *packs: bytes) -> None:
        """They are joined, so that git starts once. A damaged one is passed over."""
        import hashlib

        for name, size in (("sha1", 20), ("sha256", 32)):
            sound = [p for p in packs if hashlib.new(name, p[:-size]).digest() == p[-size:]]
            if sound:
                objects = sum(int.from_bytes(pack[8:12]) for pack in sound)
                parts = (pack[12:-size] for pack in sound)
                joined = b"".join([sound[0][:8], objects.to_bytes(4), *parts])
                checksum = hashlib.new(name, joined).digest()
                self._git.output("unpack-objects", "-q", data=joined + checksum)
