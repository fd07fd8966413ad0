"""What the collectors are asked to watch, and what they saw."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# For each file, where its statements start: the line from 1, and the column in bytes from 0.
Watched = Mapping[str, Sequence[tuple[int, int]]]

LOADED = 0  # in place of a line: the file was loaded, so its other lines were measured
ANY_TEST = ""  # in place of a test: the collector cannot tell which it was


class Coverage:
    """Of one check. A test is named by its id under pytest, and by its file under Node."""

    def __init__(self, hits: Iterable[tuple[str, int, str]] = ()) -> None:
        self._tests: dict[str, dict[int, set[str]]] = {}
        for path, line, test in hits:
            self._tests.setdefault(path, {}).setdefault(line, set()).add(test)

    def __bool__(self) -> bool:
        return bool(self._tests)

    def has_loaded(self, path: str) -> bool:
        return path in self._tests

    def tests_of(self, path: str, lines: Iterable[int]) -> set[str]:
        return {test for line in lines for test in self._tests.get(path, {}).get(line, ())}

    def as_json(self) -> list[Any]:
        return [
            [path, line, sorted(tests)]
            for path, lines in self._tests.items()
            for line, tests in lines.items()
        ]

    @classmethod
    def from_json(cls, data: Iterable[Any]) -> "Coverage":
        return cls((path, line, test) for path, line, tests in data for test in tests)
