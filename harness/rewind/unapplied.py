"""Apply a trial that was not applied at the time, as when its command failed.

Nothing has judged its edits yet, so they pass what those of a command that succeeds do.
"""

from collections.abc import Sequence

from casel.harness import home
from casel.harness.actions import Request
from casel.harness.effects import Risk
from casel.harness.effects.measure import Effects
from casel.harness.journal import refs
from casel.harness.journal.apply import applying, exclusive, set_times
from casel.harness.journal.changes import file_changes
from casel.harness.journal.conflicts import ConflictError
from casel.harness.journal.history import WHOLE, Move
from casel.harness.journal.paths import on_disk
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.messages import messages_for
from casel.harness.pipeline import approvals, binding, judge
from casel.harness.pipeline.conclude import RACED, ended, write
from casel.harness.rewind import Reversal, selection
from casel.harness.rewind.plan import plan
from casel.harness.rewind.undo import failure, require_applicable
from casel.harness.settings import Settings
from casel.harness.text import one_line
from casel.sandboxes.errors import WAITING, CaselError, FailedError, RefusedError


class HeldError(CaselError):
    """It waits for a person."""

    status = WAITING


def is_unjudged(entry: Entry) -> bool:
    """Otherwise, what was taken out of the workspace was turned down by a person or a check."""
    was_only_dropped = entry.outcome.status == "discarded" and not entry.outcome.rejected
    return entry.state in ("dropped", "held") or (entry.state == "reversed" and was_only_dropped)


def apply(journal: Journal, id: str, settings: Settings, *, merge: bool, dry_run: bool) -> Reversal:
    with exclusive(journal):
        entry = journal.entry(id)
        assert entry
        _require_allowed(journal, entry)
        summary = one_line(entry.action.summary)
        try:
            edits, _, notes, _ = plan(journal, [Move(entry, None, WHOLE)], merges=merge)
            require_applicable(journal, entry.root, edits)
            effects = _effects(journal, entry, edits)
            if effects.risks:
                raise _held(journal, entry, effects, settings, dry_run)
            if edits and not dry_run:
                _apply(journal, entry, effects)
        except ConflictError as conflict:
            raise failure(conflict, "redo", summary, merge) from None
    return Reversal(summary, file_changes(edits), tuple(notes), (id,))


def _require_allowed(journal: Journal, entry: Entry) -> None:
    action, outcome, id = entry.action, entry.outcome, entry.action.id
    if entry.state == "held":
        raise FailedError(f"{id} waits for a person: casel approve|deny|show {id}")
    if not is_unjudged(entry) or not (entry.edits or outcome.changes):
        raise FailedError(f"{id} has no changes that are not applied")
    needs_approval = outcome.mode == "approve" or journal.request(id)
    if outcome.status != "discarded" or outcome.rejected or needs_approval:
        raise FailedError(f"{id} cannot be applied: {outcome.reason}")
    if journal.fact(RACED, id):
        raise FailedError(f"{id} cannot be applied: someone changed its files while it ran")
    arriving = {new.digest for _, _, new in entry.edits if new and new.digest}
    if not entry.edits or (entry.state == "dropped" and not all(map(journal.store.has, arriving))):
        raise FailedError(f"{id} cannot be applied: the journal does not have its files")
    if action.run:
        raise FailedError(f"{id} cannot be applied: only its run knows what its role may change")
    if action.role or entry.state == "reversed":
        home.require_person("bringing back what was not accepted")


def _effects(journal: Journal, entry: Entry, edits: Sequence[Edit]) -> Effects:
    for path, old, _ in edits:
        if old and old.is_file:
            journal.store.scratch.borrowed.setdefault(old.digest, on_disk(entry.root, path))
    return Effects(journal, entry.root, edits, command=entry.action.command)


def _with_edits(entry: Entry, effects: Effects) -> Entry:
    outcome = entry.outcome._replace(changes=file_changes(effects.edits))
    return entry._replace(outcome=outcome, edits=effects.edits, weight=effects.weight)


def _held(
    journal: Journal, entry: Entry, effects: Effects, settings: Settings, dry_run: bool
) -> CaselError:
    risks: Sequence[Risk] = effects.risks
    id, reason = entry.action.id, judge.describe(risks)
    if not settings.router.approvals:
        return RefusedError(f"refused: {reason}, and approvals are off")
    if dry_run:
        return HeldError(f"it would wait for a person: {reason}")
    held = ended(_with_edits(entry, effects), "pending", reason)
    outcome = held.outcome._replace(mode="approve", at_stake=judge.at_stake(risks))
    data = {"risks": [risk[:2] for risk in risks], "bound": binding.head(entry.root)}
    request = Request(id, "action", entry.action.summary, reason, data)
    write(journal, held._replace(outcome=outcome, state="held"), request)
    outcome = approvals.leave_waiting(journal, entry.root, outcome._replace(notes=()))
    return HeldError("; ".join(messages_for(outcome)))


def _apply(journal: Journal, entry: Entry, effects: Effects) -> None:
    root, id = entry.root, entry.action.id
    done = ended(_with_edits(entry, effects), "committed", f"redone ({entry.outcome.reason})")
    with applying(journal, root, effects.edits, "late", may_delete_open=False):
        refs.keep_objects(journal, [id], root, effects.edits)
        set_times(journal.store, root, entry.times, "late")
        if entry.state == "dropped":  # what was made in place may be partly a person's
            effects.note_authorship()
        write(journal, done._replace(state="applied"))
        journal.learn(selection.LATE_TRIAL, {(root,): id})
