"""Route an applied edit: find its p and the time of its tests, and enter it in the ledger.

Every edit comes by here, so nothing that runs tests is imported.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from casel.gates.affected import costs
from casel.gates.verification import ledger
from casel.gates.verification.ledger import RoutedEdit, Unverified
from casel.harness.journal.changes import file_edits
from casel.harness.journal.paths import is_installed, is_prose, is_tool_cache, looks_built
from casel.harness.router import calibration_file, edit_features
from casel.harness.router.edit_features import Before, FileEdit
from casel.harness.router.edits import Cost, route_edit

if TYPE_CHECKING:
    from casel.harness.actions import Mode
    from casel.harness.journal.store import Edit, Version
    from casel.harness.journal.timeline import Entry
    from casel.harness.settings.gate import Check
    from casel.harness.workspace import Workspace

RUNS = 4  # that must fit the time: tests that fail run again, and then on earlier trees


def enter_in_ledger(
    ws: Workspace, id: str, check_follows: bool = False, seconds: float = math.inf
) -> Mode | None:
    """Route the action's edit. None if it can affect no check, or has been routed before."""
    journal, settings = ws.journal, ws.settings.router
    checks = ws.settings.turn_checks
    if not checks or ledger.routed_edit(journal, id) or not (entry := journal.entry(id)):
        return None
    before = ledger.read(journal, ws.root)
    if entry.root != ws.root or entry.state != "applied":
        return None
    if any(edit.path.endswith(".git/HEAD") for edit in entry.edits):  # another branch is no edit
        ledger.settle(journal, ws.root, [edit.id for edit in before.edits], {})
        return None
    tables = [costs.read(ws.state, check) for check in checks]
    edits = _of_the_tree(entry, tables)
    paths = [edit.path for edit in edits]
    if not any(
        can_affect(check, table, paths) for check, table in zip(checks, tables, strict=True)
    ):
        return None
    files = list(_read_some(ws, edits[:100]))
    names = edit_features.features(files, Before(before.last_paths, before.broke))
    model = calibration_file.load(ws.state, calibration_file.OF_EDITS)
    p = model.calibrated(model.score(names))
    edit = Unverified(id, p, paths, all(map(edit_features.is_within_functions, files)))
    cost = _cost(checks, tables, [*before.edits, edit])
    settings = settings._replace(verify_seconds=min(settings.verify_seconds, seconds / RUNS))
    route = route_edit(p, cost, before.spent, settings)
    mode, reason = route.mode, route.reason
    if check_follows and settings.verify == "auto":
        mode, reason = "direct", "the turn's checks follow at once"
    elif before.gave_up and settings.verify == "auto":
        mode, reason = "direct", "the last attempt ran out of time, so it waits for the gate"
    costs_by_mode = {str(name): value for name, value in route.costs.items()}
    routed = RoutedEdit(
        mode, reason, p, names, before.spent, cost or (), costs_by_mode, entry.action.trajectory
    )
    ledger.add(journal, ws.root, edit, routed)
    return mode


def can_affect(check: Check, table: costs.Costs | None, paths: Sequence[str]) -> bool:
    if check.paths:
        from casel.gates.contents import matcher

        return any(map(matcher(check.paths), paths))
    if any(os.path.basename(path) in check.run for path in paths if is_prose(path)):
        return True
    return table.of(paths) is not None if table else bool(paths)


def _of_the_tree(entry: Entry, tables: Sequence[costs.Costs | None]) -> list[Edit]:
    """Less caches and build output, going by their names, unless a test is known to need them."""
    return [
        edit
        for edit in file_edits(entry.edits)
        if not (is_tool_cache(edit.path) or is_installed(edit.path))
        if not looks_built(edit.path)
        or edit.path.startswith("bin/")
        or any(table and edit.path in table.of_file for table in tables)
    ]


def _read_some(ws: Workspace, edits: Sequence[Edit]) -> Iterator[FileEdit]:
    """Scoring takes time in step with the text, and the action's answer waits for it."""
    room = edit_features.MAX_BYTES
    for number, edit in enumerate(edits):
        sides = [side for side in (edit.old, edit.new) if side]
        size = max(side.size for side in sides)
        fits = number < edit_features.MOST_FILES and size <= room
        if is_wanted := fits and all(side.is_file for side in sides):
            room -= size
        yield _read(ws, edit, is_wanted)


def _read(ws: Workspace, edit: Edit, is_wanted: bool) -> FileEdit:
    def text(version: Version | None) -> str | None:
        if not version or not is_wanted:
            return "" if version else None
        if version is edit.old:
            data = ws.journal.store.read(version.digest)
        else:
            with open(os.path.join(ws.root, edit.path), "rb") as file:
                data = file.read(edit_features.MAX_BYTES)
        return data.decode("utf-8", "replace").removeprefix("\ufeff").replace("\r\n", "\n")

    return FileEdit(edit.path, text(edit.old), text(edit.new))


def _cost(
    checks: Sequence[Check], tables: Sequence[costs.Costs | None], edits: Sequence[Unverified]
) -> Cost | None:
    paths = {path for edit in edits for path in edit.paths}
    inner = paths - {path for edit in edits if not edit.within_functions for path in edit.paths}
    seconds = of_all = 0.0
    for check, table in zip(checks, tables, strict=True):
        is_affected = can_affect(check, table, list(paths))
        if not table and is_affected:
            return None
        of_all += table.total if table else 0.0
        if table and is_affected:
            seconds += table.of(paths, inner) or table.total
    return Cost(round(seconds, 3), round(of_all, 3))
