"""Choose the groups that a change cannot affect."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import PurePosixPath

from casel.gates.affected.needs import ALL, ANY, UNTRACED, TestMap
from casel.gates.affected.python_bodies import changed_functions
from casel.gates.contents import Contents
from casel.harness.journal.paths import is_prose

# Who imports a file is surer than who calls a function, so it decides while it costs this little.
QUICK_SECONDS = 5.0
_FILES = ("100644", "100755")
_FOUND_BY_NAME = ("conftest.py", "__init__.py", "sitecustomize.py", "usercustomize.py")
_NODE_TEST = re.compile(r"\.(test|spec)\.[cm]?[jt]sx?$")

_changed_functions = cache(changed_functions)  # several maps are weighed for one change


def unaffected(known: TestMap, old: Contents, new: Contents) -> set[str]:
    """Those that passed on `old`, the map's tree, and need not run on `new`."""
    tests = known.result.having("failed", "flaky")
    passed = set(known.groups.values()) - {known.groups[case.id] for case in tests}
    paths = old.differences(new)
    for by_calls in (False, True):
        affected = users(known, [ANY]) if paths else set()
        for path in paths:
            if ALL not in affected:
                affected |= _affected_by(known, path, old, new, by_calls)
        left_out = set() if ALL in affected else passed - affected
        if known.tool != "pytest" or known.cost(known.needs.keys() - left_out) <= QUICK_SECONDS:
            break
    return left_out


def users(known: TestMap, wanted: Iterable[str]) -> set[str]:
    wanted = set(wanted)
    return {group for group, needs in known.needs.items() if any(n in needs for n in wanted)}


def _affected_by(
    known: TestMap, path: str, old: Contents, new: Contents, by_calls: bool
) -> set[str]:
    before, after = old.entries.get(path), new.entries.get(path)
    modes = {entry.mode for entry in (before, after) if entry}
    if len(modes) > 1 or not modes <= {*_FILES}:
        return {ALL}  # a link, a submodule, or a file that is now a program
    readers = users(known, [f"read:{path}", f"run:{path}"])
    if known.tool == "pytest" and path.endswith(".py"):
        names = users(known, _module_names(path, old, new))
        if before and after:
            if by_calls and ALL not in names:
                readers = _callers(known, path, old.text(path), new.text(path), readers)
            return readers | names
        if os.path.basename(path) in _FOUND_BY_NAME:
            return {ALL}
        return readers | names | _listers(known, path)
    if before and after:
        return readers if readers or is_prose(path) else {ALL}
    if after and known.tool == "pytest" and is_prose(path):
        return readers | _listers(known, path)
    if after and known.tool == "node" and _NODE_TEST.search(path):
        return readers
    return {ALL}  # no probe sees who asks whether a file exists


def _callers(known: TestMap, path: str, old: str, new: str, importers: set[str]) -> set[str]:
    functions = _changed_functions(path, old, new)
    if functions is None:
        return importers
    untraced = users(known, [UNTRACED])
    if ALL not in importers and ALL not in untraced:
        untraced &= importers
    return untraced | users(known, [f"read:{path}", *(f"call:{path}:{f}" for f in functions)])


def _listers(known: TestMap, path: str) -> set[str]:
    folders = ("/".join(folder.parts) for folder in PurePosixPath(path).parents)
    return users(known, (f"list:{folder}" for folder in folders))


def _module_names(path: str, old: Contents, new: Contents) -> Iterator[str]:
    """It may hide another module, be one that was missing, or be installed as a copy."""
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    for start in range(len(parts)):
        if start and "/".join([*parts[:start], "__init__.py"]) in new.entries:
            continue
        for end in range(start + 1, len(parts) + 1):
            if end == len(parts) or not old.holds("/".join(parts[:end])):
                yield "name:" + ".".join(parts[start:end])
