"""Journal what a wrapped agent has changed, as one action for each checkpoint."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from casel.agents.wrap.read_only import ReadOnlyPaths, is_among
from casel.harness.actions import Action, Outcome
from casel.harness.effects import Risk
from casel.harness.effects.measure import Effects
from casel.harness.effects.protected import protected_changes
from casel.harness.journal import attribution, new_id, snapshots, space
from casel.harness.journal.apply import exclusive
from casel.harness.journal.changes import file_changes, file_edits
from casel.harness.journal.paths import in_git, looks_built
from casel.harness.journal.store import Edit, same
from casel.harness.journal.timeline import PRECIOUS, Entry, Journal
from casel.harness.pipeline import Attempt, approvals, conclude, judge
from casel.harness.settings import Settings
from casel.harness.text import count
from casel.sandboxes import debug
from casel.sandboxes.base import Result
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import open_elsewhere
from casel.sandboxes.views.base import Change, OpenFiles
from casel.sandboxes.views.in_place import InPlace

SECONDS_BETWEEN = 1.0
_LONGEST_PAUSE = 30.0
_PAUSE_PER_CPU_SECOND = 20  # so that checkpoints of a large project take a twentieth of a core


class Checkpoints:
    def __init__(
        self,
        journal: Journal,
        session: Entry,
        view: InPlace,
        read_only: ReadOnlyPaths,
        settings: Settings,
    ) -> None:
        """`session` is the entry of the agent's command. Each checkpoint is part of its turn."""
        self.applied: list[str] = []  # the ids of the checkpoints
        self.taken_back: list[Outcome] = []
        self.losses: list[Risk] = []
        self.notes: list[str] = []
        self._journal = journal
        self._session = session
        self._root = session.root
        self._view = view
        self._read_only = read_only
        self._settings = settings
        self._last_event = journal.last_number()

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Take one every few seconds, and a last one after the block."""
        is_over = threading.Event()
        thread = threading.Thread(target=self._take_until, args=(is_over,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()
        self.take(self._journal, is_last=True)

    def _take_until(self, is_over: threading.Event) -> None:
        journal, pause = Journal(self._journal.folder), 0.0  # a connection is for one thread
        while not is_over.wait(max(pause, SECONDS_BETWEEN)):
            started = time.thread_time()
            try:
                self.take(journal)
            except (CaselError, OSError) as error:  # as when a file goes while it is read
                debug.log("wrap", "no checkpoint was taken, so the next covers it: %s", error)
            pause = min(_LONGEST_PAUSE, _PAUSE_PER_CPU_SECOND * (time.thread_time() - started))

    def take(self, journal: Journal, *, is_last: bool = False) -> None:
        """The journal comes first: the checkpoint holds the only copy of the old versions."""
        last_event = journal.last_number()
        with space.in_use(journal), self._view.progress(scans=is_last) as (changes, checkpoint):
            # A file that is open after the agent's end is another program's. Until then, it may
            # as well be half written.
            being_written = _being_written(changes)
            waiting = set() if is_last else being_written
            whole = [change for change in changes if change.path not in waiting]
            edits = self._edits(journal, whole, being_written - waiting)
            if not is_last:
                waiting |= _without_edit(whole, edits)
            edits = self._own(journal, edits)
            risks = list(protected_changes(Effects(journal, self._root, edits, True)))
            protected = {edit.path for edit in edits if is_among(edit.path, _paths(risks))}
            entry = self._record(journal, [edit for edit in edits if edit.path not in protected])
            if protected:
                self._take_back(journal, [edit for edit in edits if edit.path in protected], risks)
            if (moved_on := checkpoint(waiting | protected)) and entry:
                _amend(journal, entry, moved_on)
        self._last_event = last_event
        warning = space.keep_under(journal, self._settings.journal.max_megabytes * 10**6)
        if warning and is_last:
            self.notes.append(warning)

    def _edits(self, journal: Journal, changes: Sequence[Change], others: set[str]) -> list[Edit]:
        found = attribution.attribute(journal.store, self._root, changes, OpenFiles(others))
        self.notes += found.notes
        return found.edits

    def _own(self, journal: Journal, edits: Sequence[Edit]) -> list[Edit]:
        """Less the person's edits of what the agent cannot write, and what casel did itself."""
        read_only = self._read_only.at_checkpoint()
        edits = [edit for edit in edits if not is_among(edit.path, read_only)]
        if not edits:
            return []
        with exclusive(journal):  # an undo may be half applied, and not yet recorded
            return attribution.without_other_actions(journal, self._root, edits, self._last_event)

    def _record(self, journal: Journal, edits: Sequence[Edit]) -> Entry | None:
        if not edits:
            return None
        effects = Effects(journal, self._root, edits, True)
        losses = effects.findings.risks
        entry = self._entry(edits)._replace(weight=PRECIOUS if losses else effects.weight)
        conclude.write(journal, entry)
        self.applied.append(entry.action.id)
        self.losses += losses
        return entry

    def _take_back(self, journal: Journal, edits: list[Edit], risks: list[Risk]) -> None:
        entry, effects = self._entry(edits), Effects(journal, self._root, edits, True)
        result = Result(0, "", "", False, entry.outcome.confined)
        attempt = Attempt(result, edits, backend=self._view.name, in_place=True)
        decision = judge.Decision("pending", judge.describe(risks), edits, risks)
        held = approvals.enact_or_hold(journal, entry, attempt, effects, decision, self._settings)
        if held.status == "pending":
            held = approvals.leave_waiting(journal, self._root, held)
        self.taken_back.append(held)

    def _entry(self, edits: Sequence[Edit]) -> Entry:
        of_session, id = self._session.action, new_id()
        action = Action("import", id=id, role=of_session.role, content=_summary(edits))
        action = action._replace(trajectory=of_session.trajectory, turn=of_session.turn)
        outcome = Outcome(id, "direct", "committed", "made by the wrapped agent")
        confined, changes = self._view.runner.confined, file_changes(edits)
        outcome = outcome._replace(confined=confined, backend=self._view.name, changes=changes)
        return Entry(self._root, action, outcome, "applied", edits)


