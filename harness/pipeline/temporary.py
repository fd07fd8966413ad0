"""What becomes of a trial's changes in the user's temporary folders.

What it deleted or overwrote becomes edits, so that undo brings it back. What it added is only
moved into place, unread, so a test run's leftovers cost one rename and nothing in the journal.
"""

import json
import os
import re
import stat
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from casel.harness.effects import Risk
from casel.harness.journal import collect
from casel.harness.journal.conflicts import is_real_folder
from casel.harness.journal.paths import is_installed, is_temporary, is_tool_cache, parent_of
from casel.harness.journal.store import Edit
from casel.harness.journal.temporary import applicable, made_by_casel, note_made, note_own
from casel.harness.journal.timeline import Journal
from casel.sandboxes.base import Command
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import (
    Stamp,
    is_within,
    look,
    open_elsewhere,
    path_key,
    remove_tree,
    stamp_at,
    walk,
)
from casel.sandboxes.system import system
from casel.sandboxes.views.base import Change, Trial
from casel.sandboxes.views.temporary import named_paths

_MAX_JOURNALED = 1000  # of casel's own scratch files, in one action
_PYTEST_RUN = re.compile(r".*/pytest-of-[^/]+/pytest-\d+")


class Move(NamedTuple):
    """A change that is not journaled."""

    path: str
    source: str | None  # from the folder with the new versions; None for a removal
    stamp: Stamp | None  # of what it replaces


class Temporary(NamedTuple):
    edits: Sequence[Edit] = ()
    moves: Sequence[Move] = ()
    folder: str = ""  # holds the moves' sources
    named: Sequence[str] = ()  # the paths in the command's text
    risks: Sequence[Risk] = ()
    conflicts: Sequence[str] = ()
    notes: tuple[str, ...] = ()
    started: int = 0  # when the trial did, in nanoseconds
    takes_others_files: bool = False  # they may have been moved into the workspace

    @property
    def has_changes(self) -> bool:
        return bool(self.edits or self.moves)


def named_by(command: Command) -> list[str]:
    return sorted(named_paths(command.argv[-1], [mount.target for mount in command.temporary]))


def from_trial(
    journal: Journal, trial: Trial, command: Command, others: Sequence[Edit], started: int
) -> Temporary:
    """`others` are the trial's edits in the workspace."""
    obstacle = trial.temporary.obstacle
    if trial.temporary.changes:
        try:
            return _collect(journal, trial, named_by(command), others, started)
        except (OSError, CaselError) as error:
            obstacle = str(error)
    notes = (f"its changes to temporary files were not applied: {obstacle}",) if obstacle else ()
    return Temporary(notes=notes)


def _collect(
    journal: Journal, trial: Trial, named: list[str], others: Sequence[Edit], started: int
) -> Temporary:
    changes, folder, _ = trial.temporary
    unjournaled = [change for change in changes if not change.old]
    added = [change.new for change in unjournaled if change.new]
    unjournaled += _given_up_by_pytest(changes)
    existing, conflicts = _without_races(change for change in changes if change.old)
    files = [c.path for c in existing if c.stamp and not stat.S_ISDIR(c.stamp[0])]
    own = made_by_casel(journal, files) if files else set()
    notes = []
    # Where the workspace gains as many files, they may have been moved there.
    if len(own) > max(_MAX_JOURNALED, 2 * len(others)):
        journaled = {path for path in files if path not in own or open_elsewhere(path)}
        unjournaled += [change for change in existing if change.path not in journaled]
        existing = [change for change in existing if change.path in journaled]
        notes.append(
            f"undo does not bring back the {len(own):,} temporary files of earlier commands "
            "that it removed or replaced"
        )
    found = collect.from_trial(journal.store, "", existing, None, started)
    conflicts += found.conflicts
    foreign = [edit for edit in found.edits if edit.path not in own]
    risks = _risks(foreign, others, added, named)
    takes = any(old and old.is_file and old.size and not new for _, old, new in foreign)
    moves = [
        Move(path, new and new.removeprefix(folder), stamp)
        for path, _, new, stamp, _ in unjournaled
    ]
    if moves:
        os.rename(folder, folder := journal.store.scratch.new_path())
    notes += _not_applied(conflicts, named)
    return Temporary(
        found.edits, moves, folder, named, risks, conflicts, tuple(notes), started, takes
    )


