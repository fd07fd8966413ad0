"""What an action did to git's refs, in terms that outlast `git gc`.

Git packs refs, merges reftables and prunes objects when it likes, so the files that an action
wrote say little later on. The journal notes each ref's old and new value, and keeps a pack of the
objects that only the old values held.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from casel.harness.journal.conflicts import ConflictError, holds
from casel.harness.journal.git_states import GitState, rebuild
from casel.harness.journal.history import Part
from casel.harness.journal.paths import in_git, looks_built, on_disk
from casel.harness.journal.records import RefMoves, read_ref_moves, write_ref_moves
from casel.harness.journal.store import Edit, Store, Version, same
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.text import first_few
from casel.sandboxes import debug
from casel.sandboxes.files import walk
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.refs import STASH, head

Moves = dict[str, tuple[str, str]]
REMOTES = "refs/remotes/"
_REF_FILES = ("refs/", "reftable/", "packed-refs")


def remember(journal: Journal, entry: Entry) -> None:
    """Call it once the action's edits are in the workspace."""
    id, moves = entry.action.id, RefMoves()
    if any("/refs/heads/" in edit.path for edit in entry.edits):
        journal.learn("head", {(id,): ascii(head(entry.root))})
    for repository, before, after in _states(journal.store, entry.root, entry.edits):
        try:
            old, new = _values(before), _values(after)
            moves[repository] = {
                ref: (old.get(ref, ""), new.get(ref, ""))
                for ref in old.keys() | new.keys()
                if old.get(ref) != new.get(ref) or ref == "HEAD"
            }
            _keep_objects(journal, [id], repository, before, after)
        except GitError as error:  # the action may have broken the repository; its files say how
            debug.log("journal", "the refs of %s were not noted: %s", repository, error)
    if moves:
        journal.learn("refs", {(id,): write_ref_moves(moves)})


def keep_objects(journal: Journal, ids: Sequence[str], root: str, edits: Sequence[Edit]) -> None:
    """Keep, for these actions, the objects that the edits have just left unreachable."""
    for repository, before, after in _states(journal.store, root, edits):
        with suppress(GitError):
            _keep_objects(journal, ids, repository, before, after)


def restore_objects(journal: Journal, root: str, ids: Iterable[str]) -> None:
    """Give git back those that it has pruned since."""
    store, packs = journal.store, dict[str, set[str]]()
    for id in ids:
        for (_, _, repository, _), digest in journal.facts("kept", "objects", id).items():
            packs.setdefault(repository, set()).add(digest)
    for repository, digests in packs.items():
        state = GitState(os.path.normpath(on_disk(root, repository)))
        with suppress(GitError):  # a ref to what is missing is refused later
            if state.exists:
                state.git.objects.unpack(*map(store.read, filter(store.has, digests)))


def translated(journal: Journal, root: str, parts: Sequence[Part], notes: list[str]) -> list[Edit]:
    """The parts' steps, with those of ref files replaced by what moves the same refs today."""
    store, steps = journal.store, [step for part in parts for step in part.steps]
    for repository in {r for step in steps if (r := _ref_storage(step.path))}:
        state = GitState(os.path.normpath(on_disk(root, repository)))
        each = [_moves(journal, part.entry, repository) for part in parts]
        of_refs = [step for step in steps if _ref_storage(step.path) == repository]
        if not state.exists or None in each:
            continue
        if state.has_reftable and all(holds(store, root, s.path, s.old) for s in of_refs):
            continue  # the tables themselves also restore the logs and the stash
        known = [
            {ref: (new, old) for ref, (old, new) in moves.items()} if part.backwards else moves
            for part, moves in zip(parts, each, strict=True)
            if moves
        ]
        steps = [step for step in steps if _ref_storage(step.path) != repository]
        now = _values(state)
        if fetched := _fetched_since(known, now):
            names = first_few(sorted(fetched), 1).removeprefix(REMOTES)
            notes.append(f"left alone what a later fetch or push has moved: {names}")
            known = [{ref: moves[ref] for ref in moves.keys() - fetched} for moves in known]
        steps += _edits_for(store, repository, state, _still_to_move(now, _net(known)))
    return steps


def _ref_storage(path: str) -> str | None:
    """The repository, if the path is one of those in which it keeps its refs."""
    found = in_git(path)
    if found and not found.worktree and found.name.startswith(_REF_FILES):
        return found.repository
    return None


def _states(
    store: Store, root: str, edits: Sequence[Edit]
) -> Iterator[tuple[str, GitState, GitState]]:
    """Before and after, for each repository that was there and whose refs or index are edited."""
    old_files: dict[str, dict[str, Version | None]] = {}
    touched = set()
    for path, old, _ in edits:
        found = in_git(path)
        if found and found.name and not found.name.startswith("objects"):
            old_files.setdefault(found.repository, {})[found.worktree + found.name] = old
            if _ref_storage(path) or (old and found.name in ("index", "HEAD", "logs/refs/stash")):
                touched.add(found.repository)
    for repository in sorted(touched):
        after = GitState(os.path.normpath(on_disk(root, repository)))
        is_new = old_files[repository].get("HEAD", True) is None
        if after.exists and not is_new and not looks_built(repository):
            with store.scratch.session():
                scratch = store.scratch.new_path()
                rebuild(after.folder, old_files[repository], store, scratch)
                yield repository, GitState(scratch), after


