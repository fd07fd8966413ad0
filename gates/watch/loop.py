"""Gate each settled change of a checkout, and on request take back one that turns green to red."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import watchfiles

from casel.gates import trees
from casel.gates.gate import Gate
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.verdict import Verdict
from casel.gates.watch.checkpoints import Checkpoint, Checkpoints
from casel.gates.watch.scan import Scan, scan
from casel.harness.workspace import Workspace
from casel.sandboxes import git
from casel.sandboxes.errors import CaselError, FailedError

_PATIENCE = 30  # pauses; a log that git does not ignore must not hold up checkpoints for ever
_TICK, _TICKS_A_LOOK = 500, 20  # milliseconds


class Suspect(NamedTuple):
    """The change after which the gate was red, and the tree before it."""

    change: Checkpoint
    green: str


class Watch:
    def __init__(
        self, ws: Workspace, tell: Callable[[str], None], base: str | None, rollback: bool
    ) -> None:
        self.ws, self.tell, self.base, self.rollback = ws, tell, base, rollback
        self._checkpoints = Checkpoints(ws, first := scan(ws.root))
        self._suspect: Suspect | None = None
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
            self.tell(f"changed: {listing(sorted(change.paths), 5)}{saved}")
        suspect, self._suspect = self._suspect, None
        is_red = self._judge_checkout(now)
        if not self.rollback or not is_red:
            return
        if was_green and change.paths:
            suspect = Suspect(change, before)
        elif suspect and not change.paths.isdisjoint(suspect.change.paths):
            change = change._replace(protected="its files have been edited again")
        if suspect and change.protected:
            self.tell(f"not rolled back: {change.protected}")
        elif suspect:
            self._roll_back(suspect)

    def _judge_checkout(self, now: Scan) -> bool:
        """Whether it is red. Neither red nor green if it changed while its tree was read."""
        self._tree = trees.working_tree(self.ws.root)
        if not scan(self.ws.root).same_files(now):
            return False
        verdict = self._judge(self._tree)
        self._is_green = verdict.verdict != "fail"
        if verdict.verdict == "pass":
            self.tell("green")
        else:
            self.tell(f"{'green, needs review' if self._is_green else 'red'}\n{verdict.report()}")
        return not self._is_green

    def _judge(self, tree: str, fresh: bool = False) -> Verdict:
        base = trees.resolve_base(self.ws.root, self.base)
        return Gate(self.ws).judge(tree, base, when="turn", fresh=fresh)

    def _roll_back(self, suspect: Suspect) -> None:
        root, change = self.ws.root, suspect.change
        # A stopped service, or a later edit, can be the cause too. So try it without the change.
        rest = _without(root, self._tree, suspect)
        if self.is_current(scan(root)) and self._judge(rest, fresh=True).verdict == "fail":
            self.tell("not rolled back: it is red without that change too")
            return
        if not self.is_current(scan(root)):
            # The new edits may mend it. They get their checkpoint and their verdict first.
            self._suspect = suspect
            return
        for action in reversed(change.actions):
            summary = self.ws.undo(action).summary
            self.tell(f"rolled back: {summary}; `casel redo` returns it")


def _without(root: str, tree: str, suspect: Suspect) -> str:
    """The tree with the suspect's paths as they were before it."""
    fields = git.records(root, "diff-tree", "-r", "-z", "--no-renames", tree, suspect.green)
    entries = [
        f"{change.split()[1]} {change.split()[3]}\t{path}\0"
        for change, path in zip(fields[::2], fields[1::2], strict=True)
        if path in suspect.change.paths
    ]
    with tempfile.TemporaryDirectory(prefix="casel-tree-") as scratch:
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        git.raw(root, "read-tree", tree, env=env)
        data = os.fsencode("".join(entries))
        git.raw(root, "update-index", "-z", "--index-info", data=data, env=env)
        return git.git(root, "write-tree", env=env)


def follow(watch: Watch, settle: float) -> None:
    """Run until interrupted. Events only wake it; what changed is read from the files."""
    for _ in _wakings(watch.ws.root):
        try:
            while not watch.is_current(now := scan(watch.ws.root)):
                watch.step(_settled(watch.ws.root, now, settle))
        except (CaselError, OSError) as error:
            if not os.path.lexists(os.path.join(watch.ws.root, ".git")):
                raise FailedError("the repository is gone; `casel undo` still works") from None
            watch.tell(f"error: {error}")


def _settled(root: str, now: Scan, pause: float) -> Scan:
    for _ in range(_PATIENCE):
        time.sleep(pause)
        before, now = now, scan(root)
        if now.same_files(before):
            break
    return now


def _wakings(root: str) -> Iterator[None]:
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
        if batch or number % _TICKS_A_LOOK == 0:
            yield
