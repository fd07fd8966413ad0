"""Whether a command's text accounts for what changed while it ran in place."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from casel.harness.effects.edit_set import EditSet
from casel.harness.journal.paths import in_git, is_git_object, is_incidental, parent_of
from casel.sandboxes.names import folded, ignores_case

_WORD = re.compile(r"[^\s'\"`;|&<>(),=]+")
SCRIPTS = (".sh", ".py", ".js")
_MOST_BYTES = 100_000


def names_in(root: str, command: str, cwd: str) -> set[str]:
    """The words of the command and of the scripts in it, with paths split into their parts."""
    words = set(_WORD.findall(command))
    for script in [word for word in words if word.endswith(SCRIPTS)]:
        if os.path.isfile(file := os.path.join(root, cwd, script)):
            with suppress(OSError), open(file, errors="replace") as source:
                words.update(_WORD.findall(source.read(_MOST_BYTES)))
    return {part for word in words for part in word.split("/")}


def unexplained_path(effects: EditSet, command: str, cwd: str) -> str | None:
    return next(unexplained_paths(effects, command, cwd), None)


def unexplained_paths(effects: EditSet, command: str, cwd: str) -> Iterator[str]:
    """Changed paths that neither the command nor a script in it names. They may be a person's."""
    names = names_in(effects.root, command, cwd)
    if ignores_case(effects.root):
        typed = set(map(folded, names))
        names |= {n for n in map(os.path.basename, effects.by_path) if folded(n) in typed}
    for path, _, _ in effects.work:
        # A folder that is made, moved or deleted takes its files along.
        while os.path.basename(path) not in names and parent_of(path) in effects.by_path:
            path = parent_of(path)
        if os.path.basename(path) not in names:
            yield path
    if names.isdisjoint(("git", ".git")):
        for path in effects.by_path:
            if in_git(path) and not (is_incidental(path) or is_git_object(path)):
                yield path
