"""Journal the edits that other programs make, such as an agent host's own file tools."""

import os
from collections.abc import Iterable, Mapping
from itertools import dropwhile

from casel.harness.actions import Action, Outcome
from casel.harness.effects.measure import Effects
from casel.harness.journal import space
from casel.harness.journal.changes import file_changes
from casel.harness.journal.conflicts import is_real_folder
from casel.harness.journal.store import Edit, Version, same
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.pipeline.conclude import write
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within, parents
from casel.sandboxes.names import as_listed


def capture(journal: Journal, root: str, paths: Iterable[str]) -> dict[str, str | None]:
    with space.in_use(journal):
        versions = {path: _present(journal, root, path) for path in paths}
        journal.learn("kept", {(root, p): v.digest for p, v in versions.items() if v})
    return {path: token(version) for path, version in versions.items()}


def token(version: Version | None) -> str | None:
    """Equal to another just when content and mode are. A folder has none."""
    if not version or not version.digest:
        return None
    return f"{version.mode:o}:{version.digest}:{version.size}"


def record(
    journal: Journal,
    root: str,
    action: Action,
    before: Mapping[str, str | None],
    missing_folders: Iterable[str] = (),
) -> Outcome | None:
    with space.in_use(journal):
        edits = [
            Edit(_relative(root, path), _version(token), _present(journal, root, path))
            for path, token in before.items()
        ]
        edits = _with_folders([edit for edit in edits if not same(edit.old, edit.new)])
        if not edits:
            return None
        for folder in sorted(set(missing_folders) - {edit.path for edit in edits}):
            if is_real_folder(root, folder):
                edits.append(Edit(folder, None, journal.store.identify(f"{root}/{folder}")))
        effects = Effects(journal, root, edits, in_place=True)
        reason = "made outside casel, and journaled"
        if action.role:
            effects.note_authorship()
            reason = "made by the agent's own tool, and journaled"
        outcome = Outcome(action.id, "direct", "committed", reason, confined=False)
        outcome = outcome._replace(changes=file_changes(edits))
        return write(journal, Entry(root, action, outcome, "applied", edits, effects.weight))


def _with_folders(edits: list[Edit]) -> list[Edit]:
    """Add the folders that took a file's place, or whose place a file took."""
    files, folder = {edit.path: edit for edit in edits}, Version(0o40755)
    found = dict(files)
    for path, old, new in edits:
        for name in dropwhile(lambda name: name not in files, sorted(parents(path))):
            known = found.get(name, Edit(name, None, None))
            found[name] = Edit(name, folder if old else known.old, folder if new else known.new)
    return list(found.values())


def _relative(root: str, path: str) -> str:
    full = as_listed(os.path.normpath(os.path.join(root, path)))
    if not is_within(full, root):
        raise UsageError(f"{path} is outside the workspace")
    return os.path.relpath(full, root)


def _present(journal: Journal, root: str, path: str) -> Version | None:
    path = _relative(root, path)
    if not is_real_folder(root, os.path.dirname(path)):
        return None
    version = journal.store.identify(f"{root}/{path}", keep=True)
    # If the file still has other hard links, whoever edited it wrote into it, and so must undo.
    return version._replace(same_inode=True) if version and version.digest else None


def _version(token: str | None) -> Version | None:
    if token is None:
        return None
    mode, digest, size = token.split(":")
    return Version(int(mode, 8), digest, int(size))
