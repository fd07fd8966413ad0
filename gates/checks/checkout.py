"""A kept folder in which trees are checked out, for one gate at a time."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from casel.gates.contents import PLAIN_INDEX, SUBMODULE, Contents
from casel.sandboxes import git
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within, locked, look, remove_tree

DEPENDENCY_RECORD = "dependencies.json"


def kept_folder(state_folder: str) -> Path:
    """Holds one numbered folder for each gate that has run at the same time."""
    return Path(state_folder, "gate", "checkouts").resolve()


def remove_kept(state_folder: str) -> None:
    """Free the checkouts that no gate is using. The next gate makes its own anew."""
    for lock in kept_folder(state_folder).glob("*.lock"):
        with suppress(BlockingIOError), locked(str(lock), fcntl.LOCK_EX | fcntl.LOCK_NB):
            folder = lock.with_suffix("")
            # The record goes first, so that a kill cannot leave half the dependencies on it.
            remove_tree(str(folder / DEPENDENCY_RECORD))
            remove_tree(str(folder))


class Checkout:
    def __init__(self, folder: Path, homes: Sequence[str]) -> None:
        self.folder = folder
        self.files = folder / "files"
        self.objects = Path(git.common_folder(homes[0]), "objects")
        self._homes = homes
        self._settings = (*PLAIN_INDEX, *_without_local_filters(self.objects.parent))

    def hold(self, contents: Contents, keep: Callable[[str], bool]) -> None:
        """Make the folder exactly that tree, plus build caches and what `keep` accepts."""
        try:
            self._fill(contents, "", keep)
        except (git.GitError, OSError):
            # A check can leave anything behind, and a killed gate leaves git's lock.
            self.wipe()
            self._fill(contents, "", keep)

    def wipe(self) -> None:
        for name in os.listdir(self.folder):
            remove_tree(str(self.folder / name))

    def _git(self, contents: Contents, prefix: str, *arguments: str) -> list[str]:
        """The user's repository does the work: a check may have rewritten the checkout's own."""
        env = {
            "GIT_DIR": git.own_folder(contents.root),
            "GIT_WORK_TREE": str(self.files / prefix),
            "GIT_INDEX_FILE": str(self.folder / f"index{prefix.replace('/', '%')}"),
        }
        return git.records(str(self.files / prefix), *self._settings, *arguments, env=env)

    def _fill(self, contents: Contents, prefix: str, keep: Callable[[str], bool]) -> None:
        (self.files / prefix).mkdir(exist_ok=True)
        # git gives what it writes the current time, so build tools notice each change.
        self._git(contents, prefix, "read-tree", "--reset", "-u", contents.tree)
        for path in self.extras(contents, prefix):
            full = self.files / prefix / path
            if full.name == "__pycache__" and full.is_dir() and not full.is_symlink():
                _drop_stale_bytecode(full)
            elif not (keep(prefix + path) or is_cargo_target(contents, path)):
                remove_tree(str(full))
        for path, entry in contents.entries.items():
            if entry.mode != SUBMODULE:
                continue
            if source := self._submodule(prefix + path, entry.id):
                self._fill(Contents(source, entry.id), f"{prefix}{path}/", keep)
            else:
                remove_tree(str(self.files / prefix / path))
                (self.files / prefix / path).mkdir()

    def _submodule(self, path: str, commit: str) -> str | None:
        for folder in (os.path.join(home, path) for home in self._homes):
            if look(f"{folder}/.git") and not git.call(folder, "cat-file", "-e", commit).returncode:
                return folder
        return None

    def extras(self, contents: Contents, prefix: str = "") -> list[str]:
        """What is here and not in the tree; a whole folder is named once."""
        listed = self._git(contents, prefix, "ls-files", "-z", "--others", "--directory")
        return [path.removesuffix("/") for path in listed]

    def altered(self, contents: Contents) -> list[str]:
        return self._git(contents, "", "diff", "-z", "--name-only", "--ignore-submodules")

    def place(self, path: str) -> Path:
        """An empty place for `path` in the checkout, reached through no link that leads out."""
        target = self.files / path
        if not is_within(os.path.realpath(target.parent), str(self.files)):
            raise UsageError(f"{path} lies behind a link that leads out of the project")
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_tree(str(target))
        return target

    def make_repository(self, contents: Contents, parent: str) -> None:
        """A repository of its own, for checks that call git. It reads objects from `borrowed`."""
        date = {f"GIT_{who}_DATE": "2000-01-01T00:00Z" for who in ("AUTHOR", "COMMITTER")}
        commit = git.git(
            contents.root, "commit-tree", "-p", parent, "-m", "Gate", contents.tree, env=date
        )
        tags = git.raw(contents.root, "tag", "--format=%(objectname) %(refname)")
        own = self.place(".git")
        for name in ("objects/info", "refs"):
            (own / name).mkdir(parents=True)
        (own / "HEAD").write_text(commit + "\n")
        (own / "packed-refs").write_bytes(tags)
        (own / "objects/info/alternates").write_text("../borrowed\n")
        if len(commit) == 64:
            (own / "config").write_text(
                "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
            )
        shutil.copy2(self.folder / "index", own / "index")
        if (shallow := self.objects.with_name("shallow")).exists():
            shutil.copy(shallow, own)


def is_cargo_target(contents: Contents, path: str) -> bool:
    folder, name = os.path.split(path)
    return name == "target" and os.path.join(folder, "Cargo.toml") in contents.entries


def _without_local_filters(git_folder: Path) -> list[str]:
    """A filter that only this clone applies would give the checks files that no other clone has."""
    attributes = git_folder / "info/attributes"
    text = os.fsdecode(attributes.read_bytes()) if attributes.is_file() else ""
    return [
        word
        for name in re.findall(r"\bfilter=([^\s=]+)", text)
        for setting in ("smudge=", "clean=", "process=", "required=false")
        for word in ("-c", f"filter.{name}.{setting}")
    ]


def _drop_stale_bytecode(folder: Path) -> None:
    """Python compares whole seconds and sizes, which misses a quick edit of the same length."""
    for compiled in folder.iterdir():
        source = look(str(folder.parent / f"{compiled.name.partition('.')[0]}.py"))
        if source is None or source.st_ctime_ns >= compiled.lstat().st_mtime_ns:
            remove_tree(str(compiled))
