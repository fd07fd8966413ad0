"""Have a check run only some of its tests, whatever command it starts them with."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from casel.gates.contents import matcher
from casel.gates.coverage.addition import Addition
from casel.gates.coverage.hits import ANY_TEST
from casel.gates.mutants.changed import Changed

_NODE_TESTS = ("*.test.*", "*.spec.*", "*_test.*", "*-test.*", "test-*", "!*.snap")


class Selection(NamedTuple):
    """With no field set, all tests."""

    pytest: tuple[str, ...] = ()  # ids of tests, and paths of files
    go: tuple[str, ...] = ()  # names of test functions
    left_out: tuple[str, ...] = ()  # test files that are taken out of the tree


ALL = Selection()


class TestFiles(NamedTuple):
    all: Sequence[str]  # with their helpers
    changed: Mapping[str, Collection[str]]  # each with its changed functions
    reported: Collection[str]  # those that a report names


def stages(changed: Changed, covering: Collection[str], files: TestFiles) -> list[Selection]:
    """First the tests that are most likely to notice, and last all that may run the code."""
    is_known = bool(covering) and ANY_TEST not in covering
    named = sorted(set(covering) - {ANY_TEST})
    near = [t for t in named if any(f.endswith(t.partition("::")[0]) for f in files.changed)]
    language = changed.parsed.language
    if language == "python":
        guessed = [f for f in files.changed if f.endswith(".py") and f in files.reported]
        first = Selection(pytest=tuple(near or named or guessed))
        last = Selection(pytest=tuple(named)) if is_known else ALL
    elif language == "go":
        first, last = _go(changed.path, files), ALL
    elif language == "rust":
        first = last = ALL
    else:
        first = _node(near or named or files.changed, files)
        last = _node(named, files) if is_known else ALL
    return [last] if first in (last, ALL) else [first, last]


def _node(kept: Collection[str], files: TestFiles) -> Selection:
    is_named_so = matcher(_NODE_TESTS)
    tests = [
        path
        for path in files.all
        if path.endswith(("js", "ts", "sx")) and (path in files.reported or is_named_so(path))
    ]
    if not any(path in kept for path in tests):
        return ALL
    return Selection(left_out=tuple(path for path in tests if path not in kept))


def _go(path: str, files: TestFiles) -> Selection:
    names = {
        (os.path.dirname(file), name)
        for file, functions in files.changed.items()
        for name in functions
        if file.endswith("_test.go") and name.startswith(("Test", "Example", "Fuzz"))
    }
    folders = {os.path.dirname(path), *(folder for folder, _ in names)}
    others = [f for f in files.all if f.endswith("_test.go") and os.path.dirname(f) not in folders]
    return Selection(go=tuple(sorted({name for _, name in names})), left_out=tuple(others))


class Chooser(Addition):
    def __init__(self, selection: Selection, stop_early: bool) -> None:
        self._selection = selection
        self._stop_early = stop_early

    def prepare(self, folder: Path, seen_as: str, root: str) -> dict[str, str]:
        variables, selection = {}, self._selection
        pytest, go = (["-x"], ["-failfast"]) if self._stop_early else ([], [])
        if selection.pytest:
            plugin = Path(__file__).with_name("pytest_selection.py")
            shutil.copy(plugin, folder / "casel_selection.py")
            (folder / "chosen").write_text("\n".join(selection.pytest), "utf-8", "replace")
            variables["PYTHONPATH"] = seen_as
            pytest.append("-p casel_selection")
        if selection.go:
            go.append(f"-run=^({'|'.join(selection.go)})$")
        if pytest:
            variables["PYTEST_ADDOPTS"] = " ".join(pytest)
        return variables | {"GOFLAGS": " ".join(["-vet=off", *go])}
