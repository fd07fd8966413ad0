"""What the report of a period says, gathered from the journals of a repository's worktrees."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from casel.agents.hosts.working_folder import without_folder
from casel.agents.report.period import Period
from casel.harness.actions import Event, Request
from casel.harness.journal import changes, history, net, prompts
from casel.harness.journal.paths import is_installed, is_tool_cache, looks_built
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import INCIDENTAL, Entry
from casel.harness.rewind.selection import is_checkpoint
from casel.harness.text import cut_middle
from casel.harness.worktrees.find import Worktree
from casel.sandboxes.hosts import Hosts

MOST_CHARACTERS = 8000  # of one command, output or diff
_MOST_IN_GROUP = 200  # rows; a browser lays out only the groups that are in view
_PAUSE = 1800  # seconds after which work without a prompt starts a new group
_LEFT_TO_THE_RUN = ("turn", "role")  # kinds of events that only its own report lists
# These are part of whatever is under way.
_SIDE_EFFECTS = ("gate", "verify", "job", "approval", "rule", "notify")


class Row(NamedTuple):
    """An action as it stands now, or another event."""

    anchor: str
    worktree: Worktree
    event: Event
    status: str  # in the page's words
    reason: str = ""
    is_held: bool = False  # it waited for a person, or was refused
    paths: Sequence[str] = ()  # that it changed, or would have
    hosts: Hosts = Hosts()
    output: str = ""
    diff: str = ""
    is_undoable: bool = True
    before: str = ""  # the commands that rewind to these points, where one can
    after: str = ""

    @property
    def is_action(self) -> bool:
        return self.event.kind == "action"


class Group(NamedTuple):
    """The rows of one prompt or run, or those that came between them."""

    worktree: Worktree
    prompt: str  # its id
    run: str
    role: str
    text: str
    time: float
    rows: list[Row]
    rewind: str = ""
    is_continued: bool = False

    @property
    def title(self) -> str:
        if self.run:
            return f"Run {self.run}"
        if self.prompt:
            return self.text or "A prompt whose text was not recorded"
        return "Without a prompt"

    @property
    def actions(self) -> int:
        return sum(row.is_action for row in self.rows)

    @property
    def paths(self) -> set[str]:
        applied = (row for row in self.rows if row.event.data.get("applied"))
        return {path for row in applied for path in row.paths}


class ChangedFile(NamedTuple):
    worktree: Worktree
    path: str
    kind: str
    edits: Sequence[Edit]  # several if someone else edited it in between


class Host(NamedTuple):
    name: str
    is_blocked: bool
    actions: int
    first: Row


class PeriodFacts(NamedTuple):
    period: Period
    worktrees: Sequence[Worktree]  # those in which something happened; else the current one
    groups: list[Group]
    rows: list[Row]
    files: list[ChangedFile]
    waiting: list[tuple[Worktree, Request]]

    @property
    def actions(self) -> list[Row]:
        return [row for row in self.rows if row.is_action]

    @property
    def prompts(self) -> list[Group]:
        return [group for group in self.groups if group.prompt and not group.is_continued]

    @property
    def holds(self) -> list[Row]:
        return [row for row in self.rows if row.is_held]

    @property
    def hosts(self) -> list[Host]:
        """The blocked ones first."""
        times, first = Counter[tuple[str, bool]](), dict[tuple[str, bool], Row]()
        for row in self.rows:
            for names, is_blocked in ((row.hosts.reached, False), (row.hosts.blocked, True)):
                for name in names:
                    times[name, is_blocked] += 1
                    first.setdefault((name, is_blocked), row)
        found = (Host(*key, number, first[key]) for key, number in times.most_common())
        return sorted(found, key=lambda host: not host.is_blocked)


def gather(worktrees: Sequence[Worktree], period: Period, *, with_text: bool) -> PeriodFacts:
    """Without `with_text`, no output or diff is read."""
    active, groups, files = [], list[Group](), list[ChangedFile]()
    for number, worktree in enumerate(worktrees):
        if events := _events(worktree, period):
            reader = _Reader(worktree, number, with_text)
            active.append(worktree)
            groups += reader.groups(events)
            files += _changed_files(worktree, events)
    groups.sort(key=lambda group: group.time)
    rows = sorted((row for group in groups for row in group.rows), key=lambda row: row.event.time)
    waiting = [(each, request) for each in worktrees for request in each.journal.waiting()]
    return PeriodFacts(period, active or worktrees[:1], groups, rows, files, waiting)


def _events(worktree: Worktree, period: Period) -> list[Event]:
    query = "SELECT min(number) FROM events WHERE json_extract(event, '$.time') >= ?"
    (first,) = worktree.journal.database.row(query, period.start)
    later = worktree.journal.events(after=first - 1) if first else ()
    return [event for event in later if period.holds(event.time)]


class _Reader:
    """Of one worktree's journal."""

    def __init__(self, worktree: Worktree, number: int, with_text: bool) -> None:
        self._worktree, self._journal = worktree, worktree.journal
        self._number, self._with_text = number, with_text
        # No rewind gets past an action whose versions are gone.
        (last_expired,) = self._journal.database.row(
            "SELECT max(events.number) FROM actions JOIN events USING (id)"
            " WHERE state = 'expired' AND weight > ?",
            INCIDENTAL,
        )
        self._last_expired = last_expired or 0

    def groups(self, events: Sequence[Event]) -> list[Group]:
        groups: list[Group] = []
        named: dict[str, Group] = {}
        current: Group | None = None
        for event in _one_for_each_action(events):
            if name := event.run or prompts.id_of(event):
                current = named.get(name)
            elif current and not _goes_on(current, event):
                current = None
            if not current:
                groups.append(current := self._group(event))
            elif event.kind == prompts.KIND:  # the person added to it
                current.rows.append(self._row(event))
            if event.kind != prompts.KIND and not self._is_left_out(event):
                if len(current.rows) >= _MOST_IN_GROUP:
                    current = current._replace(time=event.time, rows=[], is_continued=True)
                    groups.append(current)
                current.rows.append(self._row(event))
            if name := current.run or current.prompt:
                named[name] = current
        return [group for group in groups if group.rows or group.prompt]

    def _is_left_out(self, event: Event) -> bool:
        """An action's own row says how it was decided."""
        if event.kind == "approval":
            query = "SELECT 1 FROM actions WHERE id = ?"
            return bool(self._journal.database.row(query, event.id))
        return bool(event.run) and event.kind in _LEFT_TO_THE_RUN

    def _group(self, event: Event) -> Group:
        id = prompts.id_of(event)
        text, rewind = "", ""
        if prompt := prompts.find(self._journal, id):
            text, rewind = prompt.summary, self._rewind(id, prompt.number)
        text = cut_middle(text, MOST_CHARACTERS)
        return Group(self._worktree, id, event.run, event.role, text, event.time, [], rewind)

    def _row(self, event: Event) -> Row:
        anchor = f"event-{self._number}-{event.number}"
        row = Row(anchor, self._worktree, event, event.status, event.reason)
        if event.kind == "action" and (entry := self._journal.entry(event.id)):
            return self._action_row(row, entry)
        request = self._journal.request(event.id) if event.kind == "gate" else None
        return row._replace(
            is_held=bool(request) and event.status == "review",
            paths=[path for path in event.data.get("paths", ()) if _is_shown(path)],
            output=cut_middle(str(event.data.get("report", "")), MOST_CHARACTERS),
        )

    def _action_row(self, row: Row, entry: Entry) -> Row:
        id, outcome, event = entry.action.id, entry.outcome, row.event
        if outcome.status == "running":
            outcome = self._worktree.workspace.outcome(id) or outcome
        request = self._journal.request(id)
        row = row._replace(
            status=_status(entry, request),
            reason=outcome.reason,
            is_held=bool(request) or outcome.status == "refused",
            paths=[change.path for change in outcome.changes if _is_shown(change.path)],
            hosts=outcome.hosts,
            is_undoable=outcome.undoable,
        )
        if entry.root == self._worktree.root:  # not in a run's own checkout
            row = row._replace(after=self._rewind(id, event.number))
            if event.data.get("applied") and entry.weight > INCIDENTAL:
                row = row._replace(before=self._rewind(f"{id}^", event.number - 1))
        if not self._with_text:
            return row
        parts = (outcome.stdout, without_folder(outcome.stderr), *outcome.at_stake, *outcome.notes)
        output = "\n".join(part.rstrip("\n") for part in parts if part)
        # A checkpoint holds the person's own edits, which no agent has shown them.
        edits = () if is_checkpoint(entry) else [e for e in entry.edits if _is_shown(e.path)]
        diff = changes.diff(self._journal.store, edits) if edits else ""
        return row._replace(
            output=cut_middle(output, MOST_CHARACTERS), diff=cut_middle(diff, MOST_CHARACTERS)
        )

    def _rewind(self, point: str, number: int) -> str:
        if number < self._last_expired or self._worktree.is_removed:
            return ""
        return f"casel undo --to {shlex.quote(point)}"