def _paths(risks: Sequence[Risk]) -> Iterator[str]:
    return (risk.path for risk in risks)


def _being_written(changes: Sequence[Change]) -> set[str]:
    """With the other files of a database that is."""
    found = {c.path for c in changes if c.new and open_elsewhere(c.new, for_writing=True)}
    databases = set(map(snapshots.database_of, found))
    return {c.path for c in changes if snapshots.database_of(c.path) in databases}


def _without_edit(changes: Sequence[Change], edits: Sequence[Edit]) -> set[str]:
    """Files that were only touched, or came and went. A write may come just before their copy."""
    edited = {edit.path for edit in edits}
    return {
        path
        for path, old, new, *_ in changes
        if new and path not in edited and not (old and (looks_built(path) or os.path.isdir(old)))
    }


def _amend(journal: Journal, entry: Entry, copies: Mapping[str, str]) -> None:
    """Each checkpoint must end where the next begins, or undo would see another's edit between."""
    edits = []
    for edit in entry.edits:
        if edit.path in copies:
            with suppress(OSError):
                edit = edit._replace(new=journal.store.identify(copies[edit.path], keep=True))
        if not same(edit.old, edit.new):
            edits.append(edit)
    journal.save(entry._replace(edits=edits))


def _summary(edits: Sequence[Edit]) -> str:
    paths = [edit.path for edit in file_edits(edits) or edits]
    names = sorted((path for path in paths if not in_git(path)), key=looks_built)
    shown = names[:3]
    if names[3:]:
        shown.append(count(len(names) - 3, "more file"))
    if any(in_git(edit.path) for edit in edits):
        shown.append("git's state")
    return f"checkpoint: {', '.join(shown)}"
