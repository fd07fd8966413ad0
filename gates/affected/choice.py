"""Choose the groups that a change cannot affect."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import PurePosixPath

from casel.gates.affected.needs import ALL, ANY, UNTRACED, TestMap
from casel.gates.affected.python_bodies import changed_functions, keepers
from casel.gates.contents import Contents
from casel.harness.journal.paths import is_prose

# Who imports a file is surer than who calls a function, so it decides while it costs this little.
QUICK_SECONDS = 5.0
_FILES = ("100644", "100755")
_FOUND_BY_NAME = ("conftest.py", "__init__.py", "sitecustomize.py", "usercustomize.py")
_NODE_TEST = re.compile(r"\.(test|spec)\.[cm]?[jt]sx?$")

_changed_functions = cache(changed_functions)  # several maps are weighed for one change
_keepers = cache(keepers)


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
    if not after:
        return {ALL}  # no probe sees who asks whether a file exists
    if len(modes) > 1 or not modes <= {*_FILES}:
        return {ALL}  # a link, a submodule, or a file that is now a program
    readers = users(known, [f"read:{path}", f"run:{path}"])
    if known.tool == "pytest" and path.endswith(".py"):
        names = users(known, _module_names(path, old, new))
        if before:
            if by_calls and ALL not in names:
                readers = _callers(known, path, old, new, readers)
            return readers | names
        if os.path.basename(path) in _FOUND_BY_NAME:
            return {ALL}
        return readers | names | _listers(known, path)
    if before:
        return readers if readers or is_prose(path) else {ALL}
    if known.tool == "pytest" and is_prose(path):
        return readers | _listers(known, path)
    if known.tool == "node" and _NODE_TEST.search(path):
        return readers
    return {ALL}


def _callers(
    known: TestMap, path: str, old: Contents, new: Contents, importers: set[str]
) -> set[str]:
    functions = _changed_functions(path, old.text(path), new.text(path))
    if functions is None:
        return importers
    untraced = users(known, [UNTRACED])
    if ALL not in importers and ALL not in untraced:
        untraced &= importers
    callers = users(known, (f"call:{path}:{function}" for function in functions))
    if ALL in callers:
        return {ALL}
    return untraced | callers | users(known, [f"read:{path}", *_kept_for(known, callers, old)])


def _kept_for(known: TestMap, callers: set[str], tree: Contents) -> Iterator[str]:
    """The needs of those who may get from a cache what one of the `callers` has computed."""
    calls = {need for group in callers for need in known.needs[group] if need.startswith("call:")}
    paths = {need.removeprefix("call:").rpartition(":")[0] for need in calls}
    tree.preload(paths)
    for path in paths:
        for name, is_called in _keepers(path, tree.text(path)).items():
            if (call := f"call:{path}:{name}") in calls:
                yield call if is_called else f"run:{path}"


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
