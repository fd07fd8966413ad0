"""What the journal remembers: events, actions, requests, and small facts about files."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Literal, NamedTuple

from casel.harness.actions import Action, Event, Outcome, Request, Step
from casel.harness.journal import Record, records
from casel.harness.journal.database import Database
from casel.harness.journal.store import LARGE, Edit, Store, Time
from casel.sandboxes.errors import FailedError

# Where an action's edits stand. "running" is on the host right now, or was cut off there;
# "reversed" was taken out of the workspace again without having been accepted. "job" is
# what was destroyed while a job ran: only an undo that names the job brings it back.
State = Literal["applied", "undone", "held", "dropped", "running", "reversed", "expired", "job"]
# Incidental edits are only a tool's caches. Precious ones hold the only copy of something.
TEMPORARY, INCIDENTAL, ORDINARY, PRECIOUS = range(-1, 3)
_MOST_NOT_APPLIED = 64_000_000  # bytes that are stored of what was not applied and does not wait


class Entry(NamedTuple):
    """An action with all that is known of it."""

    root: str
    action: Action
    outcome: Outcome
    state: State = "dropped"
    edits: Sequence[Edit] = ()
    weight: int = ORDINARY
    p: float = 0.0
    c: float = 0.0
    reversibility: str = ""  # empty for what was not routed
    times: Sequence[Time] = ()


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.database = Database(folder)
        self.store = Store(os.path.join(folder, "versions"))

    def log(self, event: Event) -> None:
        stamped = event._replace(time=event.time or time.time())
        self.database.change(
            "INSERT INTO events VALUES (NULL, ?, ?, ?)",
            *(event.id, event.run, records.write_event(stamped)),
        )

    def events(self, run: str = "", id: str = "", after: int = 0) -> Iterator[Event]:
        wanted = {column: value for column, value in (("run", run), ("id", id)) if value}
        where = "".join(f" AND {column} = ?" for column in wanted)
        query = f"SELECT number, event FROM events WHERE number > ?{where} ORDER BY number"
        for number, text in self.database.rows(query, after, *wanted.values()):
            yield records.read_event(text, number)

    def last_number(self) -> int:
        return int(self.database.row("SELECT max(number) FROM events")[0] or 0)

    def save(self, entry: Entry) -> None:
        action, outcome = entry.action, entry.outcome
        self._store_borrowed(entry)
        spent = self.spent(action.trajectory) + entry.p * entry.c * (outcome.mode == "direct")
        failed = None if outcome.exit_code is None else outcome.exit_code != 0
        routing = records.Routing(
            action.summary[:20_000],
            entry.p,
            entry.c,
            entry.reversibility,
            outcome.mode,
            action.kind,
        )
        texts = (
            records.write_routing(routing),
            records.write_action(action),
            records.write_outcome(outcome),
            records.write_edits_compactly(entry.edits),
        )
        with self.database.transaction():
            self.database.change(
                "INSERT INTO actions VALUES (NULL, ?, ?, ?, 0, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?, ?)"
                " ON CONFLICT (id) DO UPDATE SET (state, failed, weight, outcome, edits) ="
                " (excluded.state, excluded.failed, excluded.weight, excluded.outcome,"
                " excluded.edits)",
                *(action.id, os.fsencode(entry.root), entry.state, action.run, action.milestone),
                *(action.turn, action.trajectory, spent, failed, entry.weight, *texts),
            )
            if entry.times:
                self.learn("times", {(action.id,): records.write_times(entry.times)})
            added, self.store.added = self.store.added + sum(map(len, texts)), 0
            self.database.change("UPDATE usage SET bytes = bytes + ?", added)

    def amend(self, outcome: Outcome) -> None:
        """With what was learned after the action had ended."""
        text = records.write_outcome(outcome)
        self.database.change("UPDATE actions SET outcome = ? WHERE id = ?", text, outcome.id)

    def _store_borrowed(self, entry: Entry) -> None:
        """What is applied is in the workspace. It is stored when it leaves it, and no sooner."""
        if not self.store.scratch.borrowed:
            return
        if entry.state == "held":
            for edit in entry.edits:
                self._store_new(edit)
                if edit.old and (source := self.store.scratch.source(edit.old.digest)):
                    self.store.keep(edit.old, source)
        elif entry.state == "dropped" and _new_bytes(entry.edits) < _MOST_NOT_APPLIED:
            with suppress(OSError, FailedError):
                for edit in entry.edits:
                    self._store_new(edit)

    def _store_new(self, edit: Edit) -> None:
        store, new = self.store, edit.new
        if not new or not (source := store.scratch.source(new.digest)):
            return
        shares_blocks = edit.old and new.size >= LARGE
        is_ours = store.scratch.holds(source) and os.lstat(source).st_nlink == 1
        if is_ours and new.mode & 0o400 and not shares_blocks and not store.has(new.digest):
            store.adopt(new, source)
        else:
            store.keep(new, source)

    def move(self, old: str, new: str) -> None:
        """The workspace has another path now."""
        before, after = os.fsencode(old), os.fsencode(new)
        with self.database.transaction():
            for table in ("actions", "intents"):
                self.database.change(f"UPDATE {table} SET root = ? WHERE root = ?", after, before)
            # Facts about files have keys that start with the workspace's path.
            self.database.change(
                "UPDATE OR REPLACE facts SET key = CAST(?1 || substr(key, length(?2)) AS BLOB)"
                " WHERE substr(key, 1, length(?2)) = ?2",
                *(after, before + b"\0"),
            )

    def entry(self, id: str) -> Entry | None:
        return next(self.entries("id = ?", id), None)

    def is_applied(self, id: str) -> bool:
        query = "SELECT 1 FROM actions WHERE id = ? AND state = 'applied'"
        return bool(self.database.row(query, id))

    def entries_by_id(self, ids: Iterable[str]) -> dict[str, Entry]:
        """Those that exist."""
        wanted, found = list(ids), {}
        for start in range(0, len(wanted), 500):  # a statement takes only so many values
            some = wanted[start : start + 500]
            entries = self.entries(f"id IN ({', '.join('?' * len(some))})", *some)
            found.update({entry.action.id: entry for entry in entries})
        return found

    def entries(self, where: str, *values: object) -> Iterator[Entry]:
        """Oldest first."""
        times = "SELECT value FROM facts WHERE kind = 'times' AND key = CAST(id AS BLOB)"
        columns = f"root, action, outcome, state, edits, weight, step, ({times})"
        query = f"SELECT {columns} FROM actions WHERE {where} ORDER BY number"
        for row in self.database.rows(query, *values):
            root, action, outcome, state, edits, weight, step, times = row
            routing = records.read_routing(step)
            yield Entry(
                os.fsdecode(root),
                records.read_action(action),
                records.read_outcome(outcome),
                state,
                records.read_edits(edits),
                weight,
                routing.p,
                routing.c,
                routing.reversibility,
                records.read_times(times) if times else [],
            )

    def history(self, trajectory: str, length: int) -> tuple[Step, ...]:
        query = "SELECT step, failed FROM actions WHERE trajectory = ? ORDER BY number DESC LIMIT ?"
        rows = list(self.database.rows(query, trajectory, length))
        return tuple(
            Step(records.read_routing(step).summary, None if failed is None else bool(failed))
            for step, failed in reversed(rows)
        )

    def spent(self, trajectory: str) -> float:
        query = "SELECT spent FROM actions WHERE trajectory = ? ORDER BY number DESC LIMIT 1"
        return float((self.database.row(query, trajectory) or [0])[0])

    def mark_failed(self, id: str) -> None:
        """For calibration: it was denied or undone, or it turned a gate red."""
        self.database.change("UPDATE actions SET regretted = 1 WHERE id = ?", id)

    def trajectories(self) -> Iterator[tuple[str, list[Record]]]:
        rows = self.database.rows(
            "SELECT trajectory, failed, regretted, step FROM actions"
            " WHERE failed IS NOT NULL OR regretted ORDER BY trajectory, number"
        )
        for trajectory, group in groupby(rows, lambda row: row[0]):
            steps = []
            for _, failed, regretted, step in group:
                text, _, c, reversibility, mode, kind = records.read_routing(step)
                if reversibility:
                    ever = bool(failed or regretted)
                    steps.append(Record(text, ever, c, reversibility, mode, kind, bool(failed)))
            if steps:
                yield trajectory, steps

    def ask(self, request: Request) -> Request:
        """Store a request. If its id is known, the stored one is returned."""
        self.database.change(
            "INSERT OR IGNORE INTO requests VALUES (?, ?, ?)",
            *(request.id, request.state, records.write_request(request)),
        )
        return self.request(request.id) or request

    def request(self, id: str) -> Request | None:
        row = self.database.row("SELECT request FROM requests WHERE id = ?", id)
        return records.read_request(row[0]) if row else None

    def waiting(self) -> list[Request]:
        query = "SELECT request FROM requests WHERE state = 'waiting' ORDER BY rowid"
        return [records.read_request(text) for (text,) in self.database.rows(query)]

    def settle(
        self, id: str, state: Literal["approved", "denied", "answered"], answer: str = ""
    ) -> Request:
        """A request is settled once."""
        with self.database.transaction(durable=True):
            request = self.request(id)
            if not request or request.state != "waiting":
                raise FailedError(f"{id} is no longer waiting")
            request = request._replace(state=state, answer=answer)
            self.database.change(
                "UPDATE requests SET state = ?, request = ? WHERE id = ?",
                *(state, records.write_request(request), id),
            )
            run = next((event.run for event in self.events(id=id)), request.data.get("run", ""))
            self.log(Event("approval", request.summary, id, status=state, reason=answer, run=run))
        return request

    def fact(self, kind: str, *key: str) -> str | None:
        query = "SELECT value FROM facts WHERE kind = ? AND key = ?"
        row = self.database.row(query, kind, _fact_key(key))
        return str(row[0]) if row else None

    def facts(self, kind: str, *start: str) -> dict[tuple[str, ...], str]:
        """All of a kind, or those whose keys have more parts after `start`."""
        query = "SELECT key, value FROM facts WHERE kind = ?"
        if start:
            bounds = (_fact_key(start) + b"\0", _fact_key(start) + b"\1")
            rows = self.database.rows(f"{query} AND key BETWEEN ? AND ?", kind, *bounds)
        else:
            rows = self.database.rows(query, kind)
        return {
            tuple(key.decode(errors="surrogateescape").split("\0")): value for key, value in rows
        }

    def learn(self, kind: str, facts: Mapping[tuple[str, ...], str]) -> None:
        self.learn_each(kind, facts.items())

    def learn_each(self, kind: str, facts: Iterable[tuple[tuple[str, ...], str]]) -> None:
        rows = ((kind, _fact_key(key), value) for key, value in facts)
        self.database.change_each("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", rows)

    def forget(self, kind: str, *key: str) -> None:
        self.database.change("DELETE FROM facts WHERE kind = ? AND key = ?", kind, _fact_key(key))


def _new_bytes(edits: Sequence[Edit]) -> int:
    return sum(edit.new.size + 2048 for edit in edits if edit.new)


def _fact_key(key: Sequence[str]) -> bytes:
    return "\0".join(key).encode(errors="surrogateescape")
