"""Passing verdicts as git notes on trees, and their way between clones.

A note is a set of JSON lines, so the notes of two clones merge by union and never conflict.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from casel.gates.lock import repository_lock
from casel.gates.verdicts.results import picked
from casel.gates.verdicts.verdict import Verdict
from casel.sandboxes import git
from casel.sandboxes.errors import FailedError
from casel.sandboxes.git.repository import Repository

FORMAT = 1
REF = "refs/notes/casel"
_FETCHED = "refs/notes/remotes/{}/casel"
_KEYS = ("tree", "base", "when", "checks", "approved", "confined")
_ATTEMPTS = 5
_MAX_LINE = 20_000


class Note(NamedTuple):
    tree: str  # repeated here, because `git notes copy` would take a note to another tree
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
    add(root, note)


def add(root: str, note: Note) -> None:
    add_line(root, note.tree, picked(note, _KEYS))


def add_line(root: str, id: str, fields: Mapping[str, object]) -> None:
    line = json.dumps({"format": FORMAT, **fields}).encode()
    with _locked(root) as repository:
        lines = repository.notes.lines(REF, id)
        if line not in lines:
            repository.notes.replace(REF, id, [*lines, line])


def lines_on(root: str, id: str) -> Iterator[dict[str, Any]]:
    """Those on an object, fetched ones included. What is not of this format is left out."""
    repository = Repository(root)
    for ref in repository.refs.all(REF, _FETCHED.format("**")):
        for line in repository.notes.lines(ref, id):
            try:
                fields = json.loads(line[:_MAX_LINE])
            except (ValueError, RecursionError):
                continue
            if isinstance(fields, dict) and fields.get("format") == FORMAT:
                yield fields


def read(root: str, tree: str) -> list[Note]:
    """The verdicts on a tree."""
    import pydantic

    schema, found = pydantic.TypeAdapter(Note), []
    for fields in lines_on(root, tree):
        with suppress(ValueError, KeyError):
            found.append(schema.validate_python({key: fields[key] for key in _KEYS}))
    return [note for note in dict.fromkeys(found) if note.tree == tree]


def follow(root: str, remote: str) -> None:
    """Make a plain `git fetch` bring the remote's notes."""
    config, key = Repository(root).config, f"remote.{remote}.fetch"
    if _refspec(remote) not in config.values(key):
        config.add(key, _refspec(remote))


def share(root: str, remote: str) -> None:
    """Give this clone and the remote each other's notes. Nothing is forced, so none is lost."""
    repository = Repository(root)
    name = remote if remote in repository.remotes.names() else "url"
    theirs = _FETCHED.format(name)
    try:
        for attempts_left in reversed(range(_ATTEMPTS)):
            repository.remotes.fetch(remote, _refspec(name))
            if repository.refs.id(theirs):
                with _locked(root) as locked:
                    locked.notes.unite(REF, theirs)
            if repository.refs.id(REF) == repository.refs.id(theirs):
                return
            try:
                repository.remotes.push(remote, f"{REF}:{REF}")
                return
            except git.GitError:  # another clone may have pushed in between
                if not attempts_left:
                    raise
    except git.GitError as error:
        cause = " ".join(error.cause.split())
        raise FailedError(f"the verdicts were not shared with {name}: {cause}") from None


def _refspec(remote: str) -> str:
    # A pattern, because a plain name would fail every fetch until the remote has notes.
    return f"+{REF}*:{_FETCHED.format(remote)}*"


@contextmanager
def _locked(root: str) -> Iterator[Repository]:
    """`git notes` moves its ref without comparing, so two writers would lose a note."""
    with repository_lock(root) as lock:
        yield Repository(root).holding(lock)
