"""Edits as a patch that `git apply` takes. Git writes it, in a repository of casel's own."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from casel.harness.journal.store import Edit, Store, Version
from casel.harness.journal.writer import missing
from casel.sandboxes.git.objects import LINK, TreeEntry
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository


def patch(store: Store, root: str, edits: Sequence[Edit], *, binary: bool = True) -> bytes:
    """Of files and links. Without `binary`, it only says that such files differ."""
    files = {}
    for path, old, new in edits:
        for version in (old, new):
            if version and version.digest and version.digest not in files:
                if not store.can_read(version.digest):
                    raise missing(path)
                # A plain name, whatever those of the workspace and the state folder hold.
                os.symlink(store.path(version.digest), link := store.scratch.new_path())
                files[version.digest] = link
    if not files:
        return b""
    hash_name = ""
    with suppress(GitError):  # `git apply` checks a binary file against an id of its own kind
        hash_name = Repository(root, hot_path=True).objects.hash_name()
    folder = store.scratch.new_path()
    repository = Repository.create(folder, "main", hash_name=hash_name)
    names = [os.path.relpath(file, folder) for file in files.values()]
    ids = dict(zip(files, repository.objects.write_files(names), strict=True))
    empty = repository.objects.empty_tree()

    def tree(versions: dict[str, Version | None]) -> str:
        entries = {
            path: TreeEntry(_mode(version), ids[version.digest])
            for path, version in versions.items()
            if version and version.digest
        }
        return repository.edited_tree(empty, entries)

    before, after = tree({e.path: e.old for e in edits}), tree({e.path: e.new for e in edits})
    if binary:
        return repository.objects.binary_patch(before, after, with_renames=True)
    return repository.objects.patch(before, after)


def _mode(version: Version) -> str:
    if not version.is_file:
        return LINK
    return "100755" if version.mode & stat.S_IXUSR else "100644"
