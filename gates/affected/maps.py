"""The stored maps of one check: its latest few, since a gate goes back and forth between trees."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from casel.gates.affected.choice import unaffected
from casel.gates.affected.needs import TestMap
from casel.gates.contents import Contents
from casel.sandboxes.files import remove_tree, write_file
from casel.sandboxes.git.process import GitError

_MOST_MAPS = 6
_MOST_CHECKS = 24  # each change of a check or of its dependencies starts anew


class Plan(NamedTuple):
    known: TestMap
    old: Contents  # the map's tree
    left_out: frozenset[str]


class Maps:
    def __init__(self, folder: Path, key: str) -> None:
        self._folder = folder / key

    @property
    def tracing_disturbs(self) -> bool:
        return (self._folder / "disturbs").exists()

    def note_that_tracing_disturbs(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / "disturbs").touch()

    def plan(self, new: Contents) -> Plan | None:
        """The one that saves most. None if nothing can be left out."""
        best = max(self._plans(new), key=lambda plan: plan[0], default=None)
        if not best:
            return None
        with suppress(OSError):
            os.utime(self._folder / f"{best[1].known.tree}.json")
        return best[1]

    def _plans(self, new: Contents) -> Iterator[tuple[tuple[int, float], Plan]]:
        for file in _latest_first(self._folder, "*.json"):
            try:
                known = TestMap.from_json(json.loads(file.read_bytes()))
                old = Contents(new.root, known.tree)
                left_out = unaffected(known, old, new)
            except (OSError, ValueError, LookupError, TypeError, AttributeError, GitError):
                continue  # git has pruned its tree, or another release wrote it
            if left_out:
                # Counted in tests, since the maps' times come from different runs.
                tests = sum(group in left_out for group in known.groups.values())
                yield (
                    (tests, -known.cost(known.needs.keys() - left_out)),
                    Plan(known, old, frozenset(left_out)),
                )

    def put(self, known: TestMap) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        write_file(str(self._folder / f"{known.tree}.json"), json.dumps(known.as_json()).encode())
        old_maps = _latest_first(self._folder, "*.json")[_MOST_MAPS:]
        for path in [*old_maps, *_latest_first(self._folder.parent, "*")[_MOST_CHECKS:]]:
            remove_tree(str(path))


def _latest_first(folder: Path, pattern: str) -> list[Path]:
    times = {}
    for path in folder.glob(pattern):
        with suppress(FileNotFoundError):  # another gate has removed it
            times[path] = path.stat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)
