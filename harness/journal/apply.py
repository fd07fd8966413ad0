"""Put edits into a workspace, all or none."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Literal

from casel.harness.journal import index
from casel.harness.journal.paths import is_git_index, is_git_object, looks_built
from casel.harness.journal.records import read_edits, write_edits
from casel.harness.journal.store import Edit, Store, Version, chunks_of, same
from casel.harness.journal.timeline import Journal
from casel.sandboxes.errors import CaselError, FailedError
from casel.sandboxes.files import Stamp, is_content, locked, look, stamp_at

_DRAFT = ".casel-draft"

# "late" gives files the current time, so that build tools notice them. Build output keeps its
# old time, or it would look newer than sources that have changed since.
Timing = Literal["prompt", "late"]


class ConflictError(FailedError):
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
        super().__init__(f"{', '.join(paths[:5])}{more} changed in the meantime")


@contextmanager
def exclusive(journal: Journal) -> Iterator[None]:
    """Hold the project's lock. Whatever a crash left half applied is reversed first."""
    with locked(os.path.join(journal.folder, "lock")):
        for root, edits in list(journal.database.rows("SELECT root, edits FROM intents")):
            _reverse(journal, os.fsdecode(root), read_edits(edits))
        yield


def recover(journal: Journal) -> None:
    if journal.database.row("SELECT 1 FROM intents"):
        with exclusive(journal):
            pass


@contextmanager
def applying(
    journal: Journal,
    root: str,
    edits: Sequence[Edit],
    timing: Timing,
    stamps: Mapping[str, Stamp | None] = {},
) -> Iterator[None]:
    """Apply edits under `exclusive`. The block writes their record, in the same transaction.

    `stamps` spares reading the paths that still have the stamp under which `old` was read.
    """
    seen = _check(journal.store, root, edits, stamps)
    replaced = (e.old for e in edits if not looks_built(e.path) and not is_git_object(e.path))
    journal.store.make_durable({old.digest for old in replaced if old and old.digest})
    with journal.database.transaction(durable=True):
        journal.database.change(
            "INSERT INTO intents VALUES (?, ?)", os.fsencode(root), write_edits(edits)
        )
    try:
        _put(journal.store, root, edits, timing, seen)
        with journal.database.transaction():
            _forget_intent(journal, root)
            yield
    except BaseException as error:
        _reverse(journal, root, edits)
        if isinstance(error, OSError):
            raise CaselError(f"the changes could not be applied, and none was: {error}") from None
        raise
    index.refresh(root, edits)


def holds(store: Store, root: str, path: str, version: Version | None) -> bool:
    """Whether the workspace has this version at the path."""
    full = f"{root}/{path}"
    found = look(full)
    if not found or not version:
        return not found and not version
    if stat.S_IFMT(found.st_mode) != stat.S_IFMT(version.mode):
        return False
    if version.is_folder or same(store.identify(full), version):
        return True
    return is_git_index(path) and index.same_entries(root, path, full, store.path(version.digest))


def _check(
    store: Store, root: str, edits: Sequence[Edit], stamps: Mapping[str, Stamp | None]
) -> dict[str, Stamp | None]:
    """Raise on a conflict. Returns the stamp of each path as it was found."""
    by_path = {edit.path: edit for edit in edits}
    seen: dict[str, Stamp | None] = {}
    conflicts = []
    sound_folders: set[str] = set()
    for path, old, new in edits:
        if new and new.digest and not os.path.exists(store.path(new.digest)):
            raise FailedError(f"the journal no longer has that version of {path}")
        folder = os.path.dirname(path)
        above = by_path.get(folder)
        if above and not (above.old and above.old.is_folder):
            seen[path] = None  # its folder is yet to be made
            continue
        if folder not in sound_folders:
            if not is_real_folder(root, folder):
                conflicts.append(folder)
                continue
            sound_folders.add(folder)
        seen[path] = stamp_at(f"{root}/{path}")
        if (path not in stamps or stamps[path] != seen[path]) and not holds(store, root, path, old):
            conflicts.append(path)
        elif old and old.is_folder and not (new and new.is_folder):
            conflicts += [name for name in entries(root, path) if name not in by_path]
    if conflicts:
        raise ConflictError(sorted(set(conflicts)))
    return seen


def entries(root: str, folder: str) -> list[str]:
    paths = [f"{folder}/{name}" for name in os.listdir(f"{root}/{folder}")]
    return [p for p in paths if (found := look(f"{root}/{p}")) and is_content(found.st_mode)]


