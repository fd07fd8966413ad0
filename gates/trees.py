"""Name the tree to judge and the commit to judge it against. No index or ref is touched."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from casel.sandboxes import git
from casel.sandboxes.errors import UsageError

if TYPE_CHECKING:
    from casel.harness.journal.store import File

_USUAL_NAMES = ("main", "master", "trunk", "develop")


def working_tree(folder: str, changes: Mapping[str, File | None] | None = None) -> str:
    """The id of a checkout's tracked and untracked files, with `changes` laid over them."""
    with tempfile.TemporaryDirectory(prefix="casel-tree-") as scratch:
        index, env = os.path.join(git.own_folder(folder), "index"), {}
        env["GIT_INDEX_FILE"] = os.path.join(scratch, "index")
        if os.path.exists(index):
            # With its time, by which git knows which entries are too young to trust.
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        _add(folder, env, "--all")
        if changes:
            _lay_over(folder, changes, Path(scratch, "files"), env)
        return git.git(folder, "write-tree", env=env)


def _add(folder: str, env: Mapping[str, str], which: str) -> None:
    settings = ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false")
    done = git.call(folder, *settings, "add", which, ".", env=env)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split()[-60:])
        raise UsageError(f"git cannot take in the working tree: {cause}")


def _lay_over(
    folder: str, changes: Mapping[str, File | None], scratch: Path, env: Mapping[str, str]
) -> None:
    """Stage the changes from a folder that holds only them and the ignore files above them."""
    scratch.mkdir()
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
    env = {**env, "GIT_DIR": git.own_folder(folder), "GIT_WORK_TREE": str(scratch)}
    gone = b"".join(os.fsencode(path) + b"\0" for path, file in changes.items() if file is None)
    git.raw(str(scratch), "update-index", "--force-remove", "-z", "--stdin", data=gone, env=env)
    _add(str(scratch), env, "--ignore-removal")


def tree_of(root: str, revision: str) -> str:
    return git.git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")


def changed_paths(root: str, old: str, new: str) -> dict[str, str]:
    """Each path that differs between two trees or commits, with A, M, T or D."""
    fields = git.records(root, "diff-tree", "-r", "-z", "--no-renames", "--name-status", old, new)
    return dict(zip(fields[1::2], fields[::2], strict=True))


def read_file(root: str, revision: str, path: str) -> bytes | None:
    done = git.call(root, "cat-file", "blob", f"{revision}:{path}")
    return None if done.returncode else done.stdout


def commit_of(root: str, name: str) -> str:
    """The commit that a user named, or advice on how to get it."""
    verify = ("-c", "core.warnAmbiguousRefs=true", "rev-parse", "--verify", "--end-of-options")
    done = git.call(root, *verify, f"{name}^{{commit}}")
    if b"is ambiguous" in done.stderr:
        # git prefers a tag, so `git tag main` would let a change choose its own base.
        for prefix in ("refs/remotes/", "refs/heads/"):
            if found := _ask(root, *verify, prefix + name):
                return found
    if not done.returncode:
        return done.stdout.decode().strip()
    if name == "HEAD":
        raise UsageError("this branch has no commit yet: make one, to serve as the gate's base")
    if _ask(root, "rev-parse", "-q", "--verify", f"refs/remotes/origin/{name}"):
        return commit_of(root, f"refs/remotes/origin/{name}")
    advice = f": run `{_fetch(root, name)}`" if _ask(root, "remote") else ""
    raise UsageError(f"{name!r} names no commit in this repository{advice}")


def default_branches(root: str) -> list[str]:
    """The refs of the default branch that exist: the local one first, then the remote's."""
    listed = git.git(
        root, "for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes/origin"
    )
    refs = dict(line.split(" ") for line in listed.split("\n") if line)
    names = [refs.get("refs/remotes/origin/HEAD", "").removeprefix("refs/remotes/origin/")]
    # A clone of one branch has that branch as the remote's HEAD, whatever the default is.
    fetched = _ask(root, "config", "--get-all", "remote.origin.fetch")
    if fetched and "refs/heads/*" not in fetched:
        names = []
    names += [*_USUAL_NAMES, _ask(root, "config", "init.defaultBranch")]
    if len(refs) == 1 and not fetched:
        names.append(next(iter(refs)).removeprefix("refs/heads/"))
    for name in names:
        if found := [r for r in (f"refs/heads/{name}", f"refs/remotes/origin/{name}") if r in refs]:
            return found
    return []


def resolve_base(root: str, named: str | None = None, head: str = "HEAD") -> str:
    """The commit at which `head` left the branch `named`, or else the default branch."""
    tip = commit_of(root, head)
    targets = [named] if named else default_branches(root)
    if not targets:
        fetch = f", or run `{_fetch(root, 'main')}`" if _ask(root, "remote") else ""
        raise UsageError(f"no default branch is here to compare with: name one with --base{fetch}")
    if len(targets) > 1 and _ask(root, "symbolic-ref", "-q", head) == targets[0]:
        # Work done on the default branch itself is held to what was pushed.
        targets = targets[1:]
    if base := _ask(root, "merge-base", tip, *(commit_of(root, name) for name in targets)):
        return base
    name = targets[-1].removeprefix("refs/heads/").removeprefix("refs/remotes/")
    if _is_shallow(root):
        raise UsageError(
            f"this shallow clone lacks the commit at which {head} left {name}: "
            f"run `{_fetch(root, name)}`"
        )
    raise UsageError(f"{head} and {name} share no history: name another base with --base")


def is_ancestor(root: str, commit: str, of: str) -> bool:
    return git.call(root, "merge-base", "--is-ancestor", commit, of).returncode == 0


def _fetch(root: str, name: str) -> str:
    import shlex

    command = "git fetch --unshallow origin" if _is_shallow(root) else "git fetch origin"
    branch = name.removeprefix("origin/")
    if set("~^@") & set(name) or (len(name) >= 7 and set(name) <= set("0123456789abcdef")):
        return command
    return f"{command} {shlex.quote(f'+refs/heads/{branch}:refs/remotes/origin/{branch}')}"


def _is_shallow(root: str) -> bool:
    return os.path.exists(os.path.join(git.common_folder(root), "shallow"))


def _ask(root: str, *arguments: str) -> str:
    """The answer of a git command, or nothing where it has none."""
    done = git.call(root, *arguments)
    return "" if done.returncode else os.fsdecode(done.stdout).strip()
