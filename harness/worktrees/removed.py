"""What is left of a removed worktree, and how it is brought back.

The journal has the last version of each file that was written through casel. The rest is in git.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from casel.harness import home
from casel.harness.actions import Event, FileChange
from casel.harness.journal import heads, history, marker, space
from casel.harness.journal.changes import file_edits
from casel.harness.journal.cleanup import clear_sandboxes
from casel.harness.journal.conflicts import is_real_folder
from casel.harness.journal.paths import is_installed, is_tool_cache, looks_built, parent_of
from casel.harness.journal.renames import has_journal, move_state, open_journal
from casel.harness.journal.store import DamagedError, Store, Version
from casel.harness.journal.timeline import Journal
from casel.harness.text import count as counted
from casel.harness.worktrees.find import Worktree
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import is_within, locked, look, remove_tree
from casel.sandboxes.git.folders import checkouts, common_folder
from casel.sandboxes.git.objects import TreeEntry
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository


class Remains(NamedTuple):
    worktree: Worktree
    commit: str  # the one to start from
    branch: str  # as `refs/heads/NAME`, whether or not it still exists; or empty
    files: dict[str, Version | None]  # those that differ from the commit; None is deleted
    has_own_commits: bool  # that no ref holds any more
    notes: tuple[str, ...]

    @property
    def work(self) -> list[str]:
        """The files that no build brings back."""
        return [path for path in self.files if not looks_built(path)]

    @property
    def has_work(self) -> bool:
        return bool(self.work) or self.has_own_commits

    @property
    def summary(self) -> str:
        parts = [counted(len(self.work), "uncommitted file")] if self.work else []
        if self.has_own_commits:
            parts.append("commits that are on no branch")
        return " and ".join(parts) or "nothing that git lacks"


class Recovered(NamedTuple):
    root: str
    branch: str  # empty where HEAD is detached
    changes: tuple[FileChange, ...]
    notes: tuple[str, ...]


def examine(repository: Repository, worktree: Worktree) -> Remains:
    journal, notes = worktree.journal, []
    head = _last_head(repository, worktree)
    last = repository.refs.commit(head.commit) if head.commit else ""
    tip = repository.refs.commit(head.branch) if head.branch else ""
    if not (commit := tip or last):
        commit = repository.refs.commit("HEAD")
        notes.append("its last commit is not known, so its files are put on this worktree's HEAD")
    entries = repository.objects.tree_entries(commit) if commit else {}
    files = {
        path: version
        for path, version in _last_versions(journal, worktree.root).items()
        if not _is_entry(version, entries.get(path))
    }
    if files and commit:
        # Someone may have committed them outside casel, and gone on from there.
        began = next((event.time for event in journal.events()), 0)
        committed = repository.history.versions_since(commit, int(began) - 1)
        if last and last != commit:
            earlier = repository.objects.tree_entries(last)
            files = {p: v for p, v in files.items() if not _is_entry(v, earlier.get(p))}
        files = {
            path: version
            for path, version in files.items()
            if not version
            or (path, version.digest) not in committed
            or (path in entries and entries[path].id == version.digest)  # only its mode differs
        }
    if expired := journal.database.row("SELECT count(*) FROM actions WHERE state = 'expired'")[0]:
        notes.append(f"the files of {counted(expired, 'old action')} had left the journal before")
    is_lost = bool(last and not tip) and not repository.history.is_on_a_ref(last)
    return Remains(worktree, commit, head.branch, files, is_lost, tuple(notes))


def recover(repository: Repository, remains: Remains, folder: str = "") -> Recovered:
    """Make the worktree anew, in a folder that is not there yet. It gets its journal back."""
    worktree, notes = remains.worktree, list(remains.notes)
    if not remains.commit:
        raise FailedError("this repository has no commit to make a worktree from")
    root = os.path.realpath(folder) if folder else _free_path(worktree)
    if not _is_free(root, worktree):
        raise FailedError(f"{root} exists, or has a journal of its own: name another folder")
    if is_within(root, home.state_home()):
        raise FailedError(f"{root} is in casel's state folder: name another with --to")
    with locked(f"{home.workspaces_folder()}.lock"), space.alone(worktree.journal):
        branch = _add_worktree(repository, remains, root)
        if remains.branch and not branch:
            notes.append(f"{_short(remains.branch)} is checked out elsewhere, so HEAD is detached")
        changes, missing = _write_files(worktree.journal.store, root, remains.files)
        worktree.journal.move(worktree.root, root)
        state, before = worktree.workspace.state, marker.read(worktree.workspace.state)
        marker.write(state, marker.describe(root, before))
        if state != home.state_folder(root):
            move_state(state, home.state_folder(root))
    if missing := [path for path in missing if not looks_built(path)]:
        names = ", ".join(missing[:10])
        notes.append(f"the journal has no copy of {counted(len(missing), 'file')}: {names}")
    data = {"paths": [change.path for change in changes]}
    open_journal(root).log(Event("recover", f"the worktree {worktree.root}", data=data))
    return Recovered(root, _short(branch), changes, tuple(notes))


def free_caches(worktree: Worktree) -> list[str]:
    """What `gc` takes of it: nothing that `recover` needs. Returns the checkouts that stay."""
    with suppress(BlockingIOError), space.alone(worktree.journal):
        return clear_sandboxes(worktree.workspace.folders.sandbox)
    return []


def forget(worktree: Worktree) -> None:
    """Delete its journal, for good."""
    with space.alone(worktree.journal):
        if kept := clear_sandboxes(worktree.workspace.folders.sandbox):
            raise FailedError(f"a command made the repository {kept[0]}: move or delete it")
        remove_tree(worktree.workspace.state)


def _last_versions(journal: Journal, root: str) -> dict[str, Version | None]:
    """Of each file that an action, an undo or a redo has changed."""
    return {
        path: new
        for event in journal.events()
        for path, _, new in file_edits(history.edits_in(journal, root, event))
        if not (path.startswith("../") or is_tool_cache(path) or is_installed(path))
        if not new or new.digest
    }


def _is_entry(version: Version | None, entry: TreeEntry | None) -> bool:
    if not version or not entry:
        return not version and not entry
    is_program = version.is_file and bool(version.mode & stat.S_IXUSR)
    return entry.id == version.digest and is_program == (entry.mode == "100755")


def _free_path(worktree: Worktree) -> str:
    return next(root for root in _paths_beside(worktree.root) if _is_free(root, worktree))


def _paths_beside(root: str) -> Iterator[str]:
    yield from (root, f"{root}-recovered")
    yield from (f"{root}-recovered-{number}" for number in count(2))


def _is_free(root: str, worktree: Worktree) -> bool:
    state = home.state_folder(root)
    return not look(root) and (state == worktree.workspace.state or not has_journal(state))


def _add_worktree(repository: Repository, remains: Remains, root: str) -> str:
    """Returns its branch. Git still lists a worktree that was only deleted, hence `force`."""
    branch = remains.branch
    existing = (each for each in repository.worktrees.all() if os.path.isdir(each.folder))
    if branch and any(each.branch == branch for each in existing):
        branch = ""
    elif branch and not repository.refs.id(branch):
        repository.refs.update(branch, remains.commit, old="", reason="casel recover")
    tree = _staged_tree(repository, remains.worktree) or remains.commit
    repository.worktrees.add_empty(root, _short(branch) or remains.commit, force=True)
    Repository(root).index.check_out(tree)
    return branch


def _folder_in_git(repository: Repository, worktree: Worktree) -> str:
    """After `rm -rf`, and until it is pruned, git still has its HEAD and what was staged."""
    if look(worktree.root) or worktree.workspace.state != home.state_folder(worktree.root):
        return ""  # what git has is a later worktree's
    return checkouts(os.path.realpath(common_folder(repository.folder))).get(worktree.root, "")


def _last_head(repository: Repository, worktree: Worktree) -> heads.Head:
    noted = heads.last(worktree.journal, worktree.root)
    if not _folder_in_git(repository, worktree):
        return noted
    listed = (each for each in repository.worktrees.all() if each.folder == worktree.root)
    return next((heads.Head(each.branch, each.commit) for each in listed), noted)


def _staged_tree(repository: Repository, worktree: Worktree) -> str:
    own = _folder_in_git(repository, worktree)
    if own and look(f"{own}/index"):
        with suppress(GitError):  # as in the middle of a merge
            return repository.with_index(f"{own}/index").index.write_tree()
    return ""


def _write_files(
    store: Store, root: str, files: dict[str, Version | None]
) -> tuple[tuple[FileChange, ...], list[str]]:
    """Returns what was changed, and the paths whose content the journal lacks."""
    changes, missing = [], []
    # Deletions go first: a file may have made way for a folder.
    for path, version in sorted(files.items(), key=lambda pair: (bool(pair[1]), pair[0])):
        full = f"{root}/{path}"
        was_there = is_real_folder(root, parent_of(path)) and look(full)
        if not version:
            if was_there and not stat.S_ISDIR(was_there.st_mode):
                os.unlink(full)
                changes.append(FileChange(path, "deleted"))
        elif _write_file(store, root, path, version):
            changes.append(FileChange(path, "modified" if was_there else "created"))
        else:
            missing.append(path)
    return tuple(sorted(changes)), missing


def _write_file(store: Store, root: str, path: str, version: Version) -> bool:
    if not store.is_sound(version):
        return False
    folder = root
    for name in path.split("/")[:-1]:
        folder = f"{folder}/{name}"
        if os.path.islink(folder) or not os.path.isdir(folder):
            remove_tree(folder)
            os.mkdir(folder)
    remove_tree(full := f"{root}/{path}")
    if not version.is_file:
        os.symlink(os.fsdecode(store.read(version.digest)), full)
        return True
    with suppress(DamagedError):
        store.restore(version, full)
        os.chmod(full, stat.S_IMODE(version.mode))
        return True
    return False


def _short(branch: str) -> str:
    return branch.removeprefix("refs/heads/")
