"""Find the edits that broke tests, by bisecting those that the ledger holds.

The tree before an edit is today's with that edit and the later ones taken back. So what others
changed in other files is on both sides, and nobody is blamed for it.
"""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from casel.gates import trees
from casel.gates.checks.attempts import with_report
from casel.gates.checks.invoked import Invoked
from casel.gates.checks.runner import CheckRunner
from casel.gates.checks.shell import OutOfTimeError
from casel.gates.contents import Contents
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.results import CheckResult
from casel.gates.verdicts.verdict import Verdict
from casel.gates.verification import ledger
from casel.gates.verification.breaks import broken, has_failure, shows_nothing
from casel.harness.actions import Event
from casel.harness.journal import space
from casel.harness.journal.changes import file_edits
from casel.harness.journal.store import Edit, File, Version
from casel.harness.settings import Settings
from casel.harness.text import count, cut_middle, one_line
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import CaselError

_SECONDS = 120  # for the search after a gate
_MESSAGE = 600


class Culprit(NamedTuple):
    id: str
    summary: str
    tests: dict[str, str]  # each with its message
    was_edited_since: bool

    @property
    def undo(self) -> str:
        return f"casel undo {'--merge ' * self.was_edited_since}{self.id}"

    @property
    def what(self) -> str:
        return f"broke what passed before: {listing(list(self.tests))}"

    @property
    def blame(self) -> str:
        return f"the edit `{one_line(self.summary, 80)}` {self.what}"

    @property
    def line(self) -> str:
        return f"{self.blame}; `{self.undo}` takes it back"

    @property
    def message(self) -> str:
        """Why the first test fails."""
        text = cut_middle(next(iter(self.tests.values())).strip(), _MESSAGE)
        return "".join(f"\n  {line}" for line in text.splitlines() if line.strip())


