"""Take only some of an action's paths."""

from collections.abc import Sequence

from casel.harness.journal import history
from casel.harness.journal.history import Move
from casel.harness.journal.paths import in_git, is_temporary
from casel.harness.journal.timeline import Entry
from casel.harness.rewind import Selection
from casel.sandboxes.files import parents


def narrowed(moves: Sequence[Move], selection: Selection) -> list[Move]:
    """The moves, for only the selection's paths."""
    if not selection.paths and not selection.except_paths:
        return list(moves)
    found = []
    for entry, before, after in moves:
        every = frozenset(edit.path for edit in entry.edits)
        undone, wanted = (every if extent is None else extent for extent in (before, after))
        moving = undone ^ wanted
        chosen = {path for path in moving if _is_selected(path, selection)}
        chosen |= _folders_for(entry, chosen, moving, to_undo=wanted)
        if chosen:
            result = undone ^ chosen
            found.append(Move(entry, before, None if result == every else result))
    return found


def unmatched(moves: Sequence[Move], selection: Selection) -> list[str]:
    """The named paths that none of the moves changes."""
    if not selection.paths and not selection.except_paths:
        return []
    paths = {step.path for part in history.parts_of(moves) for step in part.entry.edits}
    named = (*selection.paths, *selection.except_paths)
    return [top or "." for top in named if not any(_covers(top, path) for path in paths)]


def _is_selected(path: str, selection: Selection) -> bool:
    if any(_covers(top, path) for top in selection.except_paths):
        return False
    return not selection.paths or any(_covers(top, path) for top in selection.paths)


def _covers(top: str, path: str) -> bool:
    """The root stands for the files: not for the branches, and not for /tmp."""
    if top:
        return path == top or path.startswith(f"{top}/")
    found = in_git(path)
    is_own_git = found and found.repository.startswith((".git", "../"))
    return not is_temporary(path) and not is_own_git


def _folders_for(
    entry: Entry, chosen: set[str], moving: frozenset[str], to_undo: frozenset[str]
) -> set[str]:
    """Those that the chosen paths need, with their old modes, and those that they leave empty."""
    above = {folder for path in chosen for folder in parents(path)}
    needed_by_others = {folder for path in moving - chosen - above for folder in parents(path)}
    found = set()
    for path, old, new in entry.edits:
        if path in above and path in moving:
            start, end = (new, old) if path in to_undo else (old, new)
            if (not start and end and end.is_folder) or (not end and path not in needed_by_others):
                found.add(path)
    return found
