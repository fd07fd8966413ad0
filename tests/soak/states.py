"""What a workspace holds, read without any of casel's code."""

import functools
import os
import stat
import subprocess
import zlib
from pathlib import Path
from typing import NamedTuple

from soak.operations import FIRST_TIME


class State(NamedTuple):
    files: dict  # for each path, its mode and content
    git: dict  # HEAD, the index, the stash, each ref and any lock
    times: dict  # those that a command chose
    hard_links: frozenset  # sets of the paths of one file

    @property
    def content(self):
        return self.files | self.git


def read(root):
    files, times, names = {}, {}, {}
    for folder, folders, others in os.walk(root):
        if folder == str(root):
            folders[:] = set(folders) - {".git", "live"}
        for name in set(folders + others) - {".gitignore"}:
            found = os.lstat(full := f"{folder}/{name}")
            path, content = os.path.relpath(full, root), None
            if stat.S_ISLNK(found.st_mode):
                content = os.readlink(full)
            elif stat.S_ISREG(found.st_mode):
                data = Path(full).read_bytes()
                content = data if len(data) < 200 else (len(data), zlib.crc32(data))
                names.setdefault(found.st_ino, set()).add(path)
                if FIRST_TIME <= found.st_mtime < FIRST_TIME + 1000:
                    times[path] = found.st_mtime
            files[path] = (found.st_mode, content)
    hard_links = frozenset(frozenset(paths) for paths in names.values() if len(paths) > 1)
    return State(files, _git_state(root), times, hard_links)


def _git_state(root):
    """git is asked again only if some byte under .git is different."""
    files = []
    for folder, _, names in os.walk(root / ".git"):
        for name in names:
            with open(f"{folder}/{name}", "rb") as file:
                files.append((file.name, file.read()))
    return _ask_git(root, frozenset(files))


@functools.lru_cache(maxsize=8)
def _ask_git(root, files):
    """Commits have fixed dates, so the same work gives the same ids."""
    found = {
        ".git/HEAD": (root / ".git/HEAD").read_text(),
        ".git/index": git(root, "ls-files", "--stage"),
    }
    for line in git(root, "for-each-ref", "--format=%(refname) %(objectname)").splitlines():
        name, commit = line.split()
        found[f".git/{name}"] = commit
    if ".git/refs/stash" in found:
        found[".git/refs/stash"] = git(root, "rev-list", "--walk-reflogs", "refs/stash")
    for path, _ in files:
        if path.endswith(".lock") or os.path.basename(path).startswith(".casel"):
            found[os.path.relpath(path, root)] = "left behind"
    return found


def git(root, *arguments):
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), f"git {arguments[0]}: {done}"
    return done.stdout


def differences(one, other):
    paths = sorted(one.keys() | other.keys())
    return {p: (one.get(p), other.get(p)) for p in paths if one.get(p) != other.get(p)}


def require_same(found, expected, what):
    lines = [f"{path!r}: {a}, not {b}" for path, (a, b) in differences(found, expected).items()]
    assert not lines, "\n  ".join([what, *lines])
