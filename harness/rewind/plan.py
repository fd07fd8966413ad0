"""The edits that make a set of moves in the workspace as it is today."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from casel.harness.effects.edit_set import EditSet
from casel.harness.jobs import registry
from casel.harness.jobs.own_files import is_of_a_job
from casel.harness.journal import history, net, refs, temporary
from casel.harness.journal.conflicts import ConflictError, holds
from casel.harness.journal.history import Move
from casel.harness.journal.paths import (
    in_git,
    is_git_index,
    is_incidental,
    is_temporary,
    on_disk,
)
from casel.harness.journal.store import Edit, Version, same
from casel.harness.journal.timeline import Journal
from casel.harness.rewind import merge, renamed_files
from casel.harness.text import first_few
from casel.sandboxes.files import open_elsewhere

Chains = dict[str, list[Edit]]
_BRANCH_SECTION = rb'(?m)^\[branch ".*"\]\n(?:\t\w.*\n)*'  # as git writes it


class MergeConflictError(ConflictError):
    """A three-way merge was tried."""


class Plan(NamedTuple):
    edits: list[Edit]
    instead: list[Edit]  # for the paths that are merged, or left alone; see `history.replaced`
    notes: list[str]
    done: Sequence[str] = ()  # the paths that someone has already made as they are to be


def plan(
    journal: Journal,
    moves: Sequence[Move],
    instead: Sequence[Edit] = (),
    *,
    merges: bool = False,
    spares_output: bool = False,
) -> Plan:
    """Raises ConflictError. With `spares_output`, what jobs and builds have written is none."""
    store, root = journal.store, moves[0].entry.root
    parts, notes = history.parts_of(moves), list[str]()
    refs.restore_objects(journal, root, [move.entry.action.id for move in moves])
    steps: Sequence[Edit]
    if moves[0].entry.state == "dropped":  # git has none of its objects, so no ref can move first
        steps = moves[0].entry.edits
    else:
        steps = history.replaced(refs.translated(journal, root, parts, notes), instead)
    chains = chains_now(journal, moves, steps, notes)
    for path in [p for p, chain in chains.items() if _are_stale_upstreams(journal, root, chain)]:
        notes.append(f"left alone the branches' settings in {path}, which has changed since")
        del chains[path]
    made = {edit.path: edit for edit in instead}
    if spares_output or merges:
        changed = {p: chain for p, chain in chains.items() if _has_changed(journal, root, chain)}
        for path in _output(journal, root, chains, changed, notes):
            made[path] = Edit(path, None, None)
            del chains[path]
            changed.pop(path, None)
        for edit in _merged(journal, root, chains, changed, notes) if merges else ():
            made[edit.path], chains[edit.path] = edit, [edit]
    if interrupted := sorted(path for path, chain in chains.items() if len(chain) > 1):
        raise ConflictError(interrupted)
    wanted = [edit for (edit,) in chains.values() if not same(edit.old, edit.new)]
    in_use: list[str] = []
    edits = temporary.applicable(store, net.possible(store, root, wanted, notes), in_use)
    notes += [f"{path} stays as it is: it has changed since, or is in use" for path in in_use[:3]]
    skipped = {edit.path for edit in wanted} - {edit.path for edit in edits}
    done = [
        path
        for path in sorted(skipped)
        if not (in_git(path) or is_temporary(path) or is_incidental(path))
        if holds(store, root, path, chains[path][0].new)
    ]
    return Plan(edits, list(made.values()), notes, done)


def chains_now(
    journal: Journal, moves: Sequence[Move], steps: Iterable[Edit], notes: list[str]
) -> Chains:
    """The steps of each path, under the name that its file has now."""
    store, first = journal.store, moves[0].entry
    chains = net.by_path(store, first.root, steps)
    since = min((event.time for event in journal.events(id=first.action.id)), default=0)
    single = [c[0] for c in chains.values() if len(c) == 1 and not same(c[0].old, c[0].new)]
    followed = renamed_files.follow(store, first.root, single, int(since * 1e9), notes)
    return {e.path: [e] for e in followed} | {p: c for p, c in chains.items() if len(c) > 1}


def _are_stale_upstreams(journal: Journal, root: str, chain: list[Edit]) -> bool:
    """Whether the steps edit only branches' settings, in a git config that others wrote to too.

    `git push -u` does that under a remembered rule, where the journal does not see it.
    """
    store, (path, old, new) = journal.store, chain[0]
    if not (found := in_git(path)) or found.name != "config":
        return False
    if len(chain) == 1 and any(holds(store, root, path, version) for version in (old, new)):
        return False

    def the_rest(version: Version | None) -> bytes | None:
        if version and version.is_file and store.can_read(version.digest):
            return re.sub(_BRANCH_SECTION, b"", store.read(version.digest))
        return None

    sides = ((the_rest(step.old), the_rest(step.new)) for step in chain)
    return all(before is not None and before == after for before, after in sides)


def _has_changed(journal: Journal, root: str, chain: list[Edit]) -> bool:
    """Whether someone else wrote to a file between the steps, or after them."""
    path, old, new = chain[0]
    if is_temporary(path) or is_incidental(path) or (in_git(path) and not is_git_index(path)):
        return False
    if len(chain) > 1:
        return True
    if all(not version or version.is_folder for version in (old, new)):
        return False
    return not holds(journal.store, root, path, old) and not holds(journal.store, root, path, new)


def _output(
    journal: Journal, root: str, chains: Chains, changed: Chains, notes: list[str]
) -> set[str]:
    """The files that a job is writing, and the build output that was made anew."""
    of_jobs = {path for path in changed if is_of_a_job(journal, root, path)}
    if registry.any_running(journal.folder, root):
        deleted = (path for path, chain in chains.items() if not chain[-1].new)
        files = {path for path in (*changed, *deleted) if not in_git(path)}
        of_jobs |= {path for path in files if open_elsewhere(on_disk(root, path), for_writing=True)}
    built = EditSet(journal, root, [chain[0] for chain in changed.values()]).caches - of_jobs
    for paths, why in ((of_jobs, "a job writes"), (built, "a tool has rewritten")):
        if paths:
            notes.append(f"left alone what {why}: {first_few(sorted(paths), 1, 'file')}")
    return of_jobs | built


def _merged(
    journal: Journal, root: str, chains: Chains, changed: Chains, notes: list[str]
) -> list[Edit]:
    store = journal.store
    edits = renamed_files.moved_back(store, root, chains)
    conflicts = {}
    for path in sorted(changed.keys() - {edit.path for edit in edits}):
        now = merge.present(store, root, path)
        version, conflict = merge.merged(store, root, now, changed[path])
        if conflict:
            conflicts[path] = conflict
        edits.append(Edit(path, now, version))
    if conflicts:
        named = [f"{path} ({why})" for path, why in conflicts.items()]
        raise MergeConflictError(named, "cannot be merged")
    if names := [edit.path for edit in edits if edit.new]:
        notes.append(f"merged with the other edits in {first_few(names, 3, 'file')}")
    return edits