class Search:
    """Over the edits that are in the ledger when it is made."""

    def __init__(
        self, ws: Workspace, rules: Settings, names: Collection[str], seconds: float = math.inf
    ) -> None:
        """`names` are the checks to run."""
        self._ws = ws
        self._ids = [edit.id for edit in ledger.read(ws.journal, ws.root).edits]
        found = ws.journal.entries_by_id(self._ids)
        self._entries = [found[id] for id in self._ids if id in found]
        self._edits = [file_edits(entry.edits) for entry in self._entries]
        self._runner = CheckRunner(ws, rules, trees.commit_of(ws.root, "HEAD"), False, True)
        self._runner.deadline = time.monotonic() + seconds
        self.now = Contents(ws.root, trees.working_tree(ws.root))
        self._checks = [
            with_report(check, Invoked(check.run, self.now))
            for check in rules.check
            if check.name in names
        ]
        self._results: dict[int, list[CheckResult]] = {}
        self.is_complete = True

    def tree_before(self, number: int) -> Contents:
        if number == len(self._entries):
            return self.now
        first = {edit.path: edit.old for edits in self._edits[number:][::-1] for edit in edits}
        files = {path: self._file(version) for path, version in first.items()}
        # Only these paths are taken from it, since the checkout may have changed again.
        entries = Contents(self._ws.root, trees.working_tree(self._ws.root, files)).entries
        return self.now.edited({path: entries.get(path) for path in files})

    def results_before(self, number: int) -> list[CheckResult]:
        if number not in self._results:
            found = self._runner.results(
                self.tree_before(number), self._checks, reuse_failures=True
            )
            self._results[number] = list(found.values())
        return self._results[number]

    @property
    def results(self) -> list[CheckResult]:
        return self.results_before(len(self._entries))

    def settle(self) -> list[Culprit]:
        """Also labels the edits, and takes them off the ledger."""
        last, culprits = len(self._entries), {}
        if last and has_failure(self.results):
            try:
                for number, tests in self._between(0, last):
                    culprits[number] = tests
                if last - 1 not in culprits and self._has_new_failure(culprits.values()):
                    culprits |= dict(self._between(last - 1, last))
            except OutOfTimeError:
                self.is_complete = False
        clear = [n for n in range(last) if n not in culprits or self._is_alone(n)]
        labels = {self._entries[n].action.id: n in culprits for n in clear}
        if not self.is_complete or (last and not culprits and shows_nothing(self.results)):
            labels = {id: broke for id, broke in labels.items() if broke}
        ledger.settle(self._ws.journal, self._ws.root, self._ids, labels)
        return [self._recorded(n, culprits[n]) for n in sorted(culprits) if n in clear]

    def unexplained(self, culprits: Collection[Culprit]) -> list[str]:
        """What broke since the last check, by no one edit that casel could tell."""
        if 0 not in self._results:
            return []
        named = {test for culprit in culprits for test in culprit.tests}
        return [test for test in broken(self.results_before(0), self.results) if test not in named]

    def _between(self, first: int, end: int) -> Iterator[tuple[int, dict[str, str]]]:
        before = self.results_before(first)
        still = broken(before, self.results)  # what a later edit has mended is nobody's fault
        if not still:
            return
        tests = {
            name: still[name] for name in broken(before, self.results_before(end)) if name in still
        }
        if tests and end - first == 1:
            yield first, tests
        elif end - first > 1 and (tests or broken(before, self.results_before(end))):
            middle = (first + end) // 2
            yield from self._between(first, middle)
            yield from self._between(middle, end)

    def _has_new_failure(self, explained: Collection[dict[str, str]]) -> bool:
        """Of a test that came with one of the edits, and may have passed since."""
        known = {case.id for check in self.results_before(0) for case in check.having("failed")}
        known.update(*explained)
        return any(c.id not in known for check in self.results for c in check.having("failed"))

    def _is_alone(self, number: int) -> bool:
        """Whether nobody else has changed its files before the next edit of them."""
        for path, _, new in self._edits[number]:
            if later := self._next_edit(number, path):
                found = later.old
            else:
                found = self._ws.journal.store.identify(f"{self._ws.root}/{path}")
            if (found and found.digest) != (new and new.digest):
                return False
        return True

    def _next_edit(self, number: int, path: str) -> Edit | None:
        later = (edit for edits in self._edits[number + 1 :] for edit in edits)
        return next((edit for edit in later if edit.path == path), None)

    def _file(self, version: Version | None) -> File | None:
        return version and File(version.mode, self._ws.journal.store.path(version.digest))

    def _recorded(self, number: int, tests: dict[str, str]) -> Culprit:
        journal, (_, action, outcome, *_) = self._ws.journal, self._entries[number]
        is_overwritten = any(self._next_edit(number, edit.path) for edit in self._edits[number])
        journal.amend(outcome._replace(broke=tuple(tests)))
        reason = f"it broke {count(len(tests), 'test')}: {listing(list(tests))}"
        summary, data = cut_middle(action.summary, 4000), {"turn": action.turn}
        journal.log(
            Event("verify", summary, action.id, action.role, "", "broke", reason, action.run, data)
        )
        return Culprit(action.id, action.summary, tests, is_overwritten)


def after_gate(ws: Workspace, verdict: Verdict, rules: Settings) -> list[Culprit]:
    """Any gate is a check of the ledger's edits, unless the checkout changed while it ran."""
    ids = [edit.id for edit in ledger.read(ws.journal, ws.root).edits]
    ran = [check for check in verdict.checks if check.status != "skipped"]
    if not ids or not ran:
        return []
    # The verdict stands, whatever becomes of the search.
    with suppress(OutOfTimeError, CaselError, OSError), space.in_use(ws.journal):
        if has_failure(ran):
            search = Search(ws, rules, [check.name for check in ran], _SECONDS)
            return search.settle() if search.now.tree == verdict.tree else []
        if trees.working_tree(ws.root) == verdict.tree:
            ledger.settle(ws.journal, ws.root, ids, dict.fromkeys(ids, False))
    return []
