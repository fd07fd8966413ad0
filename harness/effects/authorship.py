"""Which versions were made through casel and by nobody else.

Each such version has an origin: the person's version that the first of casel's edits started
from, or "" if casel created the file. It is casel's alone if that origin was committed.
"""

from collections.abc import Sequence

from casel.harness.journal.paths import in_git
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import Journal


def origin(journal: Journal, root: str, path: str, digest: str) -> str | None:
    """None for a version that casel did not make."""
    return journal.fact("origin", root, path, digest)


def note(journal: Journal, root: str, work: Sequence[Edit], edits: Sequence[Edit]) -> None:
    origins = {
        path: origin(journal, root, path, old.digest) for path, old, _ in work if old is not None
    }
    # Content that vanished from one place may have been moved into any of the others.
    if any(old and not (new and new.size) and origins[path] != "" for path, old, new in work):
        return
    of_git = [(edit, found) for edit in edits if edit.new and (found := in_git(edit.path))]
    if any(found.name.endswith("refs/stash") for edit in edits if (found := in_git(edit.path))):
        return
    # Git checks out other people's work. What it hashed just now is no such thing.
    checks_out = any(found.name == "index" for _, found in of_git)
    hashed = {found.name[8:].replace("/", "") for _, found in of_git}
    facts: dict[tuple[str, ...], str] = {}
    for path, old, new in work:
        if new and new.digest and (not checks_out or new.digest in hashed):
            earlier = origins.get(path)
            facts[root, path, new.digest] = (
                (old.digest if old else "") if earlier is None else earlier
            )
    for edit, found in of_git:
        if not edit.old and found[1:] == ("", "HEAD"):
            facts[root, found.repository, ""] = ""
    journal.learn("origin", facts)