def _without_races(changes: Iterable[Change]) -> tuple[list[Change], list[str]]:
    """And the paths that someone else changed meanwhile, where their version stays."""
    kept, raced = [], []
    for change in changes:
        now = stamp_at(change.path)
        if now == change.stamp:
            kept.append(change)
        elif not open_elsewhere(change.path, for_writing=True):
            raced.append(change.path)
        elif change.new:
            kept.append(change)  # both may have appended to a log
        else:
            kept.append(change._replace(stamp=now))
    return kept, raced


def _given_up_by_pytest(changes: Sequence[Change]) -> Iterator[Change]:
    """pytest locks an old run's folder, and renames it in order to remove it.

    An overlay refuses that, and pytest goes on in silence. So /tmp would grow with each run.
    """
    runs = [change for change in changes if change.new and _PYTEST_RUN.fullmatch(change.path)]
    with_new_run = {parent_of(run.path) for run in runs if not run.old}
    for path, old, new, _, _ in runs:
        was_locked = old and new and os.path.isdir(new) and not os.listdir(new)
        if was_locked and parent_of(path) in with_new_run and not look(f"{path}/.lock"):
            for inner in (path, *(entry.path for entry in walk(path))):
                yield Change(inner, inner, None, stamp_at(inner))


def _risks(
    foreign: Sequence[Edit], others: Sequence[Edit], added: Sequence[str], named: Sequence[str]
) -> list[Risk]:
    """Files of others that are deleted or emptied, unless they are named or only moved."""
    lost = {
        path: old
        for path, old, new in foreign
        if old and old.is_file and old.size and not (new and new.is_file and new.size)
        if path not in named and not is_tool_cache(path) and not is_installed(path)
    }
    if not lost:
        return []
    digests = {edit.new.digest for edit in (*foreign, *others) if edit.new}
    arrived = (look(path) for top in added for path in (top, *(e.path for e in walk(top))))
    moved = {(found.st_size, found.st_mtime_ns) for found in arrived if found}
    return [
        Risk(path, "deletes a temporary file that casel did not make")
        for path, old in lost.items()
        if old.digest not in digests and (old.size, old.mtime) not in moved
    ]


def _meant(paths: Iterable[str], named: Sequence[str]) -> list[str]:
    """Nobody wants to hear of the files that a tool keeps for itself."""
    return [p for p in paths if any(is_within(p, n) or is_within(n, p) for n in named)]


def _not_applied(paths: Iterable[str], named: Sequence[str]) -> list[str]:
    why = "another program has changed it or is using it"
    return [f"the change to {path} was not applied: {why}" for path in _meant(paths, named)[:3]]


def left_unapplied(temporary: Temporary) -> list[str]:
    """A note for a trial that is dropped, as the next command may look for its log."""
    paths = [edit.path for edit in temporary.edits] + [move.path for move in temporary.moves]
    return [f"its change to {path} was not applied" for path in _meant(paths, temporary.named)[:1]]


def apply(
    journal: Journal,
    edits: Sequence[Edit],
    temporary: Temporary,
    apply_edits: Callable[[Sequence[Edit]], None],
) -> tuple[str, ...]:
    """Under `exclusive`. Only the workspace's edits can make it fail. Returns notes."""
    started, left_out = time.time_ns(), list[str]()
    of_workspace = [edit for edit in edits if not is_temporary(edit.path)]
    if len(of_workspace) == len(edits):
        apply_edits(edits)
    else:
        try:
            apply_edits(applicable(journal.store, edits, left_out, may_delete_open=True))
        except CaselError:
            left_out = [edit.path for edit in edits if is_temporary(edit.path)]
            apply_edits(of_workspace)
    left_out += _make_moves(temporary)
    written = [edit.path for edit in edits if is_temporary(edit.path) and edit.new]
    written = [path for path in written if path not in left_out]
    written += [move.path for move in temporary.moves if move.source and not move.stamp]
    written += {parent_of(move.path) for move in temporary.moves if move.source and move.stamp}
    if written:
        with journal.database.transaction():
            note_made(journal, written, temporary.started or started)
    return tuple(_not_applied(left_out, temporary.named))


