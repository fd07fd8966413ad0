"""Write edits to the disk: first all that needs room or can fail, then only renames."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Literal

from casel.harness.journal.conflicts import ConflictError, only_appends, real_folders
from casel.harness.journal.open_files import Inodes, write_through
from casel.harness.journal.paths import is_git_object, looks_built, on_disk, parent_of
from casel.harness.journal.store import DamagedError, Edit, Store, Version, digest_of, same
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import Stamp, is_content, look, stamp_at
from casel.sandboxes.system import system

_DRAFT = ".casel-draft"

# "late" gives files the current time, so that build tools notice them. Build output keeps its
# old time, or it would look newer than sources that have changed since.
Timing = Literal["prompt", "late"]


class Writer:
    def __init__(
        self, store: Store, root: str, edits: Sequence[Edit], timing: Timing, inodes: Inodes
    ) -> None:
        self._store = store
        self._root = root
        self._timing = timing
        self._inodes = inodes
        self._ready: dict[str, str] = {}  # for a path, what is to be renamed to it
        self._plain_folders: dict[str, bool] = {}
        self._edits = sorted(self._without_moved_folders(edits))
        self._by_path = {edit.path: edit for edit in self._edits}

    def prepare(self, originals: Mapping[str, str] = {}) -> None:
        """Make each new file under a temporary name. `originals` are there already."""
        files = [e for e in self._edits if e.new and not e.new.is_folder]
        for number, edit in enumerate(sorted(files, key=lambda e: bool(e.new and e.new.linked_to))):
            if edit.path in originals:
                self._ready[edit.path] = originals[edit.path]
            elif edit.path not in self._inodes.written_through:
                self._ready[edit.path] = self._staged(edit) or self._draft(edit, number)

    def write(self, modes: dict[str, int], seen: Mapping[str, Stamp] | None) -> None:
        """`modes` gets the folders' final modes. With `seen`, any other stamp is a conflict."""
        root = self._root
        for path, old, new in reversed(self._edits):
            if old and (not new or old.is_folder != new.is_folder):
                if old.is_folder:
                    _remove_folder(on_disk(root, path))
                    modes.pop(path, None)
                else:
                    self._require_unchanged(path, seen)
                    os.unlink(on_disk(root, path))
        for path, old, new in self._edits:
            if new and new.is_folder:
                if not (old and old.is_folder) and path not in self._ready:
                    os.mkdir(full := on_disk(root, path), 0o700)
                    _take_owner(full, f"{full}/..", with_group=False)
                modes[path] = stat.S_IMODE(new.mode)
        # Objects go first, so that no ref or index ever names a missing one.
        for path in sorted(self._ready, key=lambda path: not is_git_object(path)):
            _, old, new = self._by_path[path]
            if not (old and new and old.is_folder != new.is_folder):
                self._require_unchanged(path, seen)
            os.replace(self._ready[path], on_disk(root, path))
        # Last, as only these cannot be taken back by a rename.
        written = set()
        for path in sorted(self._inodes.written_through):
            edit, found = self._by_path[path], os.lstat(on_disk(root, path))
            if (version := (found.st_dev, found.st_ino, edit.new and edit.new[:2])) in written:
                continue  # under another of its names; an append must not happen twice
            written.add(version)
            if seen is not None and not only_appends(self._store, edit):
                if same(self._store.identify(on_disk(root, path)), edit.new):
                    continue
                self._require_unchanged(path, seen)
            write_through(self._store, on_disk(root, path), edit, keep_time=self._keeps_time(path))

    def _require_unchanged(self, path: str, seen: Mapping[str, Stamp] | None) -> None:
        if seen is not None:
            # Making or removing a hard link moves a file's ctime, so that is left out.
            now, then = stamp_at(on_disk(self._root, path)), seen.get(path)
            if (now and now[:3]) != (then and then[:3]):
                raise ConflictError([path])

    def _keeps_time(self, path: str) -> bool:
        return self._timing == "prompt" or looks_built(path)

    def _without_moved_folders(self, edits: Sequence[Edit]) -> Sequence[Edit]:
        """A new folder that a trial made takes one rename, whatever is in it."""
        staged = self._store.scratch.staged
        if not staged:
            return edits
        tops = {e.path: e for e in edits if e.new and e.new.is_folder and self._staged(e)}
        inside = dict.fromkeys(tops, 0)
        top_of = {top: top for top in tops}
        for path in sorted(e.path for e in edits if e.new and e.new.is_folder):
            if top := top_of.get(parent_of(path)):
                top_of[path] = top
        for edit in edits:
            if top := top_of.get(parent_of(edit.path)):
                inside[top] += 1
        # One of its files may have to be the very one that lies elsewhere in the workspace.
        links = [(e.path, e.new.linked_to) for e in edits if e.new and e.new.linked_to]
        for path, other in (*links, *self._inodes.moved_from.items()):
            if (top := top_of.get(parent_of(path))) and top != top_of.get(parent_of(other)):
                inside.pop(top, None)
        for top, count in inside.items():
            if count == staged[top].entries:
                self._ready[top] = staged[top].place
        return [edit for edit in edits if top_of.get(parent_of(edit.path)) not in self._ready]

    def _staged(self, edit: Edit) -> str | None:
        """The trial's own file or folder, if it can be moved here and is then as if made here."""
        path, old, new = edit
        staged = self._store.scratch.staged.get(path)
        if not (new and staged and staged.version is new) or self._timing != "prompt":
            return None
        if new.linked_to or path in self._inodes.moved_from:
            return None
        if (folder := parent_of(path)) not in self._plain_folders:
            self._plain_folders[folder] = _is_plain(on_disk(self._root, folder), staged.place)
        if not self._plain_folders[folder]:
            return None
        if old and old.is_file and new.is_file:
            self._inherit(staged.place, edit)
        return staged.place

    def _draft(self, edit: Edit, number: int) -> str:
        """Written near the target: the journal may be on another file system."""
        path, _, new = edit
        assert new
        folder = parent_of(path)
        while (above := self._by_path.get(folder)) and not (above.old and above.old.is_folder):
            folder = parent_of(folder)
        draft = f"{on_disk(self._root, folder)}/{_DRAFT}-{number}"
        if other := self._same_inode(edit):
            with suppress(OSError):  # not every disk has hard links
                os.link(other, draft)
                return draft
        try:
            self._make(new, draft)
        except DamagedError:
            raise damaged(path) from None
        except FileNotFoundError:
            if self._store.can_read(new.digest):
                raise
            raise missing(path) from None
        if new.is_file and new.mtime and self._keeps_time(path):
            os.utime(draft, ns=(new.mtime, new.mtime))
        self._inherit(draft, edit)
        return draft

    def _same_inode(self, edit: Edit) -> str | None:
        """A file that the new one is to be a hard link to."""
        path, _, new = edit
        if path in self._inodes.moved_from:
            return on_disk(self._root, self._inodes.moved_from[path])
        if not new or not new.linked_to:
            return None
        other = self._ready.get(new.linked_to) or on_disk(self._root, new.linked_to)
        if planned := self._by_path.get(new.linked_to):
            return other if same(planned.new, new) else None
        return other if same(self._store.identify(other), new) else None

    def _make(self, version: Version, draft: str) -> None:
        if stat.S_ISLNK(version.mode):
            target = self._store.read(version.digest)
            if digest_of(target) != version.digest:
                raise DamagedError
            os.symlink(target, draft)
        elif stat.S_ISFIFO(version.mode):
            os.mkfifo(draft)
        else:
            self._store.restore(version, draft)

    def _inherit(self, draft: str, edit: Edit) -> None:
        """Give it its mode, and the owner, group and attributes of the file that it replaces."""
        path, old, new = edit
        assert new
        target = on_disk(self._root, path)
        if old and look(target):
            _take_owner(draft, target, with_group=True)
            if old.is_file and new.is_file:
                system.copy_attributes(target, draft)
        elif os.geteuid() == 0:
            folder = os.path.dirname(draft)
            _take_owner(draft, folder, with_group=False)
        if not stat.S_ISLNK(new.mode):
            os.chmod(draft, stat.S_IMODE(new.mode))


