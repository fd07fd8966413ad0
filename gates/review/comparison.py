"""Tell what became of each of the base's tests in the candidate."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

from casel.gates.contents import Contents
from casel.gates.review.change import Change
from casel.gates.source.assertions import Strength, assertions_in
from casel.gates.source.nodes import Node
from casel.gates.source.tests import bodies
from casel.gates.verdicts.results import Case, function_of


class Comparison:
    def __init__(self, change: Change) -> None:
        self.change = change

    @cached_property
    def _old(self) -> dict[str, list[Node]]:
        return self._bodies(self.change.base)

    @cached_property
    def _new(self) -> dict[str, list[Node]]:
        return self._bodies(self.change.candidate)

    def _bodies(self, contents: Contents) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = defaultdict(list)
        for path in self.change.paths:
            if path.endswith(".rs") or self.change.is_test(path):
                for name, functions in bodies(contents.source(path)).items():
                    found[name] += functions
        return dict(found)

    def successors(self, before: Sequence[Case], after: Sequence[Case]) -> dict[str, Case]:
        """For each earlier test, what it became: itself, moved, parametrised anew or renamed."""
        free = {case.id: case for case in after if not case.is_suite}
        found = {case.id: free.pop(case.id) for case in before if case.id in free}
        keys: list[Callable[[Case, bool], Hashable]] = [
            lambda case, _: case.name,
            lambda case, _: function_of(case.name),
            self._code_of,
        ]
        for key in keys:
            if not (gone := [c for c in before if c.id not in found and not c.is_suite]):
                break
            offers = defaultdict(list)
            for case in sorted(free.values(), key=lambda case: case.status != "skipped"):
                offers[key(case, True)].append(case)
            for case in sorted(gone, key=lambda case: case.status == "skipped"):
                if (wanted := key(case, False)) and offers[wanted]:
                    found[case.id] = free.pop(offers[wanted].pop().id)
        for case in before:
            if case.id not in found and (longer := self._extension(case, free.values())):
                found[case.id] = free.pop(longer.id)
        return found

    def _extension(self, case: Case, offers: Iterable[Case]) -> Case | None:
        """A test that does all that `case` did, and then more."""
        old = self._old.get(function_of(case.name), ())
        if len(old) != 1 or not _asserts(old[0]):
            return None
        start = _steps(old[0])
        for offer in offers:
            new = self._new.get(function_of(offer.name), ())
            if any(_steps(function)[: len(start)] == start for function in new):
                return offer
        return None

    def _code_of(self, case: Case, is_new: bool) -> Hashable:
        """The same when a test is formatted, gets comments or hints, or moves into a class."""
        functions = (self._new if is_new else self._old).get(function_of(case.name), ())
        return frozenset(function.body.shape for function in functions)

    def is_emptied(self, name: str) -> bool:
        old, new = self._old.get(name, ()), self._new.get(name, ())
        if [function.shape for function in old] == [function.shape for function in new]:
            return False
        lost = sum(map(_asserts, old)) > sum(map(_asserts, new))
        return lost and sum(map(_is_empty, new)) > sum(map(_is_empty, old))


def _steps(function: Node) -> list[int]:
    return [statement.shape for statement in function.body.children]


def _asserts(function: Node) -> bool:
    return any(each.strength > Strength.CONSTANT for each in assertions_in(function))


def _is_empty(function: Node) -> bool:
    """It neither asserts nor calls anything."""
    idle = [assertion.node for assertion in assertions_in(function)]
    calls = function.body.walk("call")
    return not _asserts(function) and all(any(map(call.is_within, idle)) for call in calls)
