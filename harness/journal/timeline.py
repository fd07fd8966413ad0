"""What the journal remembers: events, actions, requests, and small facts about files."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from casel.harness.actions import Action, Event, FileChange, Outcome, Request, Step
from casel.harness.journal import Record
from casel.harness.journal.database import Database
from casel.harness.journal.store import Edit, Store, Version
from casel.sandboxes.errors import FailedError

# Where an action's edits stand. "running" is on the host right now, or was cut off there;
# "reversed" was taken out of the workspace again without having been accepted.
State = Literal["applied", "undone", "held", "dropped", "running", "reversed", "expired"]
# Incidental edits are only a tool's caches. Precious ones hold the only copy of something.
INCIDENTAL, ORDINARY, PRECIOUS = range(3)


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


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.database = Database(folder)
        self.store = Store(os.path.join(folder, "versions"))

    def log(self, event: Event) -> None:
        stamped = event._replace(time=event.time or time.time(), data=dict(event.data))
        self.database.change(
            "INSERT INTO events VALUES (NULL, ?, ?, ?)",
            *(event.id, event.run, json.dumps(stamped._asdict())),
        )

    def events(self, run: str = "", id: str = "", after: int = 0) -> Iterator[Event]:
        wanted = {column: value for column, value in (("run", run), ("id", id)) if value}
        where = "".join(f" AND {column} = ?" for column in wanted)
        query = f"SELECT number, event FROM events WHERE number > ?{where} ORDER BY number"
        for number, text in self.database.rows(query, after, *wanted.values()):
            yield Event(**{**json.loads(text), "number": number})

    def last_number(self) -> int:
        return int(self.database.row("SELECT max(number) FROM events")[0] or 0)

    def save(self, entry: Entry) -> None:
        action, outcome = entry.action, entry.outcome
        spent = self.spent(action.trajectory) + entry.p * entry.c * (outcome.mode == "direct")
        failed = None if outcome.exit_code is None else outcome.exit_code != 0
        step = (action.summary[:20_000], entry.p, entry.c, entry.reversibility)
        texts = (
            json.dumps([*step, outcome.mode, action.kind]),
            json.dumps(action._asdict()),
            json.dumps(outcome._asdict()),
            dump_edits(entry.edits),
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
            added, self.store.added = self.store.added + sum(map(len, texts)), 0
            self.database.change("UPDATE usage SET bytes = bytes + ?", added)

    def entry(self, id: str) -> Entry | None:
        return next(self.entries("id = ?", id), None)

    def entries(self, where: str, *values: object) -> Iterator[Entry]:
        """Oldest first."""
        columns = "root, action, outcome, state, edits, weight, step"
        query = f"SELECT {columns} FROM actions WHERE {where} ORDER BY number"
        for root, action, outcome, state, edits, weight, step in self.database.rows(query, *values):
            yield Entry(
                os.fsdecode(root),
                _load_action(action),
                _load_outcome(outcome),
                state,
                load_edits(edits),
                weight,
                *json.loads(step)[1:4],
            )

    def history(self, trajectory: str, length: int) -> tuple[Step, ...]:
        query = "SELECT step, failed FROM actions WHERE trajectory = ? ORDER BY number DESC LIMIT ?"
        rows = list(self.database.rows(query, trajectory, length))
        return tuple(
            Step(json.loads(step)[0], None if failed is None else bool(failed))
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
            records = []
            for _, failed, regretted, step in group:
                text, _, c, reversibility, mode, kind = json.loads(step)
                if reversibility:
                    ever = bool(failed or regretted)
                    records.append(Record(text, ever, c, reversibility, mode, kind, bool(failed)))
            if records:
                yield trajectory, records

    def ask(self, request: Request) -> Request:
        """Store a request. If its id is known, the stored one is returned."""
        self.database.change(
            "INSERT OR IGNORE INTO requests VALUES (?, ?, ?)",
            *(request.id, request.state, json.dumps(request._asdict())),
        )
        return self.request(request.id) or request

    def request(self, id: str) -> Request | None:
        row = self.database.row("SELECT request FROM requests WHERE id = ?", id)
        return Request(**json.loads(row[0])) if row else None

    def waiting(self) -> list[Request]:
        query = "SELECT request FROM requests WHERE state = 'waiting' ORDER BY rowid"
        return [Request(**json.loads(text)) for (text,) in self.database.rows(query)]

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
                *(state, json.dumps(request._asdict()), id),
            )
            run = next((event.run for event in self.events(id=id)), request.data.get("run", ""))
            self.log(Event("approval", request.summary, id, status=state, reason=answer, run=run))
        return request

    def fact(self, kind: str, *key: str) -> str | None:
        query = "SELECT value FROM facts WHERE kind = ? AND key = ?"
        row = self.database.row(query, kind, _fact_key(key))
        return str(row[0]) if row else None

    def facts(self, kind: str) -> dict[tuple[str, ...], str]:
        rows = self.database.rows("SELECT key, value FROM facts WHERE kind = ?", kind)
        return {tuple(os.fsdecode(key).split("\0")): value for key, value in rows}

    def learn(self, kind: str, facts: Mapping[tuple[str, ...], str]) -> None:
        rows = [(kind, _fact_key(key), value) for key, value in facts.items()]
        self.database.change_each("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", rows)

    def forget(self, kind: str, *key: str) -> None:
        self.database.change("DELETE FROM facts WHERE kind = ? AND key = ?", kind, _fact_key(key))

    def export(self, run: str, folder: str) -> None:
        from casel.harness.journal.transfer import export

        export(self, run, folder)

    def adopt(self, folder: str, roots: Mapping[str, str]) -> None:
        from casel.harness.journal.transfer import adopt

        adopt(self, folder, roots)


def dump_edits(edits: Sequence[Edit]) -> str:
    return json.dumps(edits, separators=(",", ":"))


def load_edits(text: str) -> list[Edit]:
    return [
        Edit(path, old and Version(*old), new and Version(*new))
        for path, old, new in json.loads(text)
    ]


def _fact_key(key: Sequence[str]) -> bytes:
    return os.fsencode("\0".join(key))


def _load_action(text: str) -> Action:
    action = Action(**json.loads(text))
    return action._replace(paths=tuple(action.paths))


def _load_outcome(text: str) -> Outcome:
    outcome = Outcome(**json.loads(text))
    return outcome._replace(
        changes=tuple(FileChange(*change) for change in outcome.changes),
        notes=tuple(outcome.notes),
        at_stake=tuple(outcome.at_stake),
    )
