"""Put edits into a workspace, all or none."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from casel.harness.journal import git_locks, index, open_files, originals, snapshots, space
from casel.harness.journal.conflicts import check, entries, is_real_folder, real_folders
from casel.harness.journal.database import DiskFullError
from casel.harness.journal.open_files import Inodes
from casel.harness.journal.originals import Originals
from casel.harness.journal.paths import on_disk, parent_of
from casel.harness.journal.records import Intent, read_intent, write_intent
from casel.harness.journal.store import Edit, Store, Time, same
from casel.harness.journal.timeline import Journal
from casel.harness.journal.writer import (
    Timing,
    Writer,
    damaged,
    missing,
    read_only_folders,
    remove_drafts,
    writable,
)
from casel.sandboxes import debug
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import Stamp, locked
from casel.sandboxes.names import unlisted_twins


@contextmanager
def exclusive(journal: Journal) -> Iterator[None]:
    """Hold the project's lock. Whatever a crash left half applied is reversed first."""
    with space.in_use(journal), locked(os.path.join(journal.folder, "lock")):
        for root, text in list(journal.database.rows("SELECT root, edits FROM intents")):
            _reverse(journal, os.fsdecode(root), read_intent(text))
            _set_intent(journal, os.fsdecode(root), None)
        originals.forget(journal.store)
        yield


def recover(journal: Journal) -> None:
    """On a full disk it may have to wait: `log` and `gc` must work, and nothing else applies."""
    if journal.database.row("SELECT 1 FROM intents"):
        with suppress(DiskFullError), exclusive(journal):
            pass


@contextmanager
def applying(
    journal: Journal,
    root: str,
    edits: Sequence[Edit],
    timing: Timing,
    stamps: Mapping[str, Stamp | None] = {},
    *,
    may_delete_open: bool = True,
) -> Iterator[None]:
    """Apply edits under `exclusive`. The block writes their record, in the same transaction.

    `stamps` spares reading the paths that still have the stamp under which `old` was read.
    Without `may_delete_open`, deleting a file that a process is writing raises InUseError.
    """
    store, locks = journal.store, git_locks.needed(root, edits)
    only_locks = Intent(locks=locks) if locks else None
    try:
        if locks:
            _set_intent(journal, root, only_locks)
            git_locks.take(locks, _lock_owner(journal))
        seen = check(store, root, edits, stamps)
        databases = [edit for edit in edits if edit.new and edit.new.is_snapshot]
        edits = [edit for edit in edits if edit not in databases] if databases else edits
        inodes = open_files.plan(root, edits, may_delete_open=may_delete_open)
        debug.log(
            "journal",
            "applying %d edits, %d into the existing file",
            len(edits),
            len(inodes.written_through),
        )
        _find_sources(store, root, edits, inodes)
        as_found = [_with_mode_found(edit, seen) for edit in edits]
        intent = Intent(as_found, locks, read_only_folders(root, edits), [*inodes.written_through])
        with journal.database.transaction(durable=True):
            _set_intent(journal, root, intent)
        with writable(root, intent.modes) as modes:
            replaced = Originals(store, root, edits)
            replaced.save(inodes)
            writer = Writer(store, root, edits, timing, inodes)
            writer.prepare()
            writer.write(modes, seen)
            replaced.adopt(seen)
        snapshots.restore(store, root, databases)
        with journal.database.transaction():
            _set_intent(journal, root, only_locks)
            yield
    except BaseException as error:
        # An interrupt may come just after the commit, so the journal is asked what stands.
        row = journal.database.row("SELECT edits FROM intents WHERE root = ?", os.fsencode(root))
        if row:
            _reverse(journal, root, read_intent(row[0]))
            with suppress(DiskFullError):
                _set_intent(journal, root, None)
        if isinstance(error, OSError):
            raise CaselError(f"the changes could not be applied, and none was: {error}") from None
        raise
    if locks:
        git_locks.release(locks, _lock_owner(journal))
        with suppress(DiskFullError):
            _set_intent(journal, root, None)
    originals.forget(store)
    index.refresh(root, edits)


def set_times(store: Store, root: str, times: Iterable[Time], timing: Timing) -> None:
    """After a trial's edits. Later on, only for files that still have the trial's content."""
    for path, digest, mtime, is_chosen in times:
        full = on_disk(root, path)
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if timing == "late":
                now = store.identify(full) if is_real_folder(root, parent_of(path)) else None
                if not now or now.digest != digest:
                    continue
            if is_chosen or timing == "prompt":
                os.utime(full, ns=(mtime, mtime), follow_symlinks=False)
            else:
                os.utime(full, follow_symlinks=False)