def _values(state: GitState) -> dict[str, str]:
    """As `Refs.set_exactly` takes them.

    HEAD, and the stash's older entries, are among them only where they are no files of their own.
    """
    values = {
        name: f"ref: {ref.points_to}" if ref.points_to else ref.id
        for name, ref in state.refs.items()
    }
    if state.has_reftable:
        target = state.git.refs.target()
        values["HEAD"] = f"ref: {target}" if target else state.git.refs.commit("HEAD")
        if STASH in values:
            values[STASH] = state.git.refs.stash_log()
    return values


def _keep_objects(
    journal: Journal, ids: Sequence[str], repository: str, before: GitState, after: GitState
) -> None:
    tips = after.tips
    have = set(tips.values())
    if commit := tips.get("main-worktree/HEAD"):
        have.add(f"{commit}^{{tree}}")
    asked = [*(set(before.tips.values()) - have), *(f"^{id}" for id in have)]
    lost = set(before.git.objects.reachable(asked, partial_clone=before.is_partial_clone))
    if lost:
        lost -= {entry.id for entry in after.git.index.entries()}
    if lost:
        pack = before.git.objects.pack_exactly(sorted(lost))
        digest = journal.store.put(pack)
        journal.learn("kept", {("objects", id, repository, digest): digest for id in ids})


def _moves(journal: Journal, entry: Entry, repository: str) -> Moves | None:
    """None where they are not known."""
    edits = [edit for edit in entry.edits if _ref_storage(edit.path) == repository]
    if not edits:
        return {}
    if noted := journal.fact("refs", entry.action.id):
        return read_ref_moves(noted).get(repository)
    # A journal of format 1 has only the files, which tell all if each ref had one on both sides.
    moves = {}
    for path, old, new in edits:
        ref = path.removeprefix(f"{repository}/")
        if not (ref.startswith("refs/") and old and new and old.is_file and new.is_file):
            return None
        before, after = (os.fsdecode(journal.store.read(v.digest)).strip() for v in (old, new))
        if not before or not after:
            return None
        moves[ref] = before, after
    return moves


def _fetched_since(each: Sequence[Moves], now: Mapping[str, str]) -> set[str]:
    """The remote-tracking refs that moved between these moves, or after them.

    They only mirror a remote, and editors and remembered pushes move them at any time.
    """
    values, found = dict(now), set()
    for moves in each:
        for ref, (old, new) in moves.items():
            if ref.startswith(REMOTES):
                if values.get(ref, "") != old:
                    found.add(ref)
                values[ref] = new
    return found


def _net(each: Sequence[Moves]) -> Moves:
    net: Moves = {}
    for moves in each:
        for ref, (old, new) in moves.items():
            first, last = net.get(ref, (old, old))
            if last != old:
                raise ConflictError([ref])
            net[ref] = first, new
    return net


def _still_to_move(now: Mapping[str, str], moves: Moves) -> dict[str, str]:
    wanted = {ref: new for ref, (old, new) in moves.items() if old != new != now.get(ref, "")}
    conflicts = [ref for ref in wanted if now.get(ref, "") != moves[ref][0]]
    if "HEAD" in moves and "HEAD" not in wanted:
        heads = {moves["HEAD"][1], now["HEAD"]}
        if len(heads) > 1 and any(f"ref: {ref}" in heads for ref in wanted):
            conflicts.append("HEAD")
    if conflicts:
        raise ConflictError(sorted(conflicts))
    return wanted


def _edits_for(
    store: Store, repository: str, state: GitState, wanted: dict[str, str]
) -> list[Edit]:
    """Git moves the refs in a copy, and the copy's changes are applied like any others."""
    if not wanted:
        return []
    rebuild(state.folder, {}, store, scratch := store.scratch.new_path())
    before, copy = _ref_files(store, scratch), GitState(scratch)
    if _values(copy) != _values(state):
        raise ConflictError(sorted(wanted))
    # Deletions first: `a/b` may take the place of `a`.
    for ref, value in sorted(wanted.items(), key=lambda move: bool(move[1])):
        try:
            if ref == STASH and copy.has_reftable:
                copy.git.refs.set_stash_log(value)
            else:
                copy.git.refs.set_exactly(ref, value)
        except GitError as error:
            raise ConflictError([ref], f"cannot be moved back ({error.first_line})") from None
    after, edits = _ref_files(store, scratch), []
    for name in before.keys() | after.keys():
        old, new = before.get(name), after.get(name)
        if not same(old, new):
            # The copy's modes are not the repository's.
            if old and (real := store.identify(f"{state.folder}/{name}")):
                old = old._replace(mode=real.mode)
            if new and new.is_file:
                new = store.identify(f"{scratch}/{name}", keep=True)
            edits.append(Edit(f"{repository}/{name}", old, new))
    return edits


def _ref_files(store: Store, folder: str) -> dict[str, Version | None]:
    paths = [entry.path for name in ("refs", "reftable") for entry in walk(f"{folder}/{name}")]
    paths.append(f"{folder}/packed-refs")
    return {path.removeprefix(f"{folder}/"): store.identify(path) for path in paths}
