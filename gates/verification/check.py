"""Verify the latest edit: run the tests that the ledger's edits can affect, and word the result."""

from casel.gates.affected import costs
from casel.gates.checks.runner import SETUP
from casel.gates.checks.shell import OutOfTimeError
from casel.gates.verdicts.plain_text import listing
from casel.gates.verification import ledger
from casel.gates.verification.blame import Search
from casel.gates.verification.breaks import has_failure, shows_nothing
from casel.gates.verification.routing import can_affect
from casel.harness.actions import Event, Outcome
from casel.harness.journal import space
from casel.harness.journal.timeline import Entry
from casel.harness.text import cut_middle
from casel.harness.workspace import Workspace


def verify(ws: Workspace, outcome: Outcome, seconds: float) -> Outcome:
    edits = ledger.read(ws.journal, ws.root).edits
    with space.in_use(ws.journal):
        search = Search(
            ws, ws.settings, _checks_for(ws, [p for e in edits for p in e.paths]), seconds
        )
        if not edits or search.tree_before(0).tree == search.now.tree:  # git ignores the files
            ledger.settle(ws.journal, ws.root, [edit.id for edit in edits], {})
            return outcome
        try:
            if any(result.name == SETUP for result in search.results):
                ledger.give_up(ws.journal, ws.root)
                return _noted(outcome, "not verified: `setup` failed; `casel gate` shows how")
            culprits = search.settle()
        except OutOfTimeError:
            ledger.give_up(ws.journal, ws.root)
            return _noted(outcome, f"not verified: its tests took more than {seconds:g} s")
    notes = [culprit.line + culprit.message for culprit in culprits if culprit.id != outcome.id]
    if own := next((culprit for culprit in culprits if culprit.id == outcome.id), None):
        notes.append(f"this edit is kept, but it {own.what}{own.message}")
        outcome = outcome._replace(broke=tuple(own.tests))
    elif others := search.unexplained(culprits):
        notes.append(f"these passed at the last check, and fail now: {listing(others)}")
    elif not search.is_complete:
        notes.append("tests fail, and there was no time to find the edit: `casel gate --when turn`")
    elif not culprits and shows_nothing(search.results):
        notes.append("not verified: a check failed before it too, with no test seen to pass")
    elif entry := ws.journal.entry(outcome.id):
        _log_as_sound(ws, entry)
        if not culprits:
            but = ", though the checks do not pass" if has_failure(search.results) else ""
            notes.append(f"verified: it broke no test{but}")
    if outcome.mode in ("direct", "sandbox"):
        outcome = outcome._replace(mode="verify")
    outcome = _noted(outcome, *notes)
    ws.journal.amend(outcome)
    return outcome


def _checks_for(ws: Workspace, paths: list[str]) -> list[str]:
    """Up to the last one that is affected, since checks build on each other."""
    checks = ws.settings.turn_checks
    affected = [can_affect(check, costs.read(ws.state, check), paths) for check in checks]
    return [
        check.name
        for number, check in enumerate(checks)
        if affected[number] or (any(affected[number:]) and not check.paths)
    ]


def _log_as_sound(ws: Workspace, entry: Entry) -> None:
    action = entry.action
    event = Event("verify", cut_middle(action.summary, 4000), action.id, action.role)
    ws.journal.log(event._replace(status="pass", run=action.run, data={"turn": action.turn}))


def _noted(outcome: Outcome, *notes: str) -> Outcome:
    return outcome._replace(notes=(*outcome.notes, *notes))
