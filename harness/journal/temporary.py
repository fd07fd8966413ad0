"""Edits in the user's temporary folders. They go along with the rest, and never stop it."""

import os
import time
from collections.abc import Iterable, Sequence

from casel.harness.journal import open_files
from casel.harness.journal.conflicts import ConflictError, check, is_real_folder
from casel.harness.journal.paths import is_temporary, parent_of
from casel.harness.journal.store import Edit, Store
from casel.harness.journal.timeline import Journal
from casel.sandboxes.files import CLOCK_LAG_NS, look, with_parents

_MADE = "temporary"  # the kind of fact: under this path, what changed in this time is casel's
_REMEMBERED_NS = 30 * 86_400 * 10**9


def applicable(
    store: Store, edits: Sequence[Edit], left_out: list[str], *, may_delete_open: bool = False
) -> list[Edit]:
    """Those of the workspace, and those temporary ones that nothing stands in the way of."""
    kept = {edit.path: edit for edit in edits if is_temporary(edit.path)}
    if not kept:
        return list(edits)
    # From the inside out, as a folder can go only once it is empty.
    for path, old, new in sorted(kept.values(), reverse=True):
        if old and old.is_folder and not (new and new.is_folder) and is_real_folder("", path):
            if not all(f"{path}/{name}" in kept for name in _names(path)):
                del kept[path]  # another program's file or socket is in it
        elif not _is_possible(store, kept[path], kept, may_delete_open):
            del kept[path]
            left_out.append(path)
    for path in sorted(kept):
        if parent_of(path) not in kept and not is_real_folder("", parent_of(path)):
            del kept[path]
            left_out.append(path)
    return [edit for edit in edits if edit.path in kept or not is_temporary(edit.path)]


def _names(folder: str) -> list[str]:
    return os.listdir(folder) if os.access(folder, os.R_OK) else [""]


def _is_possible(store: Store, edit: Edit, others: dict[str, Edit], may_delete_open: bool) -> bool:
    above = others.get(folder := parent_of(edit.path))
    if above and not (above.old and above.old.is_folder):
        return True  # its folder is yet to be made
    if edit.new and edit.new.digest and not store.can_read(edit.new.digest):
        return False
    try:
        if os.lstat(folder).st_uid != os.geteuid() and not os.access(folder, os.W_OK):
            return False
        check(store, "", [edit], {})
        open_files.plan("", [edit], may_delete_open=may_delete_open)
    except (ConflictError, OSError):
        return False
    return True


def note_made(journal: Journal, paths: Iterable[str], since: int) -> None:
    """What has changed under these paths from `since` until now was written through casel."""
    start, end = str(since - CLOCK_LAG_NS), str(time.time_ns())
    journal.learn_each(_MADE, (((path, start), end) for path in paths))


def note_own(journal: Journal, paths: Iterable[str]) -> None:
    """For files that are yet to be written, by a job or by an agent's file tool."""
    now = time.time_ns()
    journal.learn_each(_MADE, (((path, "0"), str(now + _REMEMBERED_NS)) for path in paths))


def made_by_casel(journal: Journal, paths: Iterable[str]) -> set[str]:
    """Those that nobody else has touched since. A file's ctime tells, as it cannot be set."""
    periods: dict[str, list[range]] = {}
    oldest = time.time_ns() - _REMEMBERED_NS
    for (path, start), end in journal.facts(_MADE).items():
        if int(end) < oldest:
            journal.forget(_MADE, path, start)
        else:
            periods.setdefault(path, []).append(range(int(start), int(end) + 1))
    own = set()
    for path in paths:
        covering = (period for above in with_parents(path) for period in periods.get(above, ()))
        if (found := look(path)) and any(found.st_ctime_ns in period for period in covering):
            own.add(path)
    return own