def _make_moves(temporary: Temporary) -> list[str]:
    """Returns the paths that stay as they were."""
    failed = []
    is_real = {f: is_real_folder("", f) for f in {parent_of(m.path) for m in temporary.moves}}
    moves = sorted(temporary.moves, key=lambda move: move.path)
    for path, source, stamp in reversed(moves):
        if not stamp or not is_real[parent_of(path)] or stamp_at(path) != stamp:
            continue
        with suppress(OSError):  # as for a folder that has gained a file
            if not stat.S_ISDIR(stamp[0]):
                os.unlink(path)
            elif not (source and _is_folder(temporary.folder + source)):
                os.rmdir(path)
    for path, source, stamp in moves:
        if not source or (stamp and _is_folder(path)):
            continue
        if is_real[parent_of(path)] or is_real_folder("", parent_of(path)):
            failed += _move_in(temporary.folder + source, path)
        else:
            failed.append(path)
    return failed


def _is_folder(path: str) -> bool:
    found = look(path)
    return bool(found and stat.S_ISDIR(found.st_mode))


def _move_in(source: str, target: str) -> list[str]:
    """Nothing is replaced: where both sides have a folder, the two are joined."""
    try:
        if not look(source):
            return []  # it came with its folder
        if _is_folder(source) and _is_folder(target) and os.lstat(target).st_uid == os.geteuid():
            names = os.listdir(source)
            return [
                path for name in names for path in _move_in(f"{source}/{name}", f"{target}/{name}")
            ]
        if look(target):
            return [target]
        try:
            os.rename(source, target)
        except OSError:  # another file system, or a read-only folder
            _copy_in(source, target)
    except (OSError, subprocess.CalledProcessError):
        return [target]
    return []


def _copy_in(source: str, target: str) -> None:
    draft = f"{parent_of(target)}/.casel-{os.urandom(4).hex()}"
    try:
        subprocess.run([*system.COPY_TREE, source, draft], capture_output=True, check=True)
        os.rename(draft, target)
    finally:
        remove_tree(draft)


def hold(journal: Journal, id: str, temporary: Temporary) -> None:
    """Keep the moves until a person decides. The edits are in the journal."""
    if temporary.moves:
        os.makedirs(parent_of(folder := _held_folder(journal, id)), 0o700, exist_ok=True)
        os.rename(temporary.folder, folder)
        rows = [(move.path, move.source, move.stamp) for move in temporary.moves]
        with open(f"{folder}/moves.json", "w") as file:
            json.dump({"moves": rows, "named": temporary.named, "started": temporary.started}, file)


def held(journal: Journal, id: str) -> Temporary:
    folder = _held_folder(journal, id)
    with suppress(FileNotFoundError), open(f"{folder}/moves.json") as file:
        stored = json.load(file)
        moves = [Move(path, new, stamp and tuple(stamp)) for path, new, stamp in stored["moves"]]
        return Temporary(
            moves=moves, folder=folder, named=stored["named"], started=stored["started"]
        )
    return Temporary()


def drop_held(journal: Journal, id: str) -> None:
    remove_tree(_held_folder(journal, id))


def _held_folder(journal: Journal, id: str) -> str:
    return os.path.join(journal.folder, "held-temporary", path_key(id))


def note_in_place(journal: Journal, command: Command, started: int) -> None:
    """Nothing tells its writes from those of others, so all that changed meanwhile is its own."""
    if command.temporary:
        note_made(journal, [mount.target for mount in command.temporary], started)


def note_job_output(journal: Journal, command: Command) -> None:
    """Before it starts: a file that it names and that is not there yet is its log."""
    note_own(journal, [path for path in named_by(command) if not os.path.lexists(path)])