def _put(
    store: Store, root: str, edits: Sequence[Edit], timing: Timing, seen: Mapping[str, Stamp | None]
) -> None:
    def unchanged(path: str) -> None:
        # Stamps of hard links move when one of them is replaced, so ctime is left out.
        now, then = stamp_at(f"{root}/{path}"), seen.get(path)
        if path in seen and (now and now[:3]) != (then and then[:3]):
            raise ConflictError([path])

    with _writable_folders(root, edits) as modes:
        for path, old, new in sorted(edits, reverse=True):
            if old and (not new or old.is_folder != new.is_folder):
                if old.is_folder:
                    _remove_folder(f"{root}/{path}")
                    modes.pop(path, None)
                else:
                    unchanged(path)
                    os.unlink(f"{root}/{path}")
        for path, old, new in sorted(edits):
            if new and new.is_folder:
                if not (old and old.is_folder):
                    os.mkdir(f"{root}/{path}", 0o700)
                    _give_away(f"{root}/{path}", f"{root}/{path}/..")
                modes[path] = stat.S_IMODE(new.mode)
        # Objects go first, so that no ref or index ever names a missing one.
        for path, old, new in sorted(edits, key=lambda edit: not is_git_object(edit.path)):
            if new and not new.is_folder:
                target = f"{root}/{path}"
                draft = _draft(store, target, new, timing == "prompt" or looks_built(path))
                if not (old and old.is_folder):
                    unchanged(path)
                os.replace(draft, target)


def _draft(store: Store, target: str, version: Version, keep_time: bool) -> str:
    """Written beside the target: the journal may be on another file system."""
    folder = os.path.dirname(target)
    draft = f"{folder}/{_DRAFT}"
    if stat.S_ISLNK(version.mode):
        os.symlink(store.read(version.digest), draft)
    elif stat.S_ISFIFO(version.mode):
        os.mkfifo(draft)
    else:
        with open(store.path(version.digest), "rb", buffering=0) as source:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with open(descriptor, "wb") as file:
                file.writelines(chunks_of(source))
        if keep_time and version.mtime:
            os.utime(draft, ns=(version.mtime, version.mtime))
    _give_away(draft, target if os.path.lexists(target) else folder)
    if not stat.S_ISLNK(version.mode):
        os.chmod(draft, stat.S_IMODE(version.mode))
    return draft


def _give_away(path: str, model: str) -> None:
    """What root writes in a user's workspace stays the user's."""
    if os.geteuid() == 0 and (owner := os.lstat(model)).st_uid + owner.st_gid:
        with suppress(OSError):  # not every file system or namespace has that owner
            os.lchown(path, owner.st_uid, owner.st_gid)


def _remove_folder(path: str) -> None:
    for name in os.listdir(path):
        if not is_content(os.lstat(f"{path}/{name}").st_mode):
            os.unlink(f"{path}/{name}")
    os.rmdir(path)


@contextmanager
def _writable_folders(root: str, edits: Sequence[Edit]) -> Iterator[dict[str, int]]:
    """Open up read-only folders for a while. The block adds the modes to end with."""
    modes: dict[str, int] = {}
    try:
        for folder in sorted({os.path.dirname(edit.path) for edit in edits}):
            found = look(f"{root}/{folder}")
            if found and found.st_mode & 0o700 != 0o700 and is_real_folder(root, folder):
                modes[folder] = stat.S_IMODE(found.st_mode)
                os.chmod(f"{root}/{folder}", modes[folder] | 0o700)
        yield modes
    finally:
        for folder in sorted(modes, reverse=True):
            os.chmod(f"{root}/{folder}", modes[folder])


def _reverse(journal: Journal, root: str, edits: Sequence[Edit]) -> None:
    """Take back whatever part was applied. A path that someone has edited since stays theirs."""
    store = journal.store
    real = {f: is_real_folder(root, f) for f in {os.path.dirname(edit.path) for edit in edits}}
    for folder in (folder for folder, is_real in real.items() if is_real):
        if os.path.lexists(draft := f"{root}/{folder}/{_DRAFT}"):
            os.unlink(draft)
    back: dict[str, Edit] = {}
    for path, old, new in sorted(edits, reverse=True):
        now = store.identify(f"{root}/{path}") if real[os.path.dirname(path)] else None
        if same(now, old):
            continue
        if now and now.is_folder:
            ours = any(version and version.is_folder for version in (old, new))
            stays = old and old.is_folder
            if ours and (stays or all(name in back for name in entries(root, path))):
                back[path] = Edit(path, now, old)
        elif not now or same(now, new):
            back[path] = Edit(path, now, old)
    for path in sorted(back):
        above = back.get(folder := os.path.dirname(path))
        if not real[folder] and not (above and above.new and above.new.is_folder):
            del back[path]
    if os.path.isdir(root):
        _put(store, root, list(back.values()), "late", {})
    _forget_intent(journal, root)


def is_real_folder(root: str, folder: str) -> bool:
    """It exists, and no link leads to it."""
    full = os.path.normpath(f"{root}/{folder}")
    return os.path.isdir(full) and os.path.realpath(full) == full


def _forget_intent(journal: Journal, root: str) -> None:
    journal.database.change("DELETE FROM intents WHERE root = ?", os.fsencode(root))
