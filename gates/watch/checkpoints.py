"""Journal what others change in a checkout, one settled change at a time."""

from typing import NamedTuple

from casel.gates import trees
from casel.gates.verdicts.plain_text import listing
from casel.gates.watch.scan import Scan
from casel.harness.actions import Action
from casel.harness.journal import history, space
from casel.harness.pipeline.external_edits import token
from casel.harness.workspace import Workspace


class Checkpoint(NamedTuple):
    paths: frozenset[str]
    actions: tuple[str, ...]  # undoing these, last first, takes it back
    reason_to_keep: str  # why it must not be rolled back
    by_git: bool


class Checkpoints:
    def __init__(self, ws: Workspace, first: Scan) -> None:
        self.ws, self.scan = ws, first
        self._seen = ws.journal.last_number()
        self._recorded = ""  # its own latest action
        self._versions = ws.capture(first.files)

    def take(self, now: Scan, last_tree: str) -> Checkpoint:
        before = self.scan
        touched = [
            path
            for path in sorted({*before.files, *now.files})
            if before.files.get(path) != now.files.get(path)
        ]
        # Capturing lets go of the old versions, so no sweep may run until they are recorded.
        with space.in_use(self.ws.journal):
            present = self.ws.capture(touched)
            # A file that has only stopped being ignored is not new, and undo must not delete it.
            known = [path for path in touched if path in before.files or not before.hid(path)]
            old = {p: self._versions.get(p) if p in before.files else None for p in known}
            paths = frozenset(path for path in known if old[path] != present[path])
            actions, reason_to_keep = self._follow_journal(old)
            if now.head != before.head:
                old = self._uncommitted(old, before.head, last_tree)
            if unrecorded := {path: old[path] for path in old if old[path] != present[path]}:
                action = Action("import", content=f"edit {listing(list(unrecorded), 3)}")
                if outcome := self.ws.record(action, unrecorded):
                    actions.append(outcome.id)
                    self._recorded = outcome.id
        self._versions.update(present)
        self.scan = now
        if by_git := (now.head, now.git) != (before.head, before.git) or now.busy:
            reason_to_keep = "git changed the branch, the index or the stash"
        return Checkpoint(paths, tuple(actions), reason_to_keep, by_git)

    def _follow_journal(self, old: dict[str, str | None]) -> tuple[list[str], str]:
        """Advance `old` past what casel itself did, which is in the journal already."""
        actions, reason_to_keep = [], ""
        for event in list(self.ws.journal.events(after=self._seen)):
            self._seen = event.number
            if not event.data.get("paths") or (event.kind, event.id) == ("action", self._recorded):
                continue
            made = history.edits_in(self.ws.journal, self.ws.root, event)
            if not (edits := [edit for edit in made if edit.path in old]):
                continue
            if event.kind != "action" or event.run:
                reason_to_keep = f"it came from `casel {'run' if event.run else event.kind}`"
            actions.append(event.id)
            for edit in edits:
                if old[edit.path] != token(edit.old):
                    reason_to_keep = "it is mixed with another change of the same file"
                old[edit.path] = token(edit.new)
        return actions, reason_to_keep

    def _uncommitted(
        self, old: dict[str, str | None], head: str, tree: str
    ) -> dict[str, str | None]:
        """A switch or a pull is git's to undo. Only work that it overwrote needs the journal."""
        dirty = trees.changed_paths(self.ws.root, head, tree)
        return {path: version for path, version in old.items() if path in dirty}
