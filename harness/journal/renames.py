"""Follow a workspace, or a file in it, that was renamed after an action."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress

from casel.harness import home
from casel.harness.journal.conflicts import holds
from casel.harness.journal.database import DiskFullError
from casel.harness.journal.paths import in_git, is_temporary, looks_built, on_disk
from casel.harness.journal.store import Edit, Store
from casel.harness.journal.timeline import Journal
from casel.sandboxes.files import locked, look, remove_tree, walk, write_file
from casel.sandboxes.git.folders import common_folder
from casel.sandboxes.system import system

_MARKER = "workspace.json"  # in a state folder: the path, inode and birth time of its workspace


def open_journal(root: str) -> Journal:
    """The workspace's journal. If the folder was renamed, it is the one that it had before."""
    folder, inode = home.state_folder(root), os.stat(root).st_ino
    marker = _read_marker(folder)
    if marker and marker[:2] == (root, inode):
        return Journal(folder)
    os.makedirs(home.state_home(), 0o700, exist_ok=True)
    os.makedirs(parent := os.path.dirname(folder), 0o700, exist_ok=True)
    # Inodes are used again, but never with the same birth time.
    born = system.birth_time(root)
    with locked(f"{parent}.lock"):
        _hand_over(folder, root)
        if born and not _has_journal(folder):
            for other in (f"{parent}/{name}" for name in os.listdir(parent)):
                marker = _read_marker(other)
                if marker and marker[1:] == (inode, born) and not _is_at(marker[0], root):
                    _move_state(other, folder)
                    break
        os.makedirs(folder, 0o700, exist_ok=True)
        journal = Journal(folder)
        with suppress(OSError, DiskFullError):  # the next command finishes it
            if (marker := _read_marker(folder)) and marker[0] != root:
                journal.move(marker[0], root)
                _reconnect_runs(journal, marker[0], root)
            text = json.dumps({"root": root, "inode": inode, "born": born})
            write_file(f"{folder}/{_MARKER}", text.encode())
    return journal


def _has_journal(folder: str) -> bool:
    return os.path.exists(f"{folder}/journal.sqlite")


def _hand_over(folder: str, root: str) -> None:
    """After `mv app app.old; git clone`, the journal belongs to the folder beside the new one."""
    marker = _read_marker(folder)
    if not marker or not marker[2]:
        return
    with suppress(PermissionError), os.scandir(os.path.dirname(root)) as entries:
        for entry in entries:
            if entry.path != root and entry.inode() == marker[1]:
                state = home.state_folder(entry.path)
                if system.birth_time(entry.path) == marker[2] and not _has_journal(state):
                    _move_state(folder, state)


def _move_state(old: str, new: str) -> None:
    if os.path.isdir(new):  # an agent's hook stores its session before it opens the journal
        import shutil

        shutil.copytree(new, old, dirs_exist_ok=True)
        remove_tree(new)
    os.rename(old, new)


def _reconnect_runs(journal: Journal, old_root: str, root: str) -> None:
    """A run's checkout moved with the state. It and the repository name each other's paths."""
    from glob import glob

    common = common_folder(root)
    for marker in glob("runs/*/*/.git", root_dir=journal.folder):
        checkout = os.path.dirname(marker)
        own = f"{common}/worktrees/{os.path.basename(checkout)}"
        if os.path.isdir(own):
            before, now = (os.path.realpath(home.state_folder(path)) for path in (old_root, root))
            write_file(f"{own}/gitdir", os.fsencode(f"{now}/{marker}\n"))
            write_file(f"{now}/{marker}", os.fsencode(f"gitdir: {own}\n"))
            journal.move(f"{before}/{checkout}", f"{now}/{checkout}")


def _is_at(path: str, root: str) -> bool:
    """A folder that is mounted twice has not moved. One that left a link behind has."""
    found = look(path) if os.path.realpath(path) == path else None
    return bool(found and os.path.samestat(found, os.stat(root)))


def _read_marker(folder: str) -> tuple[str, int, int] | None:
    with suppress(OSError, ValueError), open(f"{folder}/{_MARKER}") as file:
        stored = json.load(file)
        return stored["root"], stored["inode"], stored["born"]
    return None


def follow_files(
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
