"""The net change made through casel: how the files differ from what they would be without it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from casel.harness.actions import FileChange, Request
from casel.harness.effects.edit_set import EditSet
from casel.harness.jobs.own_files import is_of_a_job
from casel.harness.jobs.records import Summary as Job
from casel.harness.jobs.records import summaries
from casel.harness.journal import history, net, records
from casel.harness.journal.apply import exclusive
from casel.harness.journal.changes import file_changes, file_edits, without_folders
from casel.harness.journal.history import Part
from casel.harness.journal.paths import is_installed, looks_built
from casel.harness.journal.refs import REMOTES
from casel.harness.journal.store import Edit, same
from casel.harness.journal.timeline import INCIDENTAL, Journal
from casel.harness.rewind import Selection, by_path, merge, renamed_files, selection
from casel.harness.rewind.plan import Chains, chains_now
from casel.harness.rewind.selection import Chosen
from casel.harness.text import count
from casel.sandboxes.files import parents
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository
from casel.sandboxes.names import unlisted_twins

_DAY = 24 * 3600


class RefChange(NamedTuple):
    ref: str
    old: str  # empty where it had no value
    new: str


class Summary(NamedTuple):
    title: str  # which actions it is of
    changes: tuple[FileChange, ...] = ()
    edits: Sequence[Edit] = ()  # each leads to the file as it is now
    also_edited: Sequence[str] = ()  # the changed paths that hold someone else's edits too
    left_out: Mapping[str, int] = {}  # the number of changed files in each cache or installation
    refs: Sequence[RefChange] = ()
    notes: Sequence[str] = ()


class Status(NamedTuple):
    summary: Summary
    pending: Sequence[Request]
    jobs: Sequence[Job]  # those that are running

    def as_json(self) -> dict[str, Any]:
        found = self.summary
        of_request = ("id", "kind", "summary", "reason")
        of_job = ("id", "running", "ports", "command")
        return {
            "changes": [change._asdict() for change in found.changes],
            "also_edited": found.also_edited,
            "left_out": found.left_out,
            "refs": [change._asdict() for change in found.refs],
            "notes": found.notes,
            "pending": [{key: getattr(one, key) for key in of_request} for one in self.pending],
            "jobs": [{key: getattr(job, key) for key in of_job} for job in self.jobs],
        }


def status(journal: Journal, root: str, wanted: Selection) -> Status:
    running = [job for job in summaries(journal, root) if job.running]
    return Status(summary(journal, root, wanted), journal.waiting(), running)


def summary(journal: Journal, root: str, wanted: Selection) -> Summary:
    """The edits' versions can be read for as long as the caller holds `space.in_use`."""
    notes: list[str] = []
    with exclusive(journal):
        if wanted.id or wanted.since or wanted.last_prompt:
            chosen = selection.choose(journal, root, wanted, "shown")
        else:
            chosen = _recent(journal, root, wanted.whole_journal, notes)
        chosen = chosen.with_moves(by_path.narrowed(chosen.moves, wanted))
        if not (moves := chosen.moves):
            return Summary(chosen.title, notes=notes)
        root, parts = moves[0].entry.root, history.parts_of(moves)
        steps = file_edits([step for part in parts for step in part.steps])
        left_out = _tools_files(journal, root, net.combined(steps), wanted)
        chains = chains_now(journal, moves, [s for s in steps if s.path not in left_out], [])
        edits, also_edited = _own_edits(journal, root, chains, notes)
    # A file that the agent made is "created", even if it would stay for the person's lines.
    made = {path for path, chain in chains.items() if not chain[-1].new}
    changes = file_changes([e._replace(old=None) if e.path in made else e for e in edits])
    title = chosen.title or count(len(moves), "action")
    tops = Counter(map(_top, left_out))
    return Summary(
        title, changes, edits, also_edited, dict(sorted(tops.items())), _refs(journal, parts), notes
    )


