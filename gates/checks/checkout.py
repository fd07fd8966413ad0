"""A kept folder in which trees are checked out, for one gate at a time."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from casel.gates.contents import Contents
from casel.sandboxes import git
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within, locked, look, remove_tree
from casel.sandboxes.git.index import Index
from casel.sandboxes.git.objects import SUBMODULE
from casel.sandboxes.git.repository import Repository

DEPENDENCY_RECORD = "dependencies.json"
_YEAR_2000 = 946684800  # a fixed date gives the same commit each time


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
    def __init__(self, folder: Path, user_checkouts: Sequence[str]) -> None:
        self.folder = folder
        self.files = folder / "files"
        self.objects = Path(git.common_folder(user_checkouts[0]), "objects")
        self._user_checkouts = user_checkouts
        self._local_filters = _local_filters(self.objects.parent)

    def check_out(self, contents: Contents, keep: Callable[[str], bool]) -> None:
        """Make the folder exactly that tree, plus build caches and what `keep` accepts."""
        try:
            self._fill(contents, "", keep)
        except (git.GitError, OSError):
            # A check can leave anything here, and a killed gate leaves git's lock.
            self.wipe()
            self._fill(contents, "", keep)

    def wipe(self) -> None:
        for name in os.listdir(self.folder):
            remove_tree(str(self.folder / name))

    def _index(self, contents: Contents, prefix: str = "") -> Index:
        """The user's repository does the work: a check may have rewritten the checkout's own."""
        repository = Repository(contents.root).with_files(self.files / prefix)
        repository = repository.with_index(self.folder / f"index{prefix.replace('/', '%')}")
        return repository.without_filters(*self._local_filters).with_lfs_optional().index

    def _fill(self, contents: Contents, prefix: str, keep: Callable[[str], bool]) -> None:
        (self.files / prefix).mkdir(exist_ok=True)
        # git gives what it writes the current time, so build tools notice each change.
        self._index(contents, prefix).check_out(contents.tree)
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
        for folder in (os.path.join(top, path) for top in self._user_checkouts):
            if look(f"{folder}/.git") and Repository(folder).objects.exists(commit):
                return folder
        return None

    def extras(self, contents: Contents, prefix: str = "") -> list[str]:
        """What is here and not in the tree; a whole folder is named once."""
        return self._index(contents, prefix).extras()

    def altered(self, contents: Contents) -> list[str]:
        return self._index(contents).modified()

    def cleared(self, path: str) -> Path:
        """Remove what is at `path`, and return its full path. No link may lead out on the way."""
        target = self.files / path
        if not is_within(os.path.realpath(target.parent), str(self.files)):
            raise UsageError(f"{path} is under a link that leads out of the project")
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_tree(str(target))
        return target

    def make_repository(self, contents: Contents, parent: str) -> None:
        """A repository of its own, for checks that call git. It reads objects from `borrowed`."""
        repository = Repository(contents.root)
        commit = repository.objects.commit(contents.tree, [parent], "Gate", time=_YEAR_2000)
        tags = "".join(
            f"{ref.id} {name}\n" for name, ref in repository.refs.all("refs/tags").items()
        )
        own = self.cleared(".git")
        for name in ("objects/info", "refs"):
            (own / name).mkdir(parents=True)
        (own / "HEAD").write_text(commit + "\n")
        (own / "packed-refs").write_bytes(os.fsencode(tags))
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


def _local_filters(git_folder: Path) -> list[str]:
    """A filter that only this clone applies would give the checks files that no other clone has."""
    attributes = git_folder / "info/attributes"
    text = os.fsdecode(attributes.read_bytes()) if attributes.is_file() else ""
    return re.findall(r"\bfilter=([^\s=]+)", text)


def _drop_stale_bytecode(folder: Path) -> None:
    """Python compares whole seconds and sizes, which misses a quick edit of the same length."""
    for compiled in folder.iterdir():
        source = look(str(folder.parent / f"{compiled.name.partition('.')[0]}.py"))
        if source is None or source.st_ctime_ns >= compiled.lstat().st_mtime_ns:
            remove_tree(str(compiled))
