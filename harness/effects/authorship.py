"""Which versions were made through casel and by nobody else.

Each such version has an origin: the person's version that the first of casel's edits started
from, or "" if casel created the file. It is casel's alone if that origin was committed.
"""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from casel.harness.journal.paths import in_git
from casel.sandboxes import git

if TYPE_CHECKING:
    from casel.harness.effects.measure import Effects


def origin(effects: "Effects", path: str, digest: str) -> str | None:
    """None for a version that casel did not make."""
    return effects.journal.fact("origin", effects.root, path, digest)


def is_own_output(effects: "Effects", path: str, digest: str) -> bool:
    """This very command wrote the version, and a person has let it replace that file."""
    return effects.journal.fact("output", effects.root, path, digest) == effects.command


def stowed(effects: "Effects") -> set[str]:
    """The edited paths where someone's file was moved in among caches."""
    known = effects.journal.facts("stowed")
    return {p for p, old, _ in effects.edits if old and (effects.root, p, old.digest) in known}


def note(effects: "Effects") -> None:
    """Learn from edits that have just been applied."""
    origins = {path: origin(effects, path, old.digest) for path, old, _ in effects.work if old}
    replaced = {p for p, old, _ in effects.work if old and is_own_output(effects, p, old.digest)}
    note_approved(effects, replaced)
    note_stowed(effects)
    # Content that left one place may have been moved into any of the others.
    vanished = (p for p, old, new in effects.work if old and old.size and not (new and new.size))
    if any(origins[p] != "" and p not in effects.findings.dispensable for p in vanished):
        return
    if len(effects.work) < 2 or not effects.findings.lines_moved:
        _note_origins(effects, origins)


def note_stowed(effects: "Effects") -> None:
    gone = {old.digest for _, old, new in effects.work if old and old.size and not new}
    moved = [(p, new.digest) for p, _, new in effects.edits if new and new.digest in gone]
    if keys := [(effects.root, path, digest) for path, digest in moved if path in effects.caches]:
        effects.journal.learn("stowed", dict.fromkeys(keys, ""))


def note_approved(effects: "Effects", paths: Collection[str]) -> None:
    """A generator that may replace these files once may replace its own output from then on."""
    keys = [(effects.root, p, new.digest) for p, _, new in effects.edits if new and p in paths]
    if effects.command and keys:
        effects.journal.learn("output", dict.fromkeys(keys, effects.command))


def _note_origins(effects: "Effects", origins: dict[str, str | None]) -> None:
    of_git = [(edit, found) for edit in effects.edits if (found := in_git(edit.path))]
    # A stash or a merge brings in other people's work, mixed into versions that are new.
    if any(f.name.endswith("refs/stash") or (e.new and f.name == "AUTO_MERGE") for e, f in of_git):
        return
    # So does a checkout, or any version that git had before. What it hashed just now does not.
    checks_out = any(edit.new and found.name == "index" for edit, found in of_git)
    hashed = {found.name[8:].replace("/", "") for edit, found in of_git if edit.new}
    objects = f"{git.common_folder(effects.root)}/objects"

    def is_new(digest: str) -> bool:
        # Gates and imports store casel's own versions too, so being known proves nothing alone.
        known = "git" in effects.command and os.path.exists(f"{objects}/{digest[:2]}/{digest[2:]}")
        from_git = checks_out or known
        return digest in hashed or not from_git

    facts: dict[tuple[str, ...], str] = {}
    for path, old, new in effects.work:
        if new and new.digest and (not new.size or is_new(new.digest)):
            earlier = origins.get(path)
            first = (old.digest if old else "") if earlier is None else earlier
            facts[effects.root, path, new.digest] = first
    for edit, found in of_git:
        if edit.new and not edit.old and found[1:] == ("", "HEAD"):
            facts[effects.root, found.repository, ""] = ""
    effects.journal.learn("origin", facts)
