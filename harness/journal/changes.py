"""Edits as people read them."""

import stat
from collections.abc import Iterator, Sequence

from casel.harness.actions import FileChange
from casel.harness.journal.paths import in_git, is_tool_cache
from casel.harness.journal.store import Edit, Store, Version

MAX_DIFF = 200_000  # characters
_MAX_FILE = 500_000  # bytes


def without_folders(edit: Edit) -> Edit:
    old, new = (None if version and version.is_folder else version for version in edit[1:])
    return Edit(edit.path, old, new)


def file_edits(edits: Sequence[Edit]) -> list[Edit]:
    """Those of files and links, outside git's own folders."""
    plain = (without_folders(edit) for edit in sorted(edits) if not in_git(edit.path))
    return [edit for edit in plain if edit.old or edit.new]


def file_changes(edits: Sequence[Edit]) -> tuple[FileChange, ...]:
    return tuple(
        FileChange(path, "modified" if old and new else "deleted" if old else "created")
        for path, old, new in file_edits(edits)
    )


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
    for path, old, new in map(without_folders, sorted(edits)):
        found = in_git(path)
        if found and (old or new) and not found.name.startswith(("objects/", "logs/")):
            lines.append(
                f"git: {path} {'changed' if old and new else 'removed' if old else 'made'}"
            )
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
    before, after = _lines(store, old), _lines(store, new)
    if before is None or after is None:
        yield f"binary or large: {old.size if old else 0:,} -> {new.size if new else 0:,} bytes"
    else:
        yield from list(unified_diff(before, after, lineterm=""))[2:]


def _lines(store: Store, version: Version | None) -> list[str] | None:
    if not version or not version.digest:
        return []
    if version.size > _MAX_FILE or b"\0" in (data := store.read(version.digest)):
        return None
    return data.decode(errors="replace").removesuffix("\n").split("\n") if data else []