def _with_mode_found(edit: Edit, seen: Mapping[str, Stamp]) -> Edit:
    """A folder whose mode has changed is no conflict, so a reversal must return to that mode."""
    if edit.old and edit.old.is_folder and edit.path in seen:
        return edit._replace(old=edit.old._replace(mode=seen[edit.path][0]))
    return edit


def _find_sources(store: Store, root: str, edits: Sequence[Edit], inodes: Inodes) -> None:
    """A new version may be read from a file that is about to go, as after `mv`."""
    for path, old, _ in edits:
        if old and old.is_file:
            store.scratch.borrowed.setdefault(old.digest, on_disk(root, path))
    # What is written through cannot be checked as a draft, and a crash is repaired from both sides.
    for path, old, new in edits if inodes.written_through else ():
        if old and new and path in inodes.written_through and old.digest != new.digest:
            if new.digest in store.scratch.borrowed:
                store.keep(new, store.scratch.source(new.digest))
            elif not store.is_sound(new):
                raise damaged(path) if store.has(new.digest) else missing(path)
            store.make_durable([new.digest])


def _reverse(journal: Journal, root: str, intent: Intent) -> None:
    """Take back whatever part was applied. A path that someone has edited since stays theirs."""
    store = journal.store
    try:
        if intent.edits and os.path.isdir(root):
            with writable(root, _modes_to_restore(root, intent)) as final_modes:
                folders = real_folders(root, (edit.path for edit in intent.edits))
                remove_drafts(root, folders)
                back = _applied_part(store, root, intent, folders)
                through = {path for path in intent.written_through if _is_rewrite(back.get(path))}
                writer = Writer(store, root, [*back.values()], "late", Inodes(through, {}, set()))
                writer.prepare(Originals(store, root, intent.edits).take_back(set(back)))
                writer.write(final_modes, None)
    except OSError as error:
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else CaselError
        raise kind(
            f"changes that were half applied could not be taken back yet: {error}. "
            "The old versions are safe in the journal, and the next command tries again"
        ) from None
    finally:
        git_locks.release(intent.locks, _lock_owner(journal))
    originals.forget(store)


def _modes_to_restore(root: str, intent: Intent) -> dict[str, int]:
    """Of the folders that are read-only, or were. The edits themselves may have made one so."""
    modes = read_only_folders(root, intent.edits)
    for path, old, _ in intent.edits:
        if path in modes and old and old.is_folder:
            modes[path] = stat.S_IMODE(old.mode)
    return modes | {f: mode for f, mode in intent.modes.items() if is_real_folder(root, f)}


def _is_rewrite(edit: Edit | None) -> bool:
    return bool(edit and edit.old and edit.old.is_file)


def _applied_part(store: Store, root: str, intent: Intent, folders: set[str]) -> dict[str, Edit]:
    """The edits that lead back, by path. `folders` are the real ones."""
    back: dict[str, Edit] = {}
    written_through = set(intent.written_through)
    unlisted = unlisted_twins(root, (edit.path for edit in intent.edits))
    folders = folders - unlisted
    for edit in sorted(intent.edits, reverse=True):
        path, old, new = edit
        full = on_disk(root, path)
        now = store.identify(full) if parent_of(path) in folders and path not in unlisted else None
        if same(now, old):
            continue
        if now and now.is_folder:
            ours = any(version and version.is_folder for version in (old, new))
            stays = old and old.is_folder
            if ours and (stays or all(name in back for name in entries(root, path))):
                back[path] = Edit(path, now, old)
        elif (
            not now
            or same(now, new)
            or (path in written_through and open_files.is_half_written(store, full, edit))
        ):
            back[path] = Edit(path, now, old)
    for path in sorted(back):
        above = back.get(folder := parent_of(path))
        if folder not in folders and not (above and above.new and above.new.is_folder):
            del back[path]
    return back


def _set_intent(journal: Journal, root: str, intent: Intent | None) -> None:
    if intent:
        statement = "INSERT OR REPLACE INTO intents VALUES (?, ?)"
        with journal.database.transaction():
            journal.database.change(statement, os.fsencode(root), write_intent(intent))
    else:
        journal.database.change("DELETE FROM intents WHERE root = ?", os.fsencode(root))


def _lock_owner(journal: Journal) -> str:
    return f"held by casel for journal {os.stat(journal.folder).st_ino}"
