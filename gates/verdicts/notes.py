"""Passing verdicts as git notes on trees, and their way between clones.

A note is a set of JSON lines, so the notes of two clones merge by union and never conflict.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from casel.gates.verdicts.verdict import Verdict
from casel.sandboxes import git
from casel.sandboxes.errors import FailedError

FORMAT = 1
REF = "refs/notes/casel"
_FETCHED = "refs/notes/remotes/{}/casel"
_ATTEMPTS = 5
_MAX_LINE = 20_000
_TRANSPORT = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY", "GIT_CONFIG", "GIT_HTTP")


class Note(NamedTuple):
    tree: str  # repeated here, because `git notes copy` would carry a note to another tree
    base: str
    when: str
    checks: tuple[str, ...]  # the names of those that passed
    approved: str
    confined: bool


def write(root: str, verdict: Verdict) -> None:
    """Record a verdict if it is a pass of more than one turn's checks. Safe to repeat."""
    if verdict.verdict != "pass" or verdict.when == "turn":
        return
    passed = tuple(check.name for check in verdict.checks if check.status == "passed")
    note = Note(
        verdict.tree, verdict.base, verdict.when, passed, verdict.approved, verdict.confined
    )
    line = json.dumps({"format": FORMAT, **note._asdict()}).encode()
    with _locked(root):
        lines = _lines(root, REF, verdict.tree)
        if line not in lines:
            text = b"\n".join([*lines, line])
            git.raw(root, "notes", "--ref", REF, "add", "-f", "-F", "-", verdict.tree, data=text)


def read(root: str, tree: str) -> list[Note]:
    """The notes on a tree, fetched ones included. What is no note of this format is left out."""
    import pydantic

    schema = pydantic.TypeAdapter(Note)
    found = []
    for ref in git.git(
        root, "for-each-ref", "--format=%(refname)", REF, _FETCHED.format("**")
    ).split():
        for line in _lines(root, ref, tree):
            try:
                fields = json.loads(line[:_MAX_LINE])
                if isinstance(fields, dict) and fields.pop("format", None) == FORMAT:
                    found.append(schema.validate_python(fields))
            except (ValueError, RecursionError):
                continue
    return [note for note in dict.fromkeys(found) if note.tree == tree]


def follow(root: str, remote: str) -> None:
    """Make a plain `git fetch` bring the remote's notes."""
    key = f"remote.{remote}.fetch"
    if _refspec(remote) not in git.call(root, "config", "--get-all", key).stdout.decode().split():
        git.git(root, "config", "--add", key, _refspec(remote))


def share(root: str, remote: str) -> None:
    """Give this clone and the remote each other's notes. Nothing is forced, so none is lost."""
    env = transport()
    name = remote if remote in git.git(root, "remote").split() else "url"
    theirs = _FETCHED.format(name)
    fetch = ("fetch", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--prune")
    push = ("push", "--no-follow-tags", "--no-recurse-submodules", "--no-signed")
    for _ in range(_ATTEMPTS):
        done = git.call(root, *fetch, "--no-prune-tags", "--", remote, _refspec(name), env=env)
        if done.returncode:
            break
        if _tip(root, theirs):
            with _locked(root):
                git.git(root, "notes", "--ref", REF, "merge", "-s", "cat_sort_uniq", theirs)
        if _tip(root, REF) == _tip(root, theirs):
            return
        done = git.call(root, *push, "--", remote, f"{REF}:{REF}", env=env)
        if not done.returncode:
            return
    cause = " ".join(done.stderr.decode(errors="replace").split())
    raise FailedError(f"the verdicts were not shared with {name}: {cause}")


def transport() -> dict[str, str]:
    """What git needs to reach a remote. casel's other git calls inherit no GIT_* variable."""
    return {name: value for name, value in os.environ.items() if name.startswith(_TRANSPORT)}


def _refspec(remote: str) -> str:
    # A pattern, because a plain name would fail every fetch until the remote has notes.
    return f"+{REF}*:{_FETCHED.format(remote)}*"


def _tip(root: str, ref: str) -> bytes:
    return git.call(root, "rev-parse", "-q", "--verify", ref).stdout


def _lines(root: str, ref: str, tree: str) -> list[bytes]:
    return git.call(root, "notes", "--ref", ref, "show", tree).stdout.splitlines()


@contextmanager
def _locked(root: str) -> Iterator[None]:
    """`git notes` moves its ref without comparing, so two writers would lose a note."""
    folder = os.open(git.common_folder(root), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
