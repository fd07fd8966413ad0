"""Make an edit in a file that someone else has changed too: a three-way merge."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import NamedTuple

from casel.harness.journal.conflicts import is_real_folder
from casel.harness.journal.paths import is_git_index, on_disk, parent_of
from casel.harness.journal.store import Edit, Store, Version, digest_of, same
from casel.sandboxes.git.index import IndexEntry
from casel.sandboxes.git.objects import TreeEntry
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository

_LARGEST = 8_000_000  # bytes
_MOST_COMPARED = 2000  # lines; beyond, frequent ones are not matched alone, or it takes minutes


class Merged(NamedTuple):
    version: Version | None  # all that the other has written is in it
    conflict: str = ""  # why a part of the edit is missing, or leaves the other's lines adrift


class _Hunk(NamedTuple):
    start: int
    end: int
    lines: tuple[bytes, ...]  # in place of the base's, from `start` up to `end`


def present(store: Store, root: str, path: str) -> Version | None:
    """What the workspace has there. It can be read from the store until the session ends."""
    if not is_real_folder(root, parent_of(path)):
        return None
    version = store.identify(full := on_disk(root, path))
    if version and version.is_file:
        store.scratch.borrowed.setdefault(version.digest, full)
    elif version and version.digest and not store.has(version.digest):
        store.identify(full, keep=True)
    return version


def merged(store: Store, root: str, now: Version | None, steps: Sequence[Edit]) -> Merged:
    """The version `now` with the steps made in it."""
    conflict = ""
    for step in steps:
        now, problem = _one_step(store, root, now, step)
        conflict = conflict or problem
    return Merged(now, conflict)


def _one_step(store: Store, root: str, now: Version | None, step: Edit) -> Merged:
    path, base, target = step
    if same(now, base):
        return Merged(target)
    if same(now, target) or same(base, target):
        return Merged(now)
    if not now or not base:
        return Merged(now, "it was made anew" if now else "it was deleted")
    if not all(v.is_file and not v.is_snapshot for v in (now, base, target) if v):
        return Merged(now, "it is no text file")
    mode = now.mode ^ ((base.mode ^ target.mode) & ~(base.mode ^ now.mode)) if target else now.mode
    if now.digest == base.digest:
        return Merged(target and target._replace(mode=mode))
    if target and target.digest in (base.digest, now.digest):
        return Merged(now._replace(mode=mode))
    now_text = _content(store, root, now, b"")
    base_text, target_text = (_content(store, root, v, now_text or b"") for v in (base, target))
    if base_text is None or now_text is None or target_text is None:
        return Merged(now, "a version of it is too large, or not in the journal")
    if is_git_index(path):
        return _index(store, root, now, step)
    if b"\0" in base_text + now_text + target_text:
        return Merged(now, "it is no text file")
    text, is_clean = merged_text(base_text, now_text, target_text)
    with open(file := store.scratch.new_path(), "wb") as written:
        written.write(text)
    store.scratch.borrowed[digest := digest_of(text)] = file
    version = Version(mode, digest, len(text), same_inode=base.same_inode)
    if not target:
        return Merged(version if text else None, "it would be deleted, with the other edits")
    return Merged(version, "" if is_clean else "the same lines were edited")


def _content(store: Store, root: str, version: Version | None, later: bytes) -> bytes | None:
    """What a large change wrote is not stored, but may start a `later` version, or be git's."""
    if not version:
        return b""
    if version.size > _LARGEST:
        return None
    objects = Repository(root, hot_path=True).objects
    sources: list[Callable[[str], bytes]] = [store.read, lambda _: later[: version.size]]
    for read in (*sources, objects.blob):
        with suppress(FileNotFoundError, GitError):
            if digest_of(data := read(version.digest)) == version.digest:
                return data
    return None


def merged_text(base: bytes, theirs: bytes, wanted: bytes) -> tuple[bytes, bool]:
    """Both sides' changes, and whether they are clear of each other. If not, their lines stay.

    Unlike in git's merge, changes of neighbouring lines are no conflict: most edits of a person
    are next to the agent's.
    """
    lines = _lines(base)
    hunks, is_clean = _hunks(lines, _lines(theirs)), True
    others = list(hunks)
    for hunk in _hunks(lines, _lines(wanted)):
        clashing = [other for other in others if _overlap(hunk, other)]
        if hunk in clashing:
            continue
        if any(hunk.lines or other.lines for other in clashing):
            is_clean = False
        if not any(
            o.start <= hunk.start and hunk.end <= o.end and o.start < o.end for o in clashing
        ):
            hunks.append(hunk)
    result: list[bytes] = []
    position = 0
    for start, end, new in sorted(hunks, key=lambda hunk: hunk[:2]):
        result += [*lines[position:start], *new]
        position = max(position, end)
    result += lines[position:]
    # A last line that had no end may have lines after it now.
    ending = b"\r\n" if theirs.endswith(b"\r\n") else b"\n"
    ended = [line if line.endswith(b"\n") else line + ending for line in result[:-1]]
    return b"".join(ended + result[-1:]), is_clean


def _lines(text: bytes) -> list[bytes]:
    *ended, last = text.split(b"\n")
    return [line + b"\n" for line in ended] + ([last] if last else [])


def _hunks(old: list[bytes], new: list[bytes]) -> list[_Hunk]:
    shortest = min(len(old), len(new))
    head = next((n for n in range(shortest) if old[n] != new[n]), shortest)
    tail = next((n for n in range(shortest - head) if old[~n] != new[~n]), shortest - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > _MOST_COMPARED)
    return [
        _Hunk(head + start, head + end, tuple(new[first:last]))
        for tag, start, end, first, last in matcher.get_opcodes()
        if tag != "equal"
    ]


def _overlap(one: _Hunk, other: _Hunk) -> bool:
    """Two insertions at one place do too, as nothing says which comes first."""
    return one[:2] == other[:2] or (one.start < other.end and other.start < one.end)


def _index(store: Store, root: str, now: Version, step: Edit) -> Merged:
    """Entry by entry, so that what someone else has staged stays staged."""
    if not step.old or not step.new:
        return Merged(now, "something else was staged")
    repository = Repository(root, hot_path=True).with_files(root, parent_of(f"{root}/{step.path}"))

    def staged(version: Version) -> dict[str, list[IndexEntry]]:
        found: dict[str, list[IndexEntry]] = {}
        for entry in repository.with_index(store.path(version.digest)).index.entries():
            found.setdefault(entry.path, []).append(entry)
        return found

    try:
        base, theirs, wanted = staged(step.old), staged(now), staged(step.new)
        if theirs == base:
            return Merged(step.new)
        entries: dict[str, TreeEntry | None] = {}
        for path in base.keys() | wanted.keys():
            if wanted.get(path) in (base.get(path), theirs.get(path)):
                continue
            is_plain = all(e.stage == 0 and e.flag == "H" for e in wanted.get(path, ()))
            if theirs.get(path) != base.get(path) or not is_plain:
                return Merged(now, f"{path} was staged in between")
            entries[path] = TreeEntry(*wanted[path][0][1:3]) if path in wanted else None
        store.restore(now, file := store.scratch.new_path())
        repository.with_index(file).index.set_entries(entries)
    except GitError as error:
        return Merged(now, error.first_line)
    version = store.identify(file, keep=True)
    return Merged(version and version._replace(mode=now.mode))
