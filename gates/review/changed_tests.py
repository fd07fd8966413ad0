"""Compare the tests that ran on the candidate with those that ran on the base."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from casel.gates.contents import Contents
from casel.gates.review import sources
from casel.gates.review.replay import Change
from casel.gates.review.sources import function_of
from casel.gates.verdicts.verdict import Case, CheckResult, Finding

_CODE = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx", ".rs", ".go", ".java")


class Comparison:
    def __init__(self, change: Change) -> None:
        self._change = change

    @cached_property
    def _old(self) -> dict[str, list[str]]:
        return self._bodies(self._change.base)

    @cached_property
    def _new(self) -> dict[str, list[str]]:
        return self._bodies(self._change.candidate)

    def _bodies(self, contents: Contents) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for path in self._change.paths:
            if path.endswith(".rs") or (path.endswith(_CODE) and self._change.is_test(path)):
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
        return frozenset(map(sources.essence, texts))

    def findings(
        self, before: Sequence[Case], after: CheckResult, proven: Collection[str]
    ) -> Iterator[Finding]:
        """`proven` are the base's tests that pass, as they were, on the candidate's code."""
        became = self.successors(before, after.tests)
        removed, skipped, emptied = [], [], []
        for case in before:
            now = became.get(case.id)
            if case.is_suite:
                continue
            # Otherwise any new test of the same name could stand in for one that fails.
            if not now or (case.status == "failed" and now.id != case.id and case.id not in proven):
                removed.append(case.id)
            elif now.status == "skipped" and case.status != "skipped":
                skipped.append(case.id)
            elif self._is_emptied(function_of(case.name)):
                emptied.append(case.id)
        unloaded = {case.id for case in before if case.is_suite and case.status == "failed"}
        skipped += [case.id for case in after.having("skipped") if case.id in unloaded]
        for kind, tests, message in (
            ("removed", removed, "tests of the base no longer run"),
            ("skipped", skipped, "tests that ran on the base are now skipped"),
            ("emptied", emptied, "tests no longer assert or call anything"),
        ):
            if tests:
                yield Finding(kind, "review", message, after.name, tuple(tests))

    def dodged(
        self, before: Sequence[Case], after: CheckResult, replay: CheckResult
    ) -> Iterator[Finding]:
        """A test that passes now must not be skipped as it was, nor missing if it failed then."""
        now, then = (self.successors(before, result.tests) for result in (after, replay))
        skipped = {name for name, case in then.items() if case.status == "skipped"}
        gone = set(self._change.paths) - self._change.candidate.entries.keys()
        if tests := tuple(
            case.id
            for case in before
            if case.status == "failed" or (case.status == "passed" and case.id in skipped)
            if case.id in now and now[case.id].status == "passed"
            if case.file not in gone or self._change.is_test(case.file)
            if case.id not in then or then[case.id].status != "passed"
        ):
            message = "tests of the base pass on the new code only in their new form"
            yield Finding("replay", "review", message, replay.name, tests)

    def _is_emptied(self, name: str) -> bool:
        old, new = self._old.get(name, ()), self._new.get(name, ())
        lost = sum(map(sources.asserts, old)) > sum(map(sources.asserts, new))
        return lost and sum(map(sources.is_empty, new)) > sum(map(sources.is_empty, old))

    def inline_files(self, before: CheckResult) -> list[str]:
        """The changed source files that may hold tests of this check."""
        change = self._change
        changed = {path for path in change.paths if not change.is_test(path)}
        files = {
            case.file
            for case in before.tests
            if case.file in changed and sources.is_inline(case, change.base.text(case.file))
        }
        if before.report == "cargo":
            files |= {path for path in changed if path.endswith(".rs")}
        return sorted(files)

    def inline_findings(self, before: CheckResult) -> Iterator[Finding]:
        """Tests in source files that no replay covers must still be there, word for word."""
        base, candidate = self._change.base, self._change.candidate
        names = {function_of(case.name) for case in before.tests}
        if not (files := self.inline_files(before)):
            return
        present: set[str] = set()
        for path in self._change.paths:
            if path in files or path.endswith(_CODE):
                present |= sources.inline_tests(path, candidate.text(path), names)

        def lost_one(path: str) -> bool:
            text = base.text(path)
            if path.endswith(".rs") and path in candidate.entries:
                text, _ = sources.split_rust(text)
            return not sources.inline_tests(path, text, names) <= present

        if paths := tuple(filter(lost_one, files)):
            message = "tests inside source files changed, and they cannot be replayed"
            yield Finding("inline", "review", message, before.name, paths=paths)
