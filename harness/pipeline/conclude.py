"""Carry out a decision: bring the workspace in line with it, and write it into the journal."""

from collections.abc import Sequence

from casel.harness.actions import Event, Outcome, Request, Status
from casel.harness.effects import authorship
from casel.harness.effects.measure import Effects
from casel.harness.journal import heads, refs
from casel.harness.journal.apply import applying, exclusive, set_times
from casel.harness.journal.changes import file_changes
from casel.harness.journal.conflicts import ConflictError
from casel.harness.journal.paths import in_git, is_tool_cache
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import PRECIOUS, TEMPORARY, Entry, Journal
from casel.harness.pipeline import Attempt, binding, judge, temporary
from casel.harness.pipeline.judge import Decision
from casel.harness.text import cut_middle, first_few
from casel.sandboxes import debug
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import is_within

RACED = "raced"  # the kind of fact: its edits lack the paths that someone changed while it ran


def write(journal: Journal, entry: Entry, request: Request | None = None) -> Outcome:
    """Record an action's outcome, with the request that it now waits on."""
    action, outcome = entry.action, entry.outcome
    applied = entry.state == "applied"
    data = {
        "p": entry.p,
        "c": entry.c,
        "reversibility": entry.reversibility,
        "exit_code": outcome.exit_code,
        "confined": outcome.confined,
        "applied": applied,
        "kind": action.kind,
        "milestone": action.milestone,
        "turn": action.turn,
        "trajectory": action.trajectory,
        "paths": [change.path for change in outcome.changes] if applied else [],
    }
    debug.log(
        "pipeline", "%s has the JSON status %r: %s", action.id, outcome.status, outcome.reason
    )
    summary = cut_middle(action.summary, 4000)
    kind = "job" if entry.state == "job" else "action"
    verdict = (outcome.mode, outcome.status, outcome.reason)
    with journal.database.transaction():
        journal.save(entry)
        if applied:
            refs.remember(journal, entry)
        heads.note(journal, entry.root)
        journal.log(Event(kind, summary, action.id, action.role, *verdict, action.run, data))
        if request:
            journal.ask(request)
    return outcome


def ended(entry: Entry, status: Status, reason: str) -> Entry:
    return entry._replace(outcome=entry.outcome._replace(status=status, reason=reason))


def with_attempt(entry: Entry, attempt: Attempt) -> Entry:
    result = attempt.result
    outcome = entry.outcome._replace(
        exit_code=result.exit_code,
        timed_out=result.timed_out,
        confined=result.confined,
        stdout=result.stdout,
        stderr=result.stderr,
        changes=file_changes(attempt.edits),
        backend=attempt.backend,
        undoable=result.confined and not result.reached_out,
        notes=result.notes,
        hosts=result.hosts,
    )
    return entry._replace(outcome=outcome, edits=attempt.edits, times=attempt.times)


def enact(
    journal: Journal,
    entry: Entry,
    attempt: Attempt,
    effects: Effects,
    decision: Decision,
    request: Request | None = None,
) -> Outcome:
    """`request` is what the action waits on, if the decision is to hold it."""
    outcome = entry.outcome._replace(
        mode="abstain" if decision.status == "refused" else entry.outcome.mode,
        status=decision.status,
        reason=decision.reason or entry.outcome.reason,
        rejected=decision.rejected,
        at_stake=judge.at_stake(decision.risks),
    )
    entry = entry._replace(outcome=outcome, weight=effects.weight)
    if request:
        entry = entry._replace(outcome=outcome._replace(mode="approve"), state="held")
    applies = bool(decision.edits) and not request
    if applies:
        entry = entry._replace(state="applied")
    if attempt.in_place:
        if not applies:
            entry = _with_notes(entry, _on_possible_saves(entry, effects, decision))
            return take_back(journal, entry, request, effects)
        _note_authorship_in_place(effects, attempt)
        return write(journal, entry)
    try:
        if applies or (decision.status == "committed" and attempt.temporary.has_changes):
            entry = _apply(journal, entry, attempt, effects, decision)
        elif request:
            temporary.hold(journal, request.id, attempt.temporary)
            entry = entry._replace(edits=[*entry.edits, *attempt.temporary.edits])
            write(journal, entry, _bound(entry, request))
        else:
            if attempt.conflicts:
                journal.learn(RACED, {(entry.action.id,): ""})
                if decision.status == "committed":
                    entry = _dropped_for_anothers(entry, attempt.conflicts)
            write(journal, entry := _with_notes(entry, temporary.left_unapplied(attempt.temporary)))
    except ConflictError as error:
        lost = judge.conflict(error)
        return write(journal, ended(entry, lost.status, lost.reason)._replace(state="dropped"))
    if decision.status == "committed":
        set_times(journal.store, entry.root, entry.times, "prompt")
    return entry.outcome