def _one_for_each_action(events: Sequence[Event]) -> Iterator[Event]:
    """An action that waited is where it was applied, as it is for a rewind."""
    chosen: dict[str, Event] = {}
    for event in events:
        if event.kind == "action" and (event.id not in chosen or event.data.get("applied")):
            chosen[event.id] = event
    return (event for event in events if event.kind != "action" or chosen[event.id] is event)


def _goes_on(group: Group, event: Event) -> bool:
    """For an event that names no prompt or run. A host's gate runs when its turn ends."""
    last = group.rows[-1].event.time if group.rows else group.time
    if event.time - last > _PAUSE:
        return False
    return not (group.prompt or group.run) or event.kind in _SIDE_EFFECTS


def _status(entry: Entry, request: Request | None) -> str:
    outcome = entry.outcome
    if entry.state == "undone":
        return "undone"
    if outcome.timed_out:
        return "timed_out"
    if outcome.exit_code and outcome.status in ("committed", "discarded"):
        return "failed"
    if request and outcome.status in ("pending", "refused", "committed", "discarded"):
        return request.state
    return outcome.status


def _is_shown(path: str) -> bool:
    return not is_tool_cache(path) and not is_installed(path)


def _changed_files(worktree: Worktree, events: Sequence[Event]) -> list[ChangedFile]:
    """What the period's actions, undos and redos come to. Build output comes last."""
    journal, root = worktree.journal, worktree.root
    steps = [
        step
        for event in events
        if event.data.get("kind") != "import" or event.role  # not a checkpoint
        if event.kind in ("undo", "redo") or event.data.get("paths")
        for step in changes.file_edits(history.edits_in(journal, root, event))
        if _is_shown(step.path)
    ]
    found = []
    for path, chain in net.by_path(journal.store, root, steps).items():
        if edits := [edit for edit in chain if net.combined([edit])]:
            whole = changes.file_changes([Edit(path, edits[0].old, edits[-1].new)])
            found += [ChangedFile(worktree, path, change.kind, edits) for change in whole]
    return sorted(found, key=lambda file: (looks_built(file.path), file.path))
