"""What a series of edits comes to, and how much of that is still to do in the workspace."""

import os
from collections.abc import Iterable
from contextlib import suppress

from casel.harness.journal import index, ref_races
from casel.harness.journal.conflicts import entries, holds, is_real_folder
from casel.harness.journal.paths import (
    in_git,
    is_git_index,
    is_git_object,
    is_incidental,
    is_temporary,
    looks_built,
    on_disk,
    parent_of,
)
from casel.harness.journal.store import Edit, Store, Version, same
from casel.sandboxes.git.index import is_only_refreshed
from casel.sandboxes.names import unlisted_twins


def combined(steps: Iterable[Edit]) -> list[Edit]:
    """One edit for each path, from its first version to its last, whatever came between."""
    net: dict[str, Edit] = {}
    for step in steps:
        earlier = net.get(step.path)
        net[step.path] = Edit(step.path, earlier.old, step.new) if earlier else step
    return [edit for edit in net.values() if not same(edit.old, edit.new)]


def by_path(store: Store, root: str, steps: Iterable[Edit]) -> dict[str, list[Edit]]:
    """Steps that follow each other become one. Between those that are left, someone else wrote."""
    chains: dict[str, list[Edit]] = {}
    for step in steps:
        chain = chains.setdefault(step.path, [])
        if chain and _follows(store, root, chain[-1], step):
            chain[-1] = Edit(step.path, chain[-1].old, step.new)
        else:
            chain.append(step)
    return chains


def _follows(store: Store, root: str, earlier: Edit, step: Edit) -> bool:
    path, left, found = step.path, earlier.new, step.old
    if same(left, found) or is_incidental(path) or is_git_object(path) or is_temporary(path):
        return True
    if all(not version or version.is_folder for version in (left, found)):
        return True  # what is in a folder has edits of its own
    if not (left and found and is_git_index(path)):
        return False
    with suppress(FileNotFoundError):  # casel itself refreshes it after each action
        if is_only_refreshed(store.read(left.digest), store.read(found.digest)):
            return True
    return index.same_entries(root, path, store.path(left.digest), store.path(found.digest))


def possible(store: Store, root: str, edits: list[Edit], notes: list[str]) -> list[Edit]:
    """Leave out what is done already, git's objects, caches that moved on, and folders in use."""
    vanishing = {
        found.repository
        for edit in edits
        if not edit.new and (found := in_git(edit.path)) and found.is_main_head
    }
    kept: dict[str, Edit] = {}
    parents_of_staying: set[str] = set()  # the innermost folder's note speaks for them
    unlisted = unlisted_twins(root, (edit.path for edit in edits))
    for edit in sorted(edits, reverse=True):
        path, old, new = edit
        found = in_git(path)
        if path in unlisted and os.path.lexists(on_disk(root, path)):
            if new:  # what the disk finds under this name is the other spelling
                kept[path] = edit
        elif found and found.repository in vanishing and os.path.lexists(on_disk(root, path)):
            kept[path] = edit  # a repository goes whole, or not at all
        elif _is_needless_object(store, edit) or _is_done(store, root, edit):
            continue
        elif old and old.is_folder and not new and is_real_folder(root, path):
            if all(name in kept and not kept[name].new for name in entries(root, path)):
                kept[path] = edit
            elif not found and not is_incidental(path):
                if path not in parents_of_staying:
                    notes.append(f"{path}/ stays, as other files are in it now")
                parents_of_staying.add(parent_of(path))
        elif not (is_incidental(path) or is_git_object(path)) or holds(store, root, path, old):
            kept[path] = edit
    for edit in [edit for edit in kept.values() if _may_get_its_folder_back(edit)]:
        folder = parent_of(edit.path)
        while edit.new and folder not in kept and not os.path.lexists(on_disk(root, folder)):
            kept[folder] = Edit(folder, None, Version(0o40755))
            folder = parent_of(folder)
    return list(kept.values())


def _may_get_its_folder_back(edit: Edit) -> bool:
    """Not an edited source file: if it went with its folder, that is a conflict."""
    path, old, _ = edit
    return not old or bool(in_git(path)) or is_temporary(path) or looks_built(path)


def _is_needless_object(store: Store, edit: Edit) -> bool:
    """Git's objects are never deleted. One that the journal lacks is in a pack, if it matters."""
    path, _, new = edit
    return is_git_object(path) and (not new or (new.is_file and not store.can_read(new.digest)))


def _is_done(store: Store, root: str, edit: Edit) -> bool:
    if edit.old and edit.new and edit.old.is_folder and edit.new.is_folder:
        return False  # only its mode changes
    if not edit.new and ref_races.is_packed(root, edit.path):
        return False  # `git gc` took the file, but the ref stands
    if not is_real_folder(root, parent_of(edit.path)):
        return not edit.new
    return holds(store, root, edit.path, edit.new)
