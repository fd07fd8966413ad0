"""Records come back as they were written, also from a journal that version 0.1.0 made."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from casel.harness.actions import Action, Event, FileChange, Outcome, Request
from casel.harness.home import state_folder
from casel.harness.journal import records
from casel.harness.journal.store import Edit, Version
from casel.harness.workspace import Workspace
from casel.sandboxes.hosts import Hosts
from support import sh

RELEASED = Path(__file__).with_name("released")
NESTED = {
    "paths": ("a", "b"),
    "changes": (FileChange("a", "created"),),
    "notes": ("note",),
    "broke": ("test",),
    "rules": ("rule",),
    "at_stake": ("line",),
    "hosts": Hosts(("reached",), ("blocked",)),
    "data": {"key": 1},
    "number": 7,
}


@pytest.mark.parametrize(
    "kind, write, read",
    [
        (Action, records.write_action, records.read_action),
        (Outcome, records.write_outcome, records.read_outcome),
        (Request, records.write_request, records.read_request),
        (Event, records.write_event, lambda text: records.read_event(text, 7)),
        (records.Routing, records.write_routing, records.read_routing),
    ],
)
def test_every_field_is_stored(kind, write, read):
    """A field that is added to a type must be added to its reader and writer."""
    record = kind(**{name: NESTED.get(name, f"some {name}") for name in kind._fields})
    assert read(write(record)) == record


def test_edits_and_intents_are_stored_whole():
    version = Version(**{name: f"some {name}" for name in Version._fields})
    edits = [Edit(f"caf\udce9 {n}", Version(1), version if n % 2 else None) for n in range(2500)]
    intent = records.Intent(edits, ["index.lock"], {"fixed": 0o555}, ["log"])
    assert records.read_intent(records.write_intent(intent)) == intent
    assert records.read_edits(records.write_edits_compactly(edits)) == edits
    assert records.read_intent(records.write_edits(edits)) == records.Intent(edits)


def test_the_released_journal_is_read_approved_and_undone(tmp_path):
    (root := tmp_path / "project").mkdir()
    sh(root, "git init -q -b main; printf 'first line\nsecond\n' > notes.txt; mkdir made")
    sh(root, "ln -s ../notes.txt made/link; echo 'the only copy' > own.txt")
    shutil.copytree(RELEASED / "versions", (state := Path(state_folder(str(root)))) / "versions")
    with closing(sqlite3.connect(state / "journal.sqlite")) as database:
        database.executescript((RELEASED / "journal.sql").read_text())
    workspace = Workspace.open(root)
    workspace.journal.move("/project", workspace.root)

    edit, failure, held = (workspace.outcome(event.id) for event in workspace.journal.events())
    assert (edit.stdout, edit.changes[1]) == ("said\n", ("notes.txt", "modified"))
    assert (failure.exit_code, held.status) == (3, "pending")
    assert "+second" in workspace.diff(edit.id)
    assert workspace.approve(held.id).status == "committed" and not (root / "own.txt").exists()
    workspace.undo(), workspace.undo()
    assert sh(root, "ls; cat *.txt") == "notes.txt\nown.txt\nfirst line\nthe only copy\n"
