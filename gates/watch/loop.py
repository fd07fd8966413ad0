"""Gate each settled change of a checkout, and on request take back one that turns green to red."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import watchfiles

from casel.gates import trees
from casel.gates.contents import Contents
from casel.gates.gate import Gate
from casel.gates.rules import rules_for
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.verdict import Verdict
from casel.gates.verification.blame import after_gate
from casel.gates.verification.routing import enter_in_ledger
from casel.gates.watch.checkpoints import Checkpoint, Checkpoints
from casel.gates.watch.scan import Scan, scan
from casel.harness.workspace import Workspace
from casel.sandboxes import git
from casel.sandboxes.errors import CaselError, FailedError

_MOST_PAUSES = 30  # a log that git does not ignore must not hold up checkpoints for ever
_TICK = 500  # milliseconds
_TICKS_BETWEEN_SCANS = 20
_SECONDS_TO_COMPLETE = 300  # for so long, later edits may complete a change that was rolled back


class Message(NamedTuple):
    kind: Literal["changed", "green", "red", "rolled back", "not rolled back", "restored", "error"]
    text: str = ""  # follows the kind on its line


class Suspect(NamedTuple):
    """A change after which the gate was red."""

    change: Checkpoint
    before: str  # the tree
    after: str
    time: float


class Watch:
    def __init__(
        self, ws: Workspace, tell: Callable[[Message], None], base: str | None, rollback: bool
    ) -> None:
        self.ws, self.tell, self.base, self.rollback = ws, tell, base, rollback
        self._checkpoints = Checkpoints(ws, first := scan(ws.root))
        self._suspect: Suspect | None = None
        self._rolled_back: list[Suspect] = []
        self._tree, self._is_green = "", False
        self._judge_checkout(first)

    def is_current(self, now: Scan) -> bool:
        return now.same_files(self._checkpoints.scan)

    def step(self, now: Scan) -> None:
        """Deal with one settled change."""
        before, was_green, self._is_green = self._tree, self._is_green, False
        change = self._checkpoints.take(now, before)
        if change.paths:
            saved = f" (checkpoint {', '.join(change.actions)})" if change.actions else ""
            self.tell(Message("changed", f": {listing(sorted(change.paths), 5)}{saved}"))
        for action in () if change.by_git else change.actions:
            enter_in_ledger(self.ws, action, check_follows=True)
        suspect, self._suspect = self._suspect, None
        if change.by_git:
            self._rolled_back.clear()
        is_red = self._judge_checkout(now)
        if not self.rollback or not (is_red or self._is_green):
            return
        if self._restore_completed(is_red) or not is_red:
            return
        if was_green and change.paths:
            suspect = Suspect(change, before, self._tree, time.monotonic())
        elif suspect and not change.paths.isdisjoint(suspect.change.paths):
            change = change._replace(reason_to_keep="its files have been edited again")
        if suspect and change.reason_to_keep:
            self.tell(Message("not rolled back", f": {change.reason_to_keep}"))
        elif suspect:
            self._roll_back(suspect)

    def _judge_checkout(self, now: Scan) -> bool:
        """Whether it is red. Neither red nor green if it changed while its tree was read."""
        self._tree = trees.working_tree(self.ws.root)
        if not scan(self.ws.root).same_files(now):
            return False
        verdict = self._judge(self._tree)
        rules = rules_for(self.ws.root, self._tree, verdict.base).settings
        blame = "".join(f"\n{culprit.line}" for culprit in after_gate(self.ws, verdict, rules))
        self._is_green = verdict.verdict != "fail"
        if verdict.verdict == "pass":
            self.tell(Message("green"))
        elif self._is_green:
            self.tell(Message("green", f", needs review\n{verdict.report()}"))
        else:
            self.tell(Message("red", f"\n{verdict.report()}{blame}"))
        return not self._is_green

    def _judge(self, tree: str, fresh: bool = False) -> Verdict:
        base = trees.resolve_base(self.ws.root, self.base)
        return Gate(self.ws).judge(tree, base, when="turn", fresh=fresh)

    def _roll_back(self, suspect: Suspect) -> None:
        root, change = self.ws.root, suspect.change
        # A stopped service, or a later edit, can be the cause too. So try it without the change.
        rest = self._with_paths(self._tree, change.paths, suspect.before)
        if self.is_current(scan(root)) and self._judge(rest, fresh=True).verdict == "fail":
            self.tell(Message("not rolled back", ": it is red without that change too"))
            return
        if not self.is_current(scan(root)):
            # The new edits may mend it. They get their checkpoint and their verdict first.
            self._suspect = suspect
            return
        for action in reversed(change.actions):
            summary = self.ws.undo(action).summary
            self.tell(Message("rolled back", f": {summary}; `casel redo` returns it"))
        self._rolled_back.append(suspect._replace(time=time.monotonic()))

    def _restore_completed(self, is_red: bool) -> bool:
        """Bring back changes that were red only because the rest of them had not been saved yet.

        A rename, for one, breaks its callers until they are edited too.
        """
        self._rolled_back = list(filter(self._can_return, self._rolled_back))
        if not self._rolled_back or self._tree == self._rolled_back[-1].before:
            return False
        # An older one may be a mistake that has nothing to do with the latest.
        for start in dict.fromkeys([0, len(self._rolled_back) - 1]):
            tree, group = self._tree, self._rolled_back[start:]
            paths = [path for suspect in group for path in suspect.change.paths]
            if len(set(paths)) < len(paths):
                continue
            for suspect in group:
                tree = self._with_paths(tree, suspect.change.paths, suspect.after)
            verdict = self._judge(tree).verdict
            # A green checkout is not traded for one that needs review.
            if verdict == "pass" or (verdict == "review" and is_red):
                del self._rolled_back[start:]
                for action in (action for suspect in group for action in suspect.change.actions):
                    summary = self.ws.redo(action).summary
                    self.tell(Message("restored", f": {summary}, which later edits completed"))
                return True
        return False

    def _can_return(self, suspect: Suspect) -> bool:
        """It is recent, and its files are as the rollback left them."""
        if time.monotonic() - suspect.time > _SECONDS_TO_COMPLETE:
            return False
        edited = trees.changed_paths(self.ws.root, suspect.before, self._tree)
        return suspect.change.paths.isdisjoint(edited)

    def _with_paths(self, tree: str, paths: frozenset[str], source: str) -> str:
        """The tree, with these paths as the tree `source` has them."""
        entries = Contents(self.ws.root, source).entries
        return Contents(self.ws.root, tree).edited({p: entries.get(p) for p in paths}).tree


def follow(watch: Watch, settle: float) -> None:
    """Run until interrupted. Events only wake it; what changed is read from the files."""
    for _ in _wake_ups(watch.ws.root):
        try:
            while not watch.is_current(now := scan(watch.ws.root)):
                watch.step(_settled(watch.ws.root, now, settle))
        except (CaselError, OSError) as error:
            if not os.path.lexists(os.path.join(watch.ws.root, ".git")):
                raise FailedError("the repository is gone; `casel undo` still works") from None
            watch.tell(Message("error", f": {error}"))


def _settled(root: str, now: Scan, pause: float) -> Scan:
    for _ in range(_MOST_PAUSES):
        time.sleep(pause)
        before, now = now, scan(root)
        if now.same_files(before):
            break
    return now


def _wake_ups(root: str) -> Iterator[None]:
    """After each batch of events, and now and then: a network mount sends none."""
    events = watchfiles.watch(
        root,
        git.own_folder(root),
        watch_filter=None,
        rust_timeout=_TICK,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    for number, batch in enumerate(events):
        if batch or number % _TICKS_BETWEEN_SCANS == 0:
            yield
