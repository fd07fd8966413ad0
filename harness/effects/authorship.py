"""Which versions were made through casel and by nobody else.

Each such version has an origin: the person's version that the first of casel's edits started
from, or "" if casel created the file. It is casel's alone if that origin was committed.
"""

import os
from collections.abc import Collection, Iterator, Mapping

from casel.harness.effects import Findings
from casel.harness.effects.edit_set import MOVED_INTO_CACHE, EditSet
from casel.harness.journal.paths import in_git
from casel.harness.journal.timeline import Journal
from casel.sandboxes.git.folders import common_folder

JOB_OUTPUT = "job-output"  # a kind of fact


def origin(edits: EditSet, path: str, digest: str) -> str | None:
    """None for a version that casel did not make."""
    found = edits.journal.fact("origin", edits.root, path, digest)
    if found is None and is_job_output(edits, path):
        return ""
    return found


def is_casels(edits: EditSet, path: str, digest: str, *bases: str | None) -> bool:
    """One of git's `bases`, or made from one or from nothing through casel alone."""
    if digest in bases:
        return True
    first = origin(edits, path, digest)
    if first is None:
        return False
    # A base may itself be one of casel's versions, committed on the way.
    return first in ("", *bases) or any(origin(edits, path, b) == first for b in bases if b)


def is_own_output(edits: EditSet, path: str, digest: str) -> bool:
    """This very command wrote the version, and a person has let it replace that file."""
    return edits.journal.fact("output", edits.root, path, digest) == edits.command


def is_job_output(edits: EditSet, path: str) -> bool:
    """A job's command created the file, as its log, so all its versions are casel's."""
    return edits.journal.fact(JOB_OUTPUT, edits.root, path) is not None


def note_job_output(journal: Journal, root: str, paths: Collection[str]) -> None:
    journal.learn(JOB_OUTPUT, {(root, path): "" for path in paths})


def note_own_versions(journal: Journal, root: str, digests: Mapping[str, str]) -> None:
    """For versions, by path, that a job made in a checkout of casel's own."""
    journal.learn("origin", {(root, path, digest): "" for path, digest in digests.items()})


def note_applied(edits: EditSet, findings: Findings) -> None:
    origins = {path: origin(edits, path, old.digest) for path, old, _ in edits.work if old}
    replaced = {p for p, old, _ in edits.work if old and is_own_output(edits, p, old.digest)}
    note_approved(edits, replaced)
    note_moved_into_caches(edits)
    # Content that left one place may have been moved into any of the others.
    vanished = (p for p, old, new in edits.work if old and old.size and not (new and new.size))
    if any(origins[path] != "" and path not in findings.dispensable for path in vanished):
        return
    if len(edits.work) < 2 or not findings.lines_moved:
        edits.journal.learn_each("origin", _new_origins(edits, origins))


def note_moved_into_caches(edits: EditSet) -> None:
    """Someone's file is still theirs after `mv notes.txt build/`."""
    gone = {old.digest for _, old, new in edits.work if old and old.size and not new}
    moved = [(path, new.digest) for path, _, new in edits.edits if new and new.digest in gone]
    if keys := [(edits.root, path, digest) for path, digest in moved if path in edits.caches]:
        edits.journal.learn(MOVED_INTO_CACHE, dict.fromkeys(keys, ""))


def note_approved(edits: EditSet, paths: Collection[str]) -> None:
    """A generator that may replace these files once may replace its own output from then on."""
    keys = [(edits.root, path, new.digest) for path, _, new in edits.edits if new and path in paths]
    if edits.command and keys:
        edits.journal.learn("output", dict.fromkeys(keys, edits.command))


def _new_origins(
    edits: EditSet, origins: dict[str, str | None]
) -> Iterator[tuple[tuple[str, ...], str]]:
    of_git = [(edit, found) for edit in edits.edits if (found := in_git(edit.path))]
    # A stash or a merge brings in other people's work, mixed into versions that are new.
    if any(f.name.endswith("refs/stash") or (e.new and f.name == "AUTO_MERGE") for e, f in of_git):
        return
    # So does a checkout, or any version that git had before. What it hashed just now does not.
    checks_out = any(edit.new and found.name == "index" for edit, found in of_git)
    hashed = {f.name.removeprefix("objects/").replace("/", "") for edit, f in of_git if edit.new}
    objects = f"{common_folder(edits.root)}/objects"
    # Gates and imports store casel's own versions too, so being known proves nothing alone.
    uses_git = "git" in edits.command

    def came_from_git(digest: str) -> bool:
        if digest in hashed:
            return False
        return checks_out or (uses_git and os.path.exists(f"{objects}/{digest[:2]}/{digest[2:]}"))

    for path, old, new in edits.work:
        if new and new.digest and not (new.size and came_from_git(new.digest)):
            first = origins.get(path)
            if first is None:
                first = old.digest if old else ""
            yield (edits.root, path, new.digest), first
    for edit, found in of_git:
        if edit.new and not edit.old and found.is_main_head:
            yield (edits.root, found.repository, ""), ""
