"""An index, and the files of the working tree as git sees them through it."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from casel.sandboxes.git.objects import WITH_SUBMODULES, Difference, TreeEntry, differences_in
from casel.sandboxes.git.process import Git, terminated


class IndexEntry(NamedTuple):
    path: str
    mode: str
    id: str
    stage: int  # 0, but in a conflict
    flag: str  # the letter of `git ls-files -v`, which shows skip-worktree and assume-unchanged


class Index:
    def __init__(self, git: Git) -> None:
        self._git = git

    def entries(self) -> list[IndexEntry]:
        found = []
        for record in self._git.records("ls-files", "-svz"):
            header, _, path = record.partition("\t")
            flag, mode, id, stage = header.split(" ")
            found.append(IndexEntry(path, mode, id, int(stage), flag))
        return found

    def listing(self) -> bytes:
        """Equal for two indexes just when their `entries` are, and much quicker to get."""
        return self._git.output("ls-files", "-svz")

    def paths(self) -> set[str]:
        return set(self._git.records("ls-files", "-z"))

    def has_conflicts(self) -> bool:
        return bool(self._git.output("ls-files", "--unmerged"))

    def staged(self, tree: str) -> list[Difference]:
        """How the index differs from a tree or a commit."""
        flags = ("--cached", "--raw", "-z", WITH_SUBMODULES)
        return differences_in(self._git.records("diff-index", *flags, tree))

    def modified(self) -> list[str]:
        """The tracked files whose content is not the index's."""
        return self._git.records("diff", "-z", "--name-only", "--ignore-submodules")

    def is_clean(self, *, but_for: str) -> bool:
        """Whether `git status` has nothing to say of any other path."""
        flags = ("--porcelain", "--ignore-submodules=dirty")
        return not self._git.output("status", *flags, "--", f":(exclude){but_for}")

    def untracked(self, *paths: str) -> list[str]:
        """The files that are neither tracked nor ignored, under `paths` if any are given."""
        literal = (f":(literal){path}" for path in paths)
        return self._git.records("ls-files", "-z", "--others", "--exclude-standard", "--", *literal)

    def extras(self) -> list[str]:
        """All that is not tracked, ignored or not. A whole folder is named once."""
        return _without_slashes(self._git.records("ls-files", "-z", "--others", "--directory"))

    def ignored(self) -> list[str]:
        """A folder in which all is ignored is named once."""
        flags = ("--others", "--ignored", "--exclude-standard", "--directory")
        return _without_slashes(self._git.records("ls-files", "-z", *flags))

    def matching_ignore_patterns(self) -> list[str]:
        """As `ignored`, but a folder is named only if a pattern matches that folder."""
        flags = ("--porcelain", "-z", "--no-renames", "--ignore-submodules", "--ignored=matching")
        lines = self._git.records("status", *flags, "--untracked-files=normal")
        return _without_slashes(line[3:] for line in lines if line.startswith("!! "))

    def ignored_among(self, paths: Iterable[str]) -> set[str]:
        """They need not exist; a folder ends with a slash."""
        # `./` keeps a leading colon from being read as a pathspec's magic.
        data = terminated([f"./{path}" for path in paths], "\0")
        listed = self._git.run("check-ignore", "-z", "--stdin", data=data).stdout
        return {name[2:] for name in os.fsdecode(listed).split("\0") if name}

    def refresh(self) -> None:
        """Let the index learn the files' present times and inodes, if git can."""
        self._git.run("update-index", "-q", "--refresh")

    def add_all(self, *, removals: bool = True) -> None:
        """Stage the working tree."""
        which = "--all" if removals else "--ignore-removal"
        self._git.using("core.safecrlf=false").output("add", which, *self._all_but_submodules())

    def add(self, paths: Iterable[str]) -> None:
        """Stage these files, even if they are ignored."""
        data = terminated(list(paths), "\0")
        self._git.output("update-index", "--add", "-z", "--stdin", data=data)

    def add_readable(self) -> None:
        """As `add_all`, but what git cannot take, such as an empty repository, is passed over."""
        self._git.run("add", "--all", "--ignore-errors", *self._all_but_submodules())

    def _all_but_submodules(self) -> list[str]:
        """Stage each submodule's commit, and return pathspecs for the rest.

        `git add` would run `git status` in a submodule, and with it that repository's own filters.
        """
        listed = b"\0" + self._git.output("ls-files", "-sz")
        paths = map(os.fsdecode, re.findall(rb"\x00160000 [^\t]+\t([^\0]+)", listed))
        present = [path for path in paths if os.path.lexists(f"{self._git.folder}/{path}/.git")]
        if present:
            self._git.run("update-index", "-z", "--stdin", data=terminated(present, "\0"))
        return [".", *(f":(exclude,literal){path}" for path in present)]

    def remove(self, paths: Collection[str]) -> None:
        data = terminated(list(paths), "\0")
        self._git.output("update-index", "--force-remove", "-z", "--stdin", data=data)

    def set_entries(self, entries: Mapping[str, TreeEntry | None]) -> None:
        """None removes a path. Removals go first, as a file may take a folder's place."""
        self.remove([path for path, entry in entries.items() if not entry])
        lines = [f"{entry.mode} {entry.id}\t{path}" for path, entry in entries.items() if entry]
        self._git.output("update-index", "-z", "--index-info", data=terminated(lines, "\0"))

    def apply(self, patch: bytes) -> None:
        """No file is touched. Raises GitError if the patch does not fit."""
        self._git.output("apply", "--cached", "--whitespace=nowarn", data=patch)

    def read_tree(self, tree: str) -> None:
        """Make the index that tree. No file is touched."""
        self._git.output("read-tree", "--reset", tree)

    def write_tree(self) -> str:
        return self._git.text("write-tree")

    def check_out(self, tree: str) -> None:
        """Make the index and the tracked files that tree, whatever they hold."""
        self._git.output("read-tree", "--reset", "-u", tree)

    def switch(self, old: str, new: str, *, dry_run: bool = False) -> None:
        """Go from one tree to another. Raises GitError where that would overwrite an edit."""
        self.refresh()
        flags = ["-n"] if dry_run else []
        self._git.output("read-tree", *flags, "-m", "-u", old, new)

    def export(self, paths: Collection[str], folder: str) -> None:
        """Write these entries as files under another folder."""
        flags = ("-z", "--stdin", f"--prefix={folder}/")
        self._git.output("checkout-index", *flags, data=terminated(list(paths), "\0"))


def is_only_refreshed(one: bytes, other: bytes) -> bool:
    """Whether two index files differ in nothing but the files' times, inodes, owners and sizes.

    It spares starting git. False also where it cannot tell, as for version 4 or SHA-256.
    """
    from hashlib import sha1

    is_known = one[:8] in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")
    if not is_known or one[:12] != other[:12] or sha1(one[:-20]).digest() != one[-20:]:
        return False
    start = 12
    for _ in range(int.from_bytes(one[8:12])):
        name = start + (64 if one[start + 60] & 0x40 else 62)  # after one or two words of flags
        end = start + (one.index(0, name) - start) // 8 * 8 + 8
        mode, id_to_name = slice(start + 24, start + 28), slice(start + 40, end)
        if one[mode] != other[mode] or one[id_to_name] != other[id_to_name]:
            return False
        start = end
    return one[start:-20] == other[start:-20]


def _without_slashes(paths: Iterable[str]) -> list[str]:
    return [path.removesuffix("/") for path in paths]
