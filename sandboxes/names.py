"""Names on disks that ignore case or Unicode normal form, as those of macOS and Windows do.

Such a disk finds a file under many spellings, and lists it under one. casel records the listed one,
so a change of spelling is a removal and a creation.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from casel.sandboxes.files import write_file


def folded(path: str) -> str:
    """Equal for all spellings that some disk takes for one name."""
    if path.isascii():
        return path.lower()
    from unicodedata import normalize

    return normalize("NFC", normalize("NFD", path).upper().casefold())


def has_other_spellings(path: str) -> bool:
    """Whether the disk finds this very entry under another name. False if the name has no other."""
    folder, name = os.path.split(path)
    others = {os.fsdecode(os.fsencode(name).swapcase())}
    if not name.isascii():
        from unicodedata import normalize

        others |= {name.swapcase(), normalize("NFC", name), normalize("NFD", name)}
    found = {other for other in others - {name} if os.path.lexists(f"{folder}/{other}")}
    if not found or not os.path.lexists(path):
        return False
    listed = _listed(folder)
    return bool(listed) and not listed >= {name, *found}


def ignores_case(folder: str) -> bool:
    """Going by the first name in it that has a case; else, by its parent."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.isascii() and entry.name != entry.name.swapcase():
                return has_other_spellings(entry.path)
    return folder != "/" and ignores_case(os.path.dirname(folder))


def real_path(path: str) -> str:
    """As `os.path.realpath`, with each name that exists spelled as its folder lists it."""
    return as_listed(os.path.realpath(path))


def as_listed(path: str) -> str:
    """For an absolute, normalised path. Links stay."""
    spelled = ""
    for name in filter(None, path.split("/")):
        if has_other_spellings(f"{spelled}/{name}"):
            listed, key = _listed(spelled), folded(name)
            if name not in listed:
                name = next((other for other in listed if folded(other) == key), name)
        spelled += f"/{name}"
    return spelled or "/"


def unlisted_twins(root: str, paths: Iterable[str]) -> set[str]:
    """Of paths that differ only in spelling, those that the disk does not list; and what is below.

    Around `mv Readme.md README.md`, both names find the file, but only one of them is there.
    """
    paths = list(paths)
    if len(set(map(folded, paths))) == len(paths):
        return set()
    first: dict[str, str] = {}
    twins: set[str] = set()
    for path in paths:
        if (other := first.setdefault(folded(path), path)) != path:
            twins |= {path, other}
    listed = cache(_listed)
    unlisted: set[str] = set()
    for path in sorted(paths):
        if os.path.dirname(path) in unlisted:
            unlisted.add(path)
        elif path in twins:
            folder, name = os.path.split(os.path.join(root, path))
            if name not in listed(folder):
                unlisted.add(path)
    return unlisted


def can_mirror(source: str, state: str) -> bool:
    """Whether names in a copy of `source` under the folder `state` would behave as they do there.

    A copy that is stricter about normal forms will do: a name in the other form is rare, and is a
    conflict when it is applied.
    """
    return ignores_case(source) == ignores_case(state) and not _merges_forms(source, state)


def merges_names(source: str, state: str) -> bool:
    """Whether two files of `source` could be one in a copy under the folder `state`."""
    return (ignores_case(state) and not ignores_case(source)) or _merges_forms(source, state)


def _merges_forms(source: str, state: str) -> bool:
    of_source, of_state = os.stat(source), os.stat(state)
    if of_source.st_dev == of_state.st_dev:
        return False
    # Finding out takes a write, which a watcher of the workspace should not see at each command.
    answer = f"{state}/normal-forms-{of_source.st_dev}-{of_state.st_dev}"
    with suppress(FileNotFoundError):
        return os.path.getsize(answer) > 0
    merges = _ignores_form(state) and not _ignores_form(source)
    write_file(answer, b"merged" if merges else b"")
    return merges


def _ignores_form(folder: str) -> bool:
    start = os.fsencode(f"{folder}/.casel-probe-{os.getpid()}-")
    composed, decomposed = start + "\u00e9".encode(), start + "e\u0301".encode()
    try:
        os.mkdir(composed)
    except OSError:  # it is read-only, or takes no such name
        return False
    try:
        return os.path.lexists(decomposed)
    finally:
        os.rmdir(composed)


def _listed(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder or "/"))
    except OSError:
        return set()