def _recent(journal: Journal, root: str, is_all: bool, notes: list[str]) -> Chosen:
    """The last day of work, and all before it that is not committed yet."""
    rows = journal.database.rows(
        "SELECT id, state, (SELECT event FROM events WHERE events.id = actions.id"
        " ORDER BY number DESC LIMIT 1) FROM actions"
        " WHERE state IN ('applied', 'expired') AND root = ? AND weight > ?",
        *(os.fsencode(root), INCIDENTAL),
    )
    actions = {id: (state, text and records.read_event(text, 0).time) for id, state, text in rows}
    times = [time for _, time in actions.values() if time]
    start = 0.0
    if times and not is_all and min(times) < max(times) - _DAY:
        with suppress(GitError):  # there may be no commit
            committed = Repository(root, hot_path=True).history.latest_time("HEAD")
            start = min(committed, max(times) - _DAY)
    states = {id: state for id, (state, time) in actions.items() if not time or time >= start}
    if older := len(actions) - len(states):
        notes.append(f"left out {count(older, 'older action')}: see `--all`")
    if expired := sum(state == "expired" for state in states.values()):
        notes.append(f"left out {count(expired, 'action')} whose versions were cleared")
    entries = journal.entries_by_id(id for id, state in states.items() if state == "applied")
    own = [e for e in entries.values() if not (selection.is_job(e) or selection.is_checkpoint(e))]
    return Chosen(selection.backwards(journal, own))


def _tools_files(journal: Journal, root: str, edits: list[Edit], wanted: Selection) -> set[str]:
    """Caches, build output and installed packages, unless git tracks them or they are asked for."""
    found = set(EditSet(journal, root, edits).caches)
    if installed := {edit.path for edit in edits if is_installed(edit.path)} - found:
        with suppress(GitError):  # a workspace need not be a repository
            installed -= Repository(root, hot_path=True).index.paths()
    asked = tuple(f"{path}/" for path in wanted.paths if looks_built(path))
    return {path for path in found | installed if not f"{path}/".startswith(asked)}


def _top(path: str) -> str:
    return next((f"{folder}/" for folder in sorted(parents(path)) if looks_built(folder)), path)


def _own_edits(
    journal: Journal, root: str, chains: Chains, notes: list[str]
) -> tuple[list[Edit], list[str]]:
    """The chains lead backwards. Also returns the paths that someone else has written to."""
    store = journal.store
    back = {edit.path: edit for edit in renamed_files.moved_back(store, root, chains)}
    shared = [path for path, edit in back.items() if edit.old]
    other_spellings = unlisted_twins(root, chains)
    for path in sorted(chains.keys() - back.keys()):
        chain, now = chains[path], merge.present(store, root, path)
        if path in other_spellings or (now and now.is_folder):
            now = None
        if (first := chain[0].old) and first.is_snapshot:
            chain = [chain[0]._replace(old=now)]  # of an open database, whose file says little
        without, conflict = merge.merged(store, root, now, chain)
        is_shared = len(chain) > 1 or not same(now, chain[0].old)
        if is_shared and is_of_a_job(journal, root, path):
            continue
        if not same(now, without):
            back[path] = Edit(path, now, without)
            shared += [path] if is_shared else []
        elif conflict and now:
            notes.append(f"left out {path}, which someone else has changed since")
    return sorted(without_folders(edit).reversed() for edit in back.values()), sorted(shared)


def _refs(journal: Journal, parts: Sequence[Part]) -> list[RefChange]:
    """Of the workspace's own repository. The parts lead backwards."""
    values: dict[str, tuple[str, str]] = {}
    for entry, backwards in parts:
        has_refs = any(edit.path.startswith((".git/", "../")) for edit in entry.edits)
        noted = journal.fact("refs", entry.action.id) if has_refs else None
        for repository, moved in records.read_ref_moves(noted or "{}").items():
            if repository == ".git" or repository.startswith("../"):
                for ref, (old, new) in moved.items():
                    earlier, later = (old, new) if backwards else (new, old)
                    values[ref] = earlier, values.get(ref, (earlier, later))[1]
    return [
        RefChange(ref, old, new)
        for ref, (old, new) in sorted(values.items())
        if old != new and not ref.startswith(REMOTES)
    ]
