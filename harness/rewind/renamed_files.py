"""Let an undo follow a file that has been renamed, and carry later edits along."""

from collections.abc import Sequence

from casel.harness.journal.conflicts import holds
from casel.harness.journal.paths import (
    in_git,
    is_temporary,
    looks_built,
    on_disk,
)
from casel.harness.journal.store import Edit, Store, same
from casel.harness.rewind.merge import present
from casel.sandboxes.files import look, walk


def follow(
    store: Store, root: str, edits: Sequence[Edit], since: int, notes: list[str]
) -> list[Edit]:
    """Send the edit of a file that is gone to the one file that has had its content moved in."""
    gone: dict[int, list[Edit]] = {}
    for edit in edits:
        path, old, new = edit
        is_edited = old and new and old.is_file and new.is_file and old.size
        if is_temporary(path):
            continue
        if old and is_edited and not in_git(path) and not look(on_disk(root, path)):
            gone.setdefault(old.size, []).append(edit)
    if not gone:
        return list(edits)
    by_path = {edit.path: edit for edit in edits}
    matches: dict[str, list[str]] = {}
    for entry in walk(root):
        path = entry.path.removeprefix(f"{root}/")
        if path in by_path or in_git(path) or looks_built(path) or not (found := look(entry.path)):
            continue
        for edit in gone.get(found.st_size, ()):
            # A file that was there before the action is another file, however alike.
            if found.st_ctime_ns >= since and holds(store, root, path, edit.old):
                matches.setdefault(edit.path, []).append(path)
    for path, (now, *others) in matches.items():
        if not others and now not in by_path:
            by_path[now] = by_path.pop(path)._replace(path=now)
            notes.append(f"{path} is now {now}, and was changed there")
    return list(by_path.values())


def moved_back(store: Store, root: str, chains: dict[str, list[Edit]]) -> list[Edit]:
    """For files that are to be renamed and were edited since: the edits go with them."""
    single = [chain[0] for chain in chains.values() if len(chain) == 1]
    arriving: dict[str, list[str]] = {}
    for path, old, new in single:
        if not old and new and new.is_file and new.size:
            arriving.setdefault(new.digest, []).append(path)
    edits = []
    for path, old, new in single if arriving else ():
        if old and not new and len(targets := arriving.get(old.digest, [])) == 1:
            now = present(store, root, path)
            if now and now.is_file and not same(now, old) and not present(store, root, targets[0]):
                edits += [Edit(path, now, None), Edit(targets.pop(), None, now)]
    return edits
