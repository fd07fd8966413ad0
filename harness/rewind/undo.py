"""Take actions back, and bring them back again."""

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

from casel.harness.actions import Event
from casel.harness.journal import history, open_files, records, refs
from casel.harness.journal.apply import applying, exclusive, set_times
from casel.harness.journal.changes import file_changes
from casel.harness.journal.conflicts import ConflictError, InUseError, check
from casel.harness.journal.history import WHOLE, Move
from casel.harness.journal.paths import in_git, is_git_index
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import Entry, Journal, State
from casel.harness.journal.writer import missing
from casel.harness.rewind import Reversal, Selection, by_path, selection
from casel.harness.rewind.plan import MergeConflictError, Plan, plan
from casel.harness.rewind.selection import Chosen
from casel.harness.text import count, one_line
from casel.sandboxes.errors import FailedError
from casel.sandboxes.git.refs import head

# The kind of fact that names the event of an undo from which the actions' states do not lead back.
_TO_REDO = "to-redo"
_MOST_NOTED = 10


class _Task(NamedTuple):
    verb: Literal["undo", "redo"]
    chosen: Chosen
    instead: Sequence[Edit] = ()  # see `history.replaced`
    returns_from: int = 0  # the event of the undo


def undo(
    journal: Journal, root: str, wanted: Selection, *, merge: bool = False, dry_run: bool = False
) -> Reversal:
    with exclusive(journal):
        chosen = selection.choose(journal, root, wanted, "undone")
        if unknown := by_path.unmatched(chosen.moves, wanted):
            raise FailedError(f"that has no change of {', '.join(unknown)} to undo")
        chosen = chosen.with_moves(by_path.narrowed(chosen.moves, wanted))
        others = [entry for entry in chosen.others if entry.reversibility != "read-only"]
        notes = _outside_effects([*(move.entry for move in chosen.moves), *others])
        if not chosen.moves:
            return Reversal("nothing", (), tuple(notes), ())
        _require_same_branch(journal, chosen.moves)
        done = _carry_out(journal, _Task("undo", chosen), merge, dry_run)
        return done._replace(notes=(*notes, *done.notes))


def redo(
    journal: Journal, root: str, id: str, *, merge: bool = False, dry_run: bool = False
) -> Reversal:
    with exclusive(journal):
        task = _named(journal, root, id) if id else _latest(journal, root)
        return _carry_out(journal, task, merge, dry_run)


def _outside_effects(entries: Sequence[Entry]) -> list[str]:
    notes = [
        f"what `{one_line(entry.action.summary, 60)}` did outside the workspace stays"
        for entry in entries
        if not entry.outcome.undoable
    ]
    if more := notes[_MOST_NOTED:]:
        return [*notes[:_MOST_NOTED], f"and so does that of {count(len(more), 'more action')}"]
    return notes


def _require_same_branch(journal: Journal, moves: Sequence[Move]) -> None:
    """After a switch, taking a branch back would strand its commit, or leave HEAD on nothing."""
    entries = [part.entry for part in history.parts_of(moves)]
    names = {f.name for entry in entries for edit in entry.edits if (f := in_git(edit.path))}
    if not names or "HEAD" in names:
        return
    now, branches = ascii(head(entries[0].root)), set(map(ascii, names))
    for entry in entries:
        then = journal.fact("head", entry.action.id)
        if then not in (None, now) and not {then, now}.isdisjoint(branches):
            raise FailedError(
                f"cannot undo {one_line(entry.action.summary)}: HEAD was {then} then, "
                "so switch back first; nothing was touched"
            )


def _latest(journal: Journal, root: str) -> _Task:
    undone = "state = 'undone' AND root = ?1"
    query = f"SELECT max(undone) FROM actions WHERE {undone}"
    number = journal.database.row(query, os.fsencode(root))[0] or 0
    for noted in _noted_undos(journal, root):
        if noted >= number and (task := _way_back(journal, noted)):
            return task
    entries = list(journal.entries(f"{undone} AND undone = ?2", os.fsencode(root), number))
    if not entries:
        raise FailedError("there is nothing to redo")
    return _whole(journal, entries)


def _named(journal: Journal, root: str, id: str) -> _Task:
    entry = journal.entry(id)
    if entry and entry.state == "expired":
        raise FailedError(f"{id} cannot be redone: {selection.CLEARED}")
    entries = [entry] if entry else selection.group(journal, root, id) or []
    extents = history.extents(journal, entries)
    states = ("undone", "reversed") if entry else ("undone",)
    entries = [e for e in entries if e.state in states or extents[e.action.id] not in (None, WHOLE)]
    if not entries:
        raise FailedError(f"{id} is not undone")
    whole = _whole(journal, entries)
    for noted in _noted_undos(journal, entries[0].root):
        task = _way_back(journal, noted, expired_ok=True)
        if task and task.chosen.moves == whole.chosen.moves:
            return task._replace(instead=[edit for edit in task.instead if edit.old or edit.new])
    return whole


def _whole(journal: Journal, entries: Sequence[Entry]) -> _Task:
    extents = history.extents(journal, entries)
    moves = [Move(e, extents[e.action.id], WHOLE) for e in selection.in_order(journal, entries)]
    return _Task("redo", Chosen(moves))


def _noted_undos(journal: Journal, root: str) -> list[int]:
    return sorted((int(key[1]) for key in journal.facts(_TO_REDO, root)), reverse=True)


