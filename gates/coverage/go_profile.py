"""Ask `go test` for a profile, and read it."""

import os
import re
from collections.abc import Iterator

from casel.gates.contents import Contents
from casel.gates.coverage.hits import ANY_TEST, LOADED, Watched

_BLOCK = re.compile(r"(?m)^(.+):(\d+)\.(\d+),(\d+)\.(\d+) \d+ (\d+)$")


def import_path(tree: Contents, path: str) -> str:
    """A file's name in a profile. Empty outside a module."""
    folder = path
    while folder:
        folder = os.path.dirname(folder)
        manifest = tree.text(os.path.join(folder, "go.mod"))
        if module := re.search(r'(?m)^\s*module\s+"?([\w./~-]+)', manifest):
            return f"{module[1]}/{os.path.relpath(path, folder or '.')}"
    return ""


def packages(tree: Contents, watched: Watched) -> list[str]:
    named = {os.path.dirname(import_path(tree, path)) for path in watched}
    return sorted(name for name in named if re.fullmatch(r"[\w./~-]+", name))


def hits(profile: str, tree: Contents, watched: Watched) -> Iterator[tuple[str, int, str]]:
    paths = {import_path(tree, path): path for path in watched}
    for name, *numbers in set(_BLOCK.findall(profile)):
        if not (path := paths.get(name)):
            continue
        first_line, first_column, last_line, last_column, count = map(int, numbers)
        yield path, LOADED, ANY_TEST
        for line, column in watched[path] if count else ():
            if (first_line, first_column) <= (line, column + 1) < (last_line, last_column):
                yield path, line, ANY_TEST