def damaged(path: str) -> FailedError:
    return FailedError(f"the journal's copy of {path} is damaged; nothing was changed")


def missing(path: str) -> FailedError:
    return FailedError(f"the journal no longer has that version of {path}; nothing was changed")


def read_only_folders(root: str, edits: Sequence[Edit]) -> dict[str, int]:
    """The modes of the edits' folders that do not let their owner write."""
    folders = real_folders(root, (edit.path for edit in edits))
    modes = {folder: os.stat(on_disk(root, folder)).st_mode for folder in folders}
    return {folder: stat.S_IMODE(mode) for folder, mode in modes.items() if mode & 0o700 != 0o700}


@contextmanager
def writable(root: str, read_only: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Make these folders writable for a while. The block may change the modes to end with."""
    for folder in sorted(read_only):
        os.chmod(on_disk(root, folder), read_only[folder] | 0o700)
    modes = dict(read_only)
    yield modes
    for folder in sorted(modes, reverse=True):
        os.chmod(on_disk(root, folder), modes[folder])


def remove_drafts(root: str, folders: Iterable[str]) -> None:
    for folder in folders:
        for name in os.listdir(full := on_disk(root, folder)):
            if name.startswith(_DRAFT):
                os.unlink(f"{full}/{name}")


def _is_plain(folder: str, staged: str) -> bool:
    """Whether the folder is on the same mount, and passes no group or ACL on to what is in it."""
    found, other = look(folder), os.lstat(staged)
    if not found or not stat.S_ISDIR(found.st_mode) or found.st_mode & stat.S_ISGID:
        return False
    if (found.st_dev, found.st_uid) != (other.st_dev, other.st_uid):
        return False
    if "system.posix_acl_default" in system.attribute_names(folder):
        return False
    # Across mounts, even of one disk, a rename fails so before it looks for its source.
    try:
        os.rename(f"{os.path.dirname(staged)}/none", f"{folder}/{_DRAFT}")
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _take_owner(path: str, model: str, *, with_group: bool) -> None:
    """What root writes in a user's workspace stays the user's; a shared file stays shared."""
    owner = os.lstat(model)
    with suppress(OSError):  # not every file system or namespace has that owner
        if os.geteuid() == 0 and owner.st_uid + owner.st_gid:
            os.lchown(path, owner.st_uid, owner.st_gid)
        elif with_group and owner.st_gid != os.getegid():
            os.lchown(path, -1, owner.st_gid)


def _remove_folder(path: str) -> None:
    for name in os.listdir(path):
        if not is_content(os.lstat(f"{path}/{name}").st_mode):
            os.unlink(f"{path}/{name}")
    os.rmdir(path)