def _way_back(journal: Journal, number: int, *, expired_ok: bool = False) -> _Task | None:
    """From the undo with this event, for those of its actions that are as it left them."""
    event = next(journal.events(after=number - 1))
    made = history.moves_in(journal, event)
    if not expired_ok and any(move.entry.state == "expired" for move in made):
        raise FailedError(f"cannot redo {event.summary}: {selection.CLEARED}")
    now = history.extents(journal, (move.entry for move in made))
    moves = [move.reversed() for move in made if now[move.entry.action.id] == move.after]
    if len(moves) < len(made):
        return _Task("redo", Chosen(moves, is_period=True), (), number) if moves else None
    instead = [edit.reversed() for edit in history.made_instead(event)]
    return _Task("redo", Chosen(moves, (), event.summary, is_period=True), instead, number)


def _carry_out(journal: Journal, task: _Task, merge: bool, dry_run: bool) -> Reversal:
    moves = task.chosen.moves
    root, first = moves[0].entry.root, moves[0].entry.action
    summary = one_line(first.summary) if len(moves) == 1 else count(len(moves), "action")
    summary = task.chosen.title or summary
    ids = tuple(move.entry.action.id for move in moves)
    try:
        planned = plan(
            journal, moves, task.instead, merges=merge, spares_output=task.chosen.is_period
        )
        done = Reversal(summary, file_changes(planned.edits), tuple(planned.notes), ids)
        if dry_run:
            require_applicable(journal, root, planned.edits)
            return done
        with applying(journal, root, planned.edits, "late", may_delete_open=False):
            refs.keep_objects(journal, ids, root, planned.edits)
            _record(journal, task, planned, done)
    except ConflictError as conflict:
        raise failure(conflict, task.verb, summary, merge) from None
    return done


def require_applicable(journal: Journal, root: str, edits: Sequence[Edit]) -> None:
    """Raise what applying the edits would."""
    store = journal.store
    check(store, root, edits, {})
    files = [edit for edit in edits if not (edit.new and edit.new.is_snapshot)]
    open_files.plan(root, files, may_delete_open=False)
    in_workspace = {edit.old.digest for edit in edits if edit.old}
    for path, _, new in edits:
        if new and new.digest and new.digest not in in_workspace and not store.can_read(new.digest):
            raise missing(path)


def failure(conflict: ConflictError, verb: str, summary: str, was_merging: bool) -> FailedError:
    advice = _advice(conflict, verb, was_merging)
    return FailedError(f"cannot {verb} {summary}: {conflict}; nothing was touched{advice}")


def _advice(conflict: ConflictError, verb: str, was_merging: bool) -> str:
    if isinstance(conflict, InUseError):
        return ""
    if isinstance(conflict, MergeConflictError):
        return ". Add `-- ':!PATH'` to leave a file as it is" if verb == "undo" else ""
    if any(map(_is_ref, conflict.paths)):
        return ". Add `-- .` to take back only the files" if verb == "undo" else ""
    return "" if was_merging else ". Add `--merge` to keep the other edits too"


def _is_ref(path: str) -> bool:
    """Or another of git's files that cannot be merged."""
    is_of_git = path == "HEAD" or path.startswith("refs/") or bool(in_git(path))
    return is_of_git and not is_git_index(path)


def _record(journal: Journal, task: _Task, planned: Plan, done: Reversal) -> None:
    """In the transaction that ends the edits."""
    verb, moves, store = task.verb, task.chosen.moves, journal.store
    root, last = moves[0].entry.root, done.ids[-1]
    forth = (part.entry for part in history.parts_of(moves) if not part.backwards)
    paths = {edit.path for edit in planned.edits}
    whole = {move.entry.action.id for move in moves if (move.before, move.after) == (None, WHOLE)}
    times = [t for e in forth for t in e.times if t.path in paths or e.action.id in whole]
    set_times(store, root, times, "late")

    # What the person had taken back already is not for a bare redo to bring back.
    untouched = [Edit(path, None, None) for path in planned.done if verb == "undo"]
    data = history.event_data(verb, moves, [*planned.instead, *untouched])
    is_plain = len(data) == 1 and not task.chosen.is_period
    data["paths"] = [change.path for change in done.changes]
    journal.log(Event(verb, done.summary, last, run=moves[0].entry.action.run, data=data))
    number = journal.last_number()
    # `undone` orders what a bare redo brings back. What a redo undoes takes its old place there.
    journal.database.change_each(
        "UPDATE actions SET state = ?, regretted = ?, undone = coalesce(?, undone) WHERE id = ?",
        [
            (
                _state_after(move),
                move.after != WHOLE,
                number if verb == "undo" and move.after is None else None,
                move.entry.action.id,
            )
            for move in moves
        ],
    )
    for entry, _, after in moves:
        if after:
            journal.learn(history.UNDONE_PATHS, {(entry.action.id,): records.write_paths(after)})
        else:
            journal.forget(history.UNDONE_PATHS, entry.action.id)
    for version in (version for edit in planned.instead for version in edit[1:] if version):
        if store.scratch.holds(source := store.scratch.source(version.digest)):
            store.keep(version, source)
        journal.learn("kept", {("merged", last, version.digest): version.digest})
    journal.forget(_TO_REDO, root, str(task.returns_from))
    if verb == "undo" and not is_plain:
        journal.learn(_TO_REDO, {(root, str(number)): ""})


def _state_after(move: Move) -> State:
    if move.after is None:
        return "undone"
    return "job" if move.entry.state == "job" else "applied"  # a job may destroy more
