"""How the journal's records are written and read.

Each stored key is named here, so a change to one of the types changes nothing on disk. A key that
is added later needs a default in its reader: older journals do not have it.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from casel.harness.actions import Action, Event, FileChange, Outcome, Request
from casel.harness.journal.store import Edit, Time, Version
from casel.sandboxes.hosts import Hosts

_ACTION = (
    *("kind", "command", "cwd", "path", "content", "old", "source", "paths", "on_host", "id"),
    *("role", "trajectory", "run", "milestone", "turn", "line"),
)
_OUTCOME = (
    *("id", "mode", "status", "reason", "exit_code", "timed_out", "confined", "stdout", "stderr"),
    *("changes", "backend", "undoable", "notes", "rejected", "at_stake", "hosts", "job"),
    *("rules", "broke"),
)
_EVENT = ("kind", "summary", "id", "role", "mode", "status", "reason", "run", "data", "time")
_REQUEST = ("id", "kind", "summary", "reason", "data", "state", "answer")


class Routing(NamedTuple):
    """What the router and calibration need of an action, without its output and edits."""

    summary: str
    p: float
    c: float
    reversibility: str
    mode: str
    kind: str


class Intent(NamedTuple):
    """What an application that is under way may have done, and a crash must not leave."""

    edits: Sequence[Edit] = ()
    locks: Sequence[str] = ()  # git's lock files
    modes: Mapping[str, int] = {}  # of the read-only folders that it makes writable for a while
    written_through: Sequence[str] = ()  # the paths that keep their inode


# For each repository and ref, its value before and after an action. "" is no value.
RefMoves = dict[str, dict[str, tuple[str, str]]]


def write_action(action: Action) -> str:
    return json.dumps(_values(action, _ACTION))


def read_action(text: str) -> Action:
    values = _known(text, _ACTION)
    values["paths"] = tuple(values["paths"])
    return Action(**values)


def write_outcome(outcome: Outcome) -> str:
    values = _values(outcome, _OUTCOME)
    values["changes"] = [(change.path, change.kind) for change in outcome.changes]
    values["hosts"] = {"reached": outcome.hosts.reached, "blocked": outcome.hosts.blocked}
    return json.dumps(values)


def read_outcome(text: str) -> Outcome:
    values = _known(text, _OUTCOME)
    values["changes"] = tuple(FileChange(path=path, kind=kind) for path, kind in values["changes"])
    values["notes"] = tuple(values["notes"])
    values["at_stake"] = tuple(values["at_stake"])
    values["rules"] = tuple(values.get("rules", ()))
    values["broke"] = tuple(values.get("broke", ()))
    hosts = values.get("hosts", {"reached": [], "blocked": []})
    values["hosts"] = Hosts(reached=tuple(hosts["reached"]), blocked=tuple(hosts["blocked"]))
    return Outcome(**values)


def write_event(event: Event) -> str:
    return json.dumps({**_values(event, _EVENT), "data": dict(event.data)})


def read_event(text: str, number: int) -> Event:
    return Event(**_known(text, _EVENT), number=number)


def write_request(request: Request) -> str:
    return json.dumps({**_values(request, _REQUEST), "data": dict(request.data)})


def read_request(text: str) -> Request:
    return Request(**_known(text, _REQUEST))


def write_routing(routing: Routing) -> str:
    return json.dumps(
        [routing.summary, routing.p, routing.c, routing.reversibility, routing.mode, routing.kind]
    )


def read_routing(text: str) -> Routing:
    summary, p, c, reversibility, mode, kind = json.loads(text)
    return Routing(summary=summary, p=p, c=c, reversibility=reversibility, mode=mode, kind=kind)


def write_edits(edits: Sequence[Edit]) -> str:
    return "".join(_edit_parts(edits))


def write_edits_compactly(edits: Sequence[Edit]) -> str | bytes:
    """Many are compressed: SQLite holds two more copies of a value while it stores it."""
    if len(edits) <= 2000:
        return write_edits(edits)
    packer = zlib.compressobj(1)
    return b"".join(packer.compress(part.encode()) for part in _edit_parts(edits)) + packer.flush()


def _edit_parts(edits: Sequence[Edit]) -> Iterator[str]:
    """A few at a time: rows of all edits at once would double the memory."""
    yield "["
    for start in range(0, len(edits), 500):
        rows = [
            (edit.path, edit.old and _version_row(edit.old), edit.new and _version_row(edit.new))
            for edit in edits[start : start + 500]
        ]
        if start:
            yield ","
        yield json.dumps(rows, separators=(",", ":"), check_circular=False)[1:-1]
    yield "]"


def read_edits(stored: str | bytes) -> list[Edit]:
    return _edits(json.loads(stored if isinstance(stored, str) else zlib.decompress(stored)))


def write_intent(intent: Intent) -> str:
    rest = json.dumps(_values(intent, ("locks", "modes", "written_through")))
    return "".join(['{"edits": ', *_edit_parts(intent.edits), ", ", rest[1:]])


def read_intent(text: str) -> Intent:
    stored = json.loads(text)
    if isinstance(stored, list):  # format 1
        return Intent(edits=_edits(stored))
    return Intent(
        edits=_edits(stored["edits"]),
        locks=stored["locks"],
        modes=stored["modes"],
        written_through=stored["written_through"],
    )


def write_times(times: Iterable[Time]) -> str:
    return json.dumps([(time.path, time.digest, time.mtime, time.is_chosen) for time in times])


def read_times(text: str) -> list[Time]:
    return [
        Time(path=path, digest=digest, mtime=mtime, is_chosen=is_chosen)
        for path, digest, mtime, is_chosen in json.loads(text)
    ]


def write_paths(paths: Iterable[str]) -> str:
    return json.dumps(sorted(paths))


def read_paths(text: str) -> frozenset[str]:
    return frozenset(json.loads(text))


def write_ref_moves(moves: RefMoves) -> str:
    return json.dumps(moves)


def read_ref_moves(text: str) -> RefMoves:
    return {
        repository: {ref: (old, new) for ref, (old, new) in refs.items()}
        for repository, refs in json.loads(text).items()
    }


def _edits(rows: list[Any]) -> list[Edit]:
    return [
        Edit(path=path, old=old and _version(old), new=new and _version(new))
        for path, old, new in rows
    ]


def _version_row(version: Version) -> tuple[Any, ...]:
    row = (version.mode, version.digest, version.size, version.mtime)
    if version.same_inode or version.linked_to or version.is_snapshot:
        return (*row, version.same_inode, version.linked_to, version.is_snapshot)
    return row


def _version(row: list[Any]) -> Version:
    mode, digest, size, mtime, *more = row
    version = Version(mode=mode, digest=digest, size=size, mtime=mtime)
    if not more:
        return version
    same_inode, linked_to, is_snapshot = more
    return version._replace(same_inode=same_inode, linked_to=linked_to, is_snapshot=is_snapshot)


def _values(record: object, keys: Iterable[str]) -> dict[str, Any]:
    return {key: getattr(record, key) for key in keys}


def _known(text: str, keys: Iterable[str]) -> dict[str, Any]:
    stored = json.loads(text)
    return {key: stored[key] for key in keys if key in stored}
