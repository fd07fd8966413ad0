"""Take a trial's new files out of its view, so that they outlast it without being copied."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from casel.harness.journal.paths import parent_of
from casel.harness.journal.scratch import Staged
from casel.harness.journal.store import Edit, Store
from casel.sandboxes.system import system

_OVERLAY = "user.overlay."


def stage(store: Store, edits: Sequence[Edit], sources: Sequence[str | None]) -> None:
    """`edits` are sorted, and `sources` are where their new versions lie in the view.

    A new folder is taken whole, and of other files those that are borrowed. What cannot be moved
    is stored.
    """
    borrowed = store.scratch.borrowed
    is_repeated = bool(store.scratch.staged)  # then the first trial's files stay the staged ones
    children = Counter(parent_of(edit.path) for edit in edits)
    top_of: dict[str, str] = {}  # for each new folder that was taken, the topmost one
    places: dict[str, str] = {}
    entries: Counter[str] = Counter()
    not_whole: set[str] = set()
    marked: set[str] = set()  # folders in which the overlay has marked files
    for (path, old, new), source in zip(edits, sources, strict=True):
        if not new or not source:
            continue
        folder, is_folder = parent_of(path), new.is_folder
        is_borrowed = borrowed.get(new.digest) == source
        if top := top_of.get(folder):
            place = places[top] + path[len(top) :]
            entries[top] += 1
            if folder in marked:
                _remove_overlay_marks(place)
        elif (new.digest in borrowed or (is_folder and not old)) and (
            moved := _move(store, source)
        ):
            top = path
            place = places[path] = moved
            if not is_repeated:
                store.scratch.staged[path] = Staged(new, place)
            if not is_folder:
                _remove_overlay_marks(place)
        else:
            if is_borrowed:
                store.keep(new, source)
            continue
        if is_borrowed:
            # The edit's own path takes no more memory than it does already.
            borrowed[new.digest] = place if is_repeated or path[0] == "/" else path
        elif is_folder:
            top_of[path] = top
            if _remove_overlay_marks(place):
                marked.add(path)
            # It may hold what is not to be applied, such as a socket or a container's packages.
            if new.mode & 0o500 != 0o500 or len(os.listdir(place)) != children[path]:
                not_whole.add(top)
    for top in () if is_repeated else set(top_of.values()):
        count = -1 if top in not_whole else entries[top]
        store.scratch.staged[top] = store.scratch.staged[top]._replace(entries=count)


def _move(store: Store, source: str) -> str | None:
    with suppress(OSError):  # it may be in a read-only folder, or on another disk
        found = os.lstat(source)
        if found.st_uid == os.geteuid() and found.st_mode & 0o200:
            os.rename(source, place := store.scratch.new_path())
            return place
    return None


def _remove_overlay_marks(path: str) -> bool:
    """Returns whether it had any."""
    marks = [name for name in system.attribute_names(path) if name.startswith(_OVERLAY)]
    with suppress(OSError):
        for name in marks:
            system.remove_attribute(path, name)
    return bool(marks)
