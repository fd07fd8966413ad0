"""What a person did to git's refs during a trial, where the trial's own files do not show it."""

import os
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress

from casel.harness.journal.paths import in_git, on_disk
from casel.harness.journal.store import Edit
from casel.sandboxes.files import look
from casel.sandboxes.git.folders import common_folder, own_folder
from casel.sandboxes.git.refs import head


def find(root: str, edits: Sequence[Edit], raced: Set[str], started: int) -> Iterator[str]:
    """The paths in conflict. `raced` are the logs and the like that both sides wrote."""
    in_repositories = {edit.path: found for edit in edits if (found := in_git(edit.path))}
    for path, (repository, _, name) in in_repositories.items():
        if not name.startswith("refs/"):
            continue
        # A ref that was moved and then packed has no file. A tag has no log either.
        is_repacked = _changed_since(on_disk(root, f"{repository}/packed-refs"), started)
        if f"{repository}/logs/{name}" in raced or (is_repacked and is_packed(root, path)):
            yield path
    if in_repositories and _changed_since(file := f"{own_folder(root)}/HEAD", started):
        own, common = (os.path.relpath(f(root), root) for f in (own_folder, common_folder))
        # The trial committed on the branch that was left, or changed the one that is now in use.
        at_odds = {f"{own}/logs/HEAD", f"{common}/{head(root)}", f"{common}/packed-refs"}
        if not at_odds.isdisjoint({*in_repositories, *raced}):
            yield os.path.relpath(file, root)


def is_packed(root: str, path: str) -> bool:
    """Whether `packed-refs` holds the ref whose own file would be at this path."""
    found = in_git(path)
    if not found or not found.name.startswith("refs/"):
        return False
    with suppress(OSError), open(on_disk(root, f"{found.repository}/packed-refs"), "rb") as file:
        return os.fsencode(f" {found.name}\n") in file.read()
    return False


def _changed_since(file: str, started: int) -> bool:
    found = look(file)
    return bool(found and found.st_ctime_ns >= started)