def _apply(
    journal: Journal, entry: Entry, attempt: Attempt, effects: Effects, decision: Decision
) -> Entry:
    of_workspace, in_tmp = entry.edits if decision.edits else (), attempt.temporary
    if decision.status != "committed":  # only a failed command's caches are applied
        entry, in_tmp = _with_notes(entry, temporary.left_unapplied(in_tmp)), temporary.Temporary()
    if not of_workspace:
        entry = entry._replace(weight=TEMPORARY)

    def apply_edits(edits: Sequence[Edit]) -> None:
        if not edits:
            write(journal, entry)
            return
        with applying(journal, entry.root, edits, "prompt", attempt.stamps):
            if in_tmp.takes_others_files:
                authorship.note_moved_into_caches(effects)
            elif of_workspace:
                effects.note_authorship()
            write(journal, entry._replace(state="applied", edits=edits))

    edits = [*of_workspace, *in_tmp.edits] if in_tmp.edits else of_workspace
    with exclusive(journal):
        return _with_notes(entry, temporary.apply(journal, edits, in_tmp, apply_edits))


def _dropped_for_anothers(entry: Entry, caches: Sequence[str]) -> Entry:
    """For a command whose edits give way to another program's. Logs and build output are named."""
    named = [path for path in caches if not is_tool_cache(path)]
    notes = [f"nothing was applied, as another program wrote to {p} meanwhile" for p in named[:1]]
    return entry._replace(outcome=entry.outcome._replace(changes=()).with_notes(*notes))


def _with_notes(entry: Entry, notes: Sequence[str]) -> Entry:
    return entry._replace(outcome=entry.outcome.with_notes(*notes))


def _on_possible_saves(entry: Entry, effects: Effects, decision: Decision) -> list[str]:
    """A person whose edit is taken back with the command's must be able to find it."""
    from casel.harness.effects.mentions import unexplained_paths

    action, at_stake = entry.action, {risk.path for risk in decision.risks}
    paths = [
        path
        for path in dict.fromkeys(unexplained_paths(effects, action.command, action.cwd))
        if effects.by_path[path].new and path not in at_stake and not in_git(path)
    ]
    if not paths:
        return []
    return [
        f"{first_few(paths, 3)} also changed while it ran, and that was taken back too; "
        f"if the edit was yours, `casel show {action.id}` has it"
    ]


def _note_authorship_in_place(effects: Effects, attempt: Attempt) -> None:
    """Someone may have saved a file while it ran. That must not pass for casel's own work."""
    if not attempt.result.confined:
        authorship.note_moved_into_caches(effects)
        return
    doubtful = {
        path
        for path, old, new in effects.work
        if old and new and path not in attempt.named
        if authorship.origin(effects, path, old.digest) is None
    }
    if doubtful:
        certain = [edit for edit in effects.edits if edit.path not in doubtful]
        effects = Effects(effects.journal, effects.root, certain, True, effects.command)
    effects.note_authorship()


def _bound(entry: Entry, request: Request | None) -> Request | None:
    """To HEAD as it is without the action's own edits."""
    return request and request._replace(data={**request.data, "bound": binding.head(entry.root)})


def take_back(
    journal: Journal, entry: Entry, request: Request | None, effects: Effects | None = None
) -> Outcome:
    """Reverse what a command did in the workspace itself."""
    from casel.harness.journal.net import possible

    if not entry.edits:
        return write(journal, entry, _bound(entry, request))
    as_it_ran = entry
    if not request:
        # Nothing tells the command's edits from those that a person made at the same time.
        note = f"its changes were taken back; `casel redo {entry.action.id}` returns them"
        entry = _with_notes(entry, [note])._replace(state="reversed", weight=PRECIOUS)
    try:
        with exclusive(journal):
            back = possible(journal.store, entry.root, [e.reversed() for e in entry.edits], [])
            with applying(journal, entry.root, back, "late"):
                return write(journal, entry, _bound(entry, request))
    except ConflictError as error:
        if effects and (rest := _without_live_files(as_it_ran, error.paths, effects)):
            return take_back(journal, rest, request, effects)
        reason = f"its changes could not be taken back, as {error}"
    except CaselError as error:  # as when it has filled the disk
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        again = f"`casel undo {entry.action.id}` tries again"
        reason = f"its changes could not be taken back ({cause}); {again}"
    return write(journal, ended(as_it_ran, "conflict", reason)._replace(state="applied"))


def _without_live_files(entry: Entry, paths: Sequence[str], effects: Effects) -> Entry | None:
    """A file that another process goes on writing must not keep lost work from coming back."""
    files = {path for path, _, new in entry.edits if new and new.is_file and not in_git(path)}
    at_stake = [risk.path for risk in effects.risks if risk.path]
    if any(p not in files or any(is_within(p, top) for top in at_stake) for p in paths):
        return None
    edits = [edit for edit in entry.edits if edit.path not in paths]
    note = f"another process is writing {paths[0]}, so that was not put back"
    entry = entry._replace(edits=edits, outcome=entry.outcome._replace(changes=file_changes(edits)))
    return _with_notes(entry, [note])
