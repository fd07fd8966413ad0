"""Edits as people read them."""

import stat
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Literal

from casel.harness.actions import FileChange
from casel.harness.journal.paths import in_git, is_temporary, is_tool_cache
from casel.harness.journal.store import Edit, Store, Version

MAX_DIFF = 200_000  # characters
_MAX_FILE = 500_000  # bytes
_GIT_WORDS = {"created": "made", "modified": "changed", "deleted": "removed"}


def without_folders(edit: Edit) -> Edit:
    path, old, new = edit
    if old and old.is_folder:
        old = None
    if new and new.is_folder:
        new = None
    return edit if old is edit.old and new is edit.new else Edit(path, old, new)


def file_edits(edits: Sequence[Edit]) -> list[Edit]:
    """Those of files and links, in the workspace but not in git's own folders."""
    found = []
    for edit in sorted(edits, key=itemgetter(0)):
        path, old, new = edit
        if (old and not old.digest) or (new and not new.digest):  # only then can it be a folder
            edit = without_folders(edit)
        if (edit.old or edit.new) and not in_git(path) and not is_temporary(path):
            found.append(edit)
    return found


def file_changes(edits: Sequence[Edit]) -> tuple[FileChange, ...]:
    return tuple(FileChange(edit.path, _kind(edit)) for edit in file_edits(edits))


def _kind(edit: Edit) -> Literal["created", "modified", "deleted"]:
    if not edit.old:
        return "created"
    return "modified" if edit.new else "deleted"


def diff(store: Store, edits: Sequence[Edit]) -> str:
    """A unified diff, followed by what changed in git."""
    lines: list[str] = []
    size = 0
    shown = [edit for edit in file_edits(edits) if not is_tool_cache(edit.path)]
    for number, edit in enumerate(shown):
        if size > MAX_DIFF:
            lines.append(f"[... {len(shown) - number:,} more files ...]")
            break
        text = "\n".join(_diff_one(store, edit))
        lines.append(text if len(text) <= MAX_DIFF else f"{text[:MAX_DIFF]}\n[... cut ...]")
        size += len(text)
    for edit in map(without_folders, sorted(edits)):
        found = in_git(edit.path)
        if found and (edit.old or edit.new) and not found.name.startswith(("objects/", "logs/")):
            lines.append(f"git: {edit.path} {_GIT_WORDS[_kind(edit)]}")
    return "\n".join(lines)


def _diff_one(store: Store, edit: Edit) -> Iterator[str]:
    from difflib import unified_diff

    path, old, new = edit
    yield f"--- {f'a/{path}' if old else '/dev/null'}"
    yield f"+++ {f'b/{path}' if new else '/dev/null'}"
    if old and new and old.mode != new.mode:
        yield f"mode {stat.filemode(old.mode)} -> {stat.filemode(new.mode)}"
    if (old and old.digest) == (new and new.digest):
        return
    sizes = f"{old.size if old else 0:,} -> {new.size if new else 0:,} bytes"
    small = [v for v in (old, new) if v and v.digest and v.size <= _MAX_FILE]
    if not all(store.can_read(version.digest) for version in small):
        yield f"content not in the journal: {sizes}"
        return
    before, after = _lines(store, old), _lines(store, new)
    if before is None or after is None:
        yield f"binary or large: {sizes}"
    else:
        yield from list(unified_diff(before, after, lineterm=""))[2:]


def _lines(store: Store, version: Version | None) -> list[str] | None:
    if not version or not version.digest:
        return []
    if version.size > _MAX_FILE or b"\0" in (data := store.read(version.digest)):
        return None
    return data.decode(errors="replace").removesuffix("\n").split("\n") if data else []
