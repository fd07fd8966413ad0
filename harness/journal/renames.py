"""Follow a workspace that was renamed or replaced."""

import errno
import os
from contextlib import suppress

from casel.harness import home
from casel.harness.journal import marker
from casel.harness.journal.database import DiskFullError
from casel.harness.journal.timeline import Journal
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import locked, look, remove_tree, write_file
from casel.sandboxes.git.folders import common_folder, own_folder
from casel.sandboxes.names import real_path
from casel.sandboxes.system import system


def open_journal(root: str) -> Journal:
    """The workspace's journal. If the folder was renamed, it is the one that it had before."""
    folder = home.state_folder(root)
    if _is_up_to_date(marker.read(folder), root):
        return Journal(folder)
    try:
        os.makedirs(home.state_home(), 0o700, exist_ok=True)
        os.makedirs(parent := home.workspaces_folder(), 0o700, exist_ok=True)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        raise CaselError(
            f"its state cannot be kept in {home.state_home()} ({error.strerror}): "
            "set CASEL_HOME to a folder that you can write"
        ) from None
    here = marker.identify(root)
    with locked(f"{parent}.lock"):
        _follow_moved_folder(folder, root)
        if has_journal(folder) and is_replaced(folder, root):
            _set_aside(folder, root)
        if here.born and not has_journal(folder):
            for other in (f"{parent}/{name}" for name in os.listdir(parent)):
                was = stored.workspace if (stored := marker.read(other)) else None
                if was and here.is_same_folder(was) and not _is_at(was.path, root):
                    move_state(other, folder)
                    break
        os.makedirs(folder, 0o700, exist_ok=True)
        journal = Journal(folder)
        with suppress(OSError, DiskFullError):  # the next command finishes it
            if (stored := marker.read(folder)) and stored.workspace.path != root:
                journal.move(stored.workspace.path, root)
                _reconnect_runs(journal, stored.workspace.path, root)
            marker.write(folder, marker.describe(root, stored))
    return journal


def has_journal(folder: str) -> bool:
    return os.path.exists(f"{folder}/journal.sqlite")


def is_replaced(folder: str, root: str) -> bool:
    """Whether the journal is that of a linked worktree, and another folder has its path now."""
    stored, linked = marker.read(folder), marker.linked_at(root)
    if _is_up_to_date(stored, root):
        return False
    if not stored:  # the first release wrote none
        if not linked or own_folder(root) == common_folder(root):
            return False
        written = (look(f"{folder}/journal.sqlite{end}") for end in ("", "-wal"))
        last_used = max(found.st_mtime_ns for found in written if found and found.st_size)
        return min(linked, system.birth_time(root) or linked) > last_used
    if stored.workspace.path != root or stored.linked_at == linked:
        return False  # it is being renamed, or was copied back from a backup
    if not stored.repository and own_folder(root) == common_folder(root):
        return False
    if here := system.birth_time(root):
        return bool(stored.workspace.born) and here != stored.workspace.born
    return bool(linked and stored.linked_at)


def _is_up_to_date(stored: marker.Marker | None, root: str) -> bool:
    if not stored or stored.workspace[:2] != (root, os.stat(root).st_ino):
        return False
    return stored.linked_at == marker.linked_at(root)


def _set_aside(folder: str, root: str) -> None:
    """The new worktree starts a journal of its own, and the old one's work can be recovered."""
    stored = marker.read(folder) or marker.Marker(marker.Identity(root, 0, 0))
    repository = stored.repository or marker.describe(root, None).repository
    marker.write(folder, stored._replace(repository=repository))
    os.rename(folder, aside := f"{folder}.{os.urandom(4).hex()}")
    os.mkdir(folder, 0o700)
    with suppress(FileNotFoundError):  # an agent's hook may have stored its session already
        os.rename(f"{aside}/hosts", f"{folder}/hosts")


def _follow_moved_folder(folder: str, root: str) -> None:
    """After `mv app app.old; git clone`, the journal belongs to the folder beside the new one."""
    stored = marker.read(folder)
    if not stored or not stored.workspace.born:
        return
    with suppress(PermissionError), os.scandir(os.path.dirname(root)) as entries:
        for entry in entries:
            if entry.path != root and entry.inode() == stored.workspace.inode:
                state = home.state_folder(entry.path)
                is_same = system.birth_time(entry.path) == stored.workspace.born
                if is_same and not has_journal(state):
                    move_state(folder, state)


def move_state(old: str, new: str) -> None:
    if os.path.isdir(new):  # an agent's hook stores its session before it opens the journal
        import shutil

        shutil.copytree(new, old, dirs_exist_ok=True)
        remove_tree(new)
    os.rename(old, new)


def _reconnect_runs(journal: Journal, old_root: str, root: str) -> None:
    """A run's checkout moved with the state. It and the repository name each other's paths."""
    from glob import glob

    common = common_folder(root)
    for pointer in glob("runs/*/*/.git", root_dir=journal.folder):
        checkout = os.path.dirname(pointer)
        own = f"{common}/worktrees/{os.path.basename(checkout)}"
        if os.path.isdir(own):
            before, now = (os.path.realpath(home.state_folder(path)) for path in (old_root, root))
            write_file(f"{own}/gitdir", os.fsencode(f"{now}/{pointer}\n"))
            write_file(f"{now}/{pointer}", os.fsencode(f"gitdir: {own}\n"))
            journal.move(f"{before}/{checkout}", f"{now}/{checkout}")


def _is_at(path: str, root: str) -> bool:
    """A folder that is mounted twice has not moved. One that left a link behind has."""
    found = look(path) if real_path(path) == path else None
    return bool(found and os.path.samestat(found, os.stat(root)))
