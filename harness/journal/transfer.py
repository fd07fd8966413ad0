"""Copy one run's part of a journal to another machine."""

import os
from collections.abc import Mapping

from casel.harness.actions import Event
from casel.harness.journal.database import FORMAT
from casel.harness.journal.records import read_request
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import Journal
from casel.sandboxes.errors import UsageError


def export(journal: Journal, run: str, folder: str) -> None:
    """Write a journal of the run alone into `folder`."""
    os.makedirs(folder, exist_ok=True)
    _copy(journal, Journal(folder), run, {})
    Journal(folder).database.row("PRAGMA wal_checkpoint(TRUNCATE)")


def adopt(journal: Journal, folder: str, roots: Mapping[str, str]) -> None:
    """Add an exported run. `roots` maps the folders that it worked in to those here."""
    if not os.path.isfile(os.path.join(folder, "journal.sqlite")):
        raise UsageError(f"this is no exported journal of format {FORMAT}")
    source = Journal(folder)
    for (run,) in list(source.database.rows("SELECT DISTINCT run FROM events")):
        _copy(source, journal, run, roots)


def _copy(source: Journal, target: Journal, run: str, roots: Mapping[str, str]) -> None:
    events = list(source.events(run=run))
    with target.database.transaction():
        known = {_identity(event) for event in target.events(run=run)}
        for event in events:
            if _identity(event) not in known:
                target.log(event)
        for entry in source.entries("run = ?", run):
            for edit in entry.edits:
                _copy_versions(source, target, edit)
            here = target.entry(entry.action.id)
            # What was approved or denied here stays so, whatever an older file says.
            if not here or here.state == "held":
                target.save(entry._replace(root=roots.get(entry.root, entry.root)))
            target.database.change(
                "UPDATE actions SET root = ? WHERE id = ?",
                *(os.fsencode(roots.get(entry.root, entry.root)), entry.action.id),
            )
        ids = {event.id for event in events}
        for (text,) in source.database.rows("SELECT request FROM requests"):
            request = read_request(text)
            if request.id in ids or request.data.get("run") == run:
                target.database.change(
                    "DELETE FROM requests WHERE id = ? AND state = 'waiting'", request.id
                )
                target.ask(request)


def _identity(event: Event) -> tuple[float, str, str]:
    return event.time, event.kind, event.id


def _copy_versions(source: Journal, target: Journal, edit: Edit) -> None:
    for version in filter(None, (edit.old, edit.new)):
        if version.digest and not version.digest.isalnum():
            raise UsageError("the exported journal is damaged")
        # A new version of which the journal has no copy is in the run's checkout.
        if version.digest and source.store.has(version.digest):
            with source.store.scratch.session():
                target.store.keep(version, source.store.path(version.digest))
