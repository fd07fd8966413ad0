"""Tell what became of each of the base's tests in the candidate."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

from casel.gates.contents import Contents
from casel.gates.review import sources
from casel.gates.review.change import Change
from casel.gates.review.sources import function_of
from casel.gates.verdicts.results import Case

CODE = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx", ".rs", ".go", ".java")


class Comparison:
    def __init__(self, change: Change) -> None:
        self.change = change

    @cached_property
    def _old(self) -> dict[str, list[str]]:
        return self._bodies(self.change.base)

    @cached_property
    def _new(self) -> dict[str, list[str]]:
        return self._bodies(self.change.candidate)

    def _bodies(self, contents: Contents) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for path in self.change.paths:
            if path.endswith(".rs") or (path.endswith(CODE) and self.change.is_test(path)):
                for name, texts in sources.bodies(contents.text(path)).items():
                    found[name] += texts
        return dict(found)

    def successors(self, before: Sequence[Case], after: Sequence[Case]) -> dict[str, Case]:
        """For each earlier test, what it became: itself, moved, parametrised anew or renamed."""
        free = {case.id: case for case in after if not case.is_suite}
        found = {case.id: free.pop(case.id) for case in before if case.id in free}
        keys: list[Callable[[Case, bool], Hashable]] = [
            lambda case, _: case.name,
            lambda case, _: function_of(case.name),
            self._text_of,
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
        texts = self._old.get(function_of(case.name), ())
        if len(texts) != 1 or not sources.asserts(texts[0]):
            return None
        start = sources.steps(texts[0])
        for offer in offers:
            bodies = self._new.get(function_of(offer.name), ())
            if any(sources.steps(body)[: len(start)] == start for body in bodies):
                return offer
        return None

    def _text_of(self, case: Case, is_new: bool) -> Hashable:
        texts = (self._new if is_new else self._old).get(function_of(case.name), ())
        return frozenset(map(sources.normalised, texts))

    def is_emptied(self, name: str) -> bool:
        old, new = self._old.get(name, ()), self._new.get(name, ())
        lost = sum(map(sources.asserts, old)) > sum(map(sources.asserts, new))
        return lost and sum(map(sources.is_empty, new)) > sum(map(sources.is_empty, old))
