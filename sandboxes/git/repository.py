"""`Repository`: all that casel asks of git, as named operations that return typed values."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from casel.sandboxes.git import folders
from casel.sandboxes.git.config import Config
from casel.sandboxes.git.history import History
from casel.sandboxes.git.index import Index
from casel.sandboxes.git.notes import Notes
from casel.sandboxes.git.objects import Objects, TreeEntry
from casel.sandboxes.git.process import Git
from casel.sandboxes.git.refs import Refs
from casel.sandboxes.git.remotes import Remotes
from casel.sandboxes.git.worktrees import Worktrees

# A private index is whole, and believes nothing about a file that it has not looked at.
_PRIVATE_INDEX = (
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.trustCtime=true",
    "core.checkStat=default",
)


class Repository:
    """An operation raises GitError if git fails, unless it says what it returns then."""

    def __init__(self, folder: str | os.PathLike[str], *, hot_path: bool = False) -> None:
        """`hot_path` is for code that runs with each action: it does not import GitPython."""
        self._bind(Git(os.path.abspath(folder), hot_path=hot_path))

    def _bind(self, git: Git) -> None:
        self._git = git
        self.folder = git.folder
        self.objects = Objects(git)
        self.history = History(git)
        self.refs = Refs(git)
        self.config = Config(git)
        self.index = Index(git)
        self.worktrees = Worktrees(git)
        self.notes = Notes(git)

    @property
    def remotes(self) -> Remotes:
        return Remotes(self._git)

    @classmethod
    def create(
        cls, folder: str | os.PathLike[str], branch: str, *, bare: bool = False, hash_name: str = ""
    ) -> "Repository":
        """Without the user's template, so without hooks."""
        os.makedirs(folder, exist_ok=True)
        flags = ["-q", "--template=", "-b", branch]
        if bare:
            flags.append("--bare")
        if hash_name:
            flags.append(f"--object-format={hash_name}")
        created = cls(folder)
        created._git.output("init", *flags)
        return created

    def with_files(self, folder: str | os.PathLike[str], git_folder: str = "") -> "Repository":
        """This repository, or the one in `git_folder`, with `folder` as its working tree."""
        git_folder = git_folder or self._git.variables.get("GIT_DIR", "")
        folder = os.path.abspath(folder)
        git = self._git.using(
            GIT_DIR=git_folder or folders.own_folder(self.folder), GIT_WORK_TREE=folder
        )
        return self._with(git._replace(folder=folder))

    def with_index(self, file: str | os.PathLike[str]) -> "Repository":
        """With an index of casel's own in place of the user's."""
        return self._with(self._git.using(*_PRIVATE_INDEX, GIT_INDEX_FILE=os.fspath(file)))

    def holding(self, lock: int) -> "Repository":
        """Its commands run to their end, whatever stops casel, and hold this lock until then."""
        return self._with(self._git._replace(lock=lock))

    def with_objects_of(self, git_folder: str) -> "Repository":
        """Knowing another repository's objects too."""
        import json

        quoted = json.dumps(f"{git_folder}/objects", ensure_ascii=False)
        return self._with(self._git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted))

    def without_filters(self, *names: str) -> "Repository":
        keys = ("smudge=", "clean=", "process=", "required=false")
        return self._with(self._git.using(*(f"filter.{n}.{key}" for n in names for key in keys)))

    def with_lfs_optional(self) -> "Repository":
        """A file of Git LFS whose content cannot be had is checked out as its pointer."""
        return self._with(self._git.using("lfs.skipdownloaderrors=true"))

    @contextmanager
    def with_scratch_index(self, tree: str) -> Iterator["Repository"]:
        """With a temporary index that starts as `tree`."""
        with _scratch_file() as file:
            scratch = self.with_index(file)
            scratch.index.read_tree(tree)
            yield scratch

    @contextmanager
    def with_index_copy(self) -> Iterator["Repository"]:
        """With a temporary copy of the user's index, under the user's own settings for it."""
        with _scratch_file() as file:
            yield self.with_index_copied_to(file)

    def with_index_copied_to(self, file: str) -> "Repository":
        import shutil

        if os.path.exists(index := os.path.join(folders.own_folder(self.folder), "index")):
            shutil.copy2(index, file)  # by its time, git knows which entries it can trust
        return self._with(self._git.using("core.splitIndex=false", GIT_INDEX_FILE=file))

    def edited_tree(self, tree: str, entries: Mapping[str, TreeEntry | None]) -> str:
        """Another tree, in which each path has the given entry, or is gone."""
        with self.with_scratch_index(tree) as scratch:
            scratch.index.set_entries(entries)
            return scratch.index.write_tree()

    def _with(self, git: Git) -> "Repository":
        other = object.__new__(Repository)
        other._bind(git)
        return other


@contextmanager
def _scratch_file() -> Iterator[str]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="casel-index-") as folder:
        yield os.path.join(folder, "index")
