"""Name the tree to judge and the commit to judge it against. No index or ref is touched."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository

if TYPE_CHECKING:
    from casel.harness.journal.store import File

_USUAL_NAMES = ("main", "master", "trunk", "develop")


def working_tree(folder: str, changes: Mapping[str, File | None] | None = None) -> str:
    """The id of a checkout's tracked and untracked files, with `changes` laid over them."""
    with Repository(folder).with_index_copy() as repository:
        try:
            repository.index.add_all()
            if changes:
                with tempfile.TemporaryDirectory(prefix="casel-tree-") as scratch:
                    _stage_changes(repository, changes, Path(scratch))
        except GitError as error:
            cause = " ".join(error.cause.split()[-80:])
            raise UsageError(f"git cannot take in the working tree: {cause}") from None
        return repository.index.write_tree()


def _stage_changes(
    repository: Repository, changes: Mapping[str, File | None], scratch: Path
) -> None:
    """Stage them from a folder that holds only the changes and the ignore files above them."""
    folder = repository.folder
    parents = {parent for path in changes for parent in PurePosixPath(path).parents}
    nested = {p for p in parents if p.name and os.path.lexists(Path(folder, p, ".git"))}
    for path, file in changes.items():
        if file and not stat.S_ISDIR(file.mode) and nested.isdisjoint(PurePosixPath(path).parents):
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(file.mode):
                os.symlink(file.content, scratch / path)
            else:
                shutil.copyfile(file.content, scratch / path)
                os.chmod(scratch / path, file.mode & 0o777 | 0o600)
    for parent in parents:
        ignore, copy = Path(folder, parent, ".gitignore"), scratch / parent
        wanted = str(parent / ".gitignore") not in changes and ignore.is_file()
        if wanted and copy.is_dir() and not copy.is_symlink():
            shutil.copy(ignore, copy)
    index = repository.with_files(scratch).index
    index.remove([path for path, file in changes.items() if file is None])
    index.add_all(removals=False)


def changed_paths(root: str, old: str, new: str) -> dict[str, str]:
    """Each path that differs between two trees or commits: A if added, D if deleted, else M."""
    differences = Repository(root).objects.differences(old, new)
    letters = {(False, True): "A", (True, False): "D", (True, True): "M"}
    return {path: letters[bool(before), bool(after)] for path, before, after in differences}


def commit_of(root: str, name: str) -> str:
    """The commit that a user named, or advice on how to get it."""
    repository = Repository(root)
    refs, is_id = repository.refs, re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", name)
    if not (is_id or name == "HEAD") and refs.is_ambiguous(name):
        # git prefers a tag, so `git tag main` would let a change choose its own base.
        for prefix in ("refs/remotes/", "refs/heads/"):
            if found := refs.commit(prefix + name):
                return found
    if found := refs.commit(name):
        return found
    if name == "HEAD":
        raise UsageError("this branch has no commit yet: make one, to serve as the gate's base")
    if found := refs.commit(f"refs/remotes/origin/{name}"):
        return found
    advice = ""
    if repository.remotes.names():
        advice = f": run `{_fetch_command(repository, name)}`"
    raise UsageError(f"{name!r} names no commit in this repository{advice}")


def default_branches(root: str) -> list[str]:
    """The refs of the default branch that exist: the local one first, then the remote's."""
    repository = Repository(root)
    listed = repository.refs.all("refs/heads", "refs/remotes/origin")
    refs = {name: ref.points_to for name, ref in listed.items()}
    names = [refs.get("refs/remotes/origin/HEAD", "").removeprefix("refs/remotes/origin/")]
    # A clone of one branch has that branch as the remote's HEAD, whatever the default is.
    fetched = " ".join(repository.config.values("remote.origin.fetch"))
    if fetched and "refs/heads/*" not in fetched:
        names = []
    names += [*_USUAL_NAMES, *repository.config.values("init.defaultBranch")[-1:]]
    if len(refs) == 1 and not fetched:
        names.append(next(iter(refs)).removeprefix("refs/heads/"))
    for name in names:
        if found := [r for r in (f"refs/heads/{name}", f"refs/remotes/origin/{name}") if r in refs]:
            return found
    return []


def resolve_base(root: str, named: str | None = None, head: str = "HEAD") -> str:
    """The commit at which `head` left the branch `named`, or else the default branch."""
    repository, tip = Repository(root), commit_of(root, head)
    targets = [named] if named else default_branches(root)
    if not targets:
        fetch = ""
        if repository.remotes.names():
            fetch = f", or run `{_fetch_command(repository, 'main')}`"
        raise UsageError(f"no default branch is here to compare with: name one with --base{fetch}")
    if len(targets) > 1 and repository.refs.target(head) == targets[0]:
        # Work done on the default branch itself is held to what was pushed.
        targets = targets[1:]
    if base := repository.history.merge_base(tip, *(commit_of(root, name) for name in targets)):
        return base
    name = targets[-1].removeprefix("refs/heads/").removeprefix("refs/remotes/")
    if repository.history.is_shallow():
        raise UsageError(
            f"this shallow clone lacks the commit at which {head} left {name}: "
            f"run `{_fetch_command(repository, name)}`"
        )
    raise UsageError(f"{head} and {name} share no history: name another base with --base")


def _fetch_command(repository: Repository, name: str) -> str:
    command = "git fetch origin"
    if repository.history.is_shallow():
        command = "git fetch --unshallow origin"
    branch = name.removeprefix("origin/")
    if set("~^@") & set(name) or (len(name) >= 7 and set(name) <= set("0123456789abcdef")):
        return command
    return f"{command} {shlex.quote(f'+refs/heads/{branch}:refs/remotes/origin/{branch}')}"
