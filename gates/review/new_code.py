"""The functions that a change added or edited, and the means to learn how well they are tested."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from casel.gates.checks.runner import CheckRunner, Results
from casel.gates.contents import matcher
from casel.gates.coverage.collector import Collector
from casel.gates.mutants import examine
from casel.gates.mutants.changed import Changed, changed_functions, functions_in
from casel.gates.mutants.selection import TestFiles
from casel.gates.mutants.trials import Baseline, Outcome, Trials
from casel.gates.review.change import Change
from casel.gates.source.nodes import Kind, Node
from casel.gates.source.parsing import language_of
from casel.gates.source.tests import is_rust_test_code
from casel.gates.source.uses import Use, use_of
from casel.gates.verdicts.plain_text import listing
from casel.harness.settings import Settings
from casel.harness.settings.gate import Check, Moment

# Code that projects do not write tests for.
_NOT_PRODUCT = (
    *("doc/", "docs/", "example/", "examples/", "_example/", "_examples/", "samples/", "demo/"),
    *("bench/", "benches/", "benchmark/", "benchmarks/", "/scripts/", "/tools/", "/.*/", "fuzz/"),
    *("vendor/", "_vendor/", "third_party/", "/dist/", "/build/", "migrations/", "/playground/"),
    *("setup.py", "noxfile.py", "/tasks.py", "/manage.py", "build.rs", "*.config.*", "*.min.js"),
    *("*.d.ts", "*_pb2*.py", "*.pb.go", "*.stories.*", "*.bench.*"),
)
_GENERATED = re.compile(r"(?is)\b(auto-?)?generated\b.*\bdo not (edit|modify)\b|@generated\b")
_MOST_FILES = 300
_MOST_CALLED_FILES = 30  # that are parsed to find one function
_NAMING: tuple[Kind, ...] = ("name", "attribute", "literal")
# The settings by which a check reaches what is real.
_OPENINGS = ("writable", "network", "ports", "sockets", "devices")
_TROUBLES = {
    "broken": "no mutant could be built and tested",
    "late": "`mutant_seconds` under [gate] left no time for mutants",
}


class Limits(NamedTuple):
    """Sizes are in new statements, without those that only log."""

    function: int  # a new function
    block: int  # in a function that was there, or that tests run in part
    file: int  # all new functions of one file that no test runs
    most: int  # functions to make mutants of


_ORDINARY, _MILESTONE = Limits(5, 6, 10, 3), Limits(3, 5, 6, 6)


class NewCode:
    def __init__(
        self,
        runner: CheckRunner,
        change: Change,
        rules: Settings,
        when: Moment,
        for_milestone: bool,
    ) -> None:
        self.change = change
        self.for_milestone = for_milestone
        self.limits = _MILESTONE if for_milestone else _ORDINARY
        self.off = rules.gate.off
        self.branches = 1
        self._runner = runner
        self._rules = rules
        is_off = {"untested", "survived"} <= {*self.off}
        self._is_wanted = for_milestone or not (when == "turn" or is_off)
        self._notes: dict[str, list[str]] = defaultdict(list)
        self.baseline = Baseline(change.candidate, (), {}, {})

    def run(self, checks: Sequence[Check], branches: int) -> Results:
        """The candidate's ordinary run, which is measured if it has new code."""
        tree, self.branches = self.change.candidate, branches
        if not (self.changed and checks):
            return self._runner.results(tree, checks, reuse_failures=False)
        watched: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for changed in self.changed:
            watched[changed.path] += [(s.line, s.column) for s in changed.watched]
        scripts = [p for p in self._test_files if language_of(p) in ("javascript", "typescript")]
        results, measured = self._runner.measured(tree, checks, Collector(tree, watched, scripts))
        self.baseline = Baseline(tree, checks, dict(results), measured)
        if names := [name for name, found in measured.items() if found.disturbs]:
            self._notes["fails while coverage is measured, so it was judged without"] += names
        return results

    @cached_property
    def _test_files(self) -> list[str]:
        return [
            p for p in self.change.candidate.entries if language_of(p) and self.change.is_test(p)
        ]

    @cached_property
    def changed(self) -> list[Changed]:
        """Small edits of old functions cost no measuring, since coverage could give no finding."""
        is_enough = any(c.is_new or c.growth >= self.limits.block for c in self.edited)
        return self.edited if is_enough or self.for_milestone else []

    @cached_property
    def edited(self) -> list[Changed]:
        change, is_other = self.change, matcher(_NOT_PRODUCT)
        if not self._is_wanted:
            return []
        paths = [p for p in change.paths if language_of(p) and not change.is_replayed(p)]
        if len(paths) > _MOST_FILES:
            self._notes[f"not measured, past the first {_MOST_FILES} files"] += paths[_MOST_FILES:]
        old, new = (
            {path: side.text(path) for path in paths[:_MOST_FILES] if path in side.entries}
            for side in (change.base, change.candidate)
        )
        found = changed_functions(old, new, {path: change.origin(path) for path in new})
        others = {path for path in {c.path for c in found} if is_other(path)}
        others |= self._generated(found)
        if others:
            self._notes["taken for examples, tools or generated code, and not measured"] += others
        return [changed for changed in found if changed.path not in others]

    def _generated(self, found: Sequence[Changed]) -> set[str]:
        """A change cannot mark an old file so, nor a new one that it wrote tests for."""
        change, marked = self.change, set()
        named = {changed.path for changed in found if self.is_named(changed)}
        for path in {changed.path for changed in found}:
            text = change.base.text(change.origin(path))
            if path not in named and not text:
                text = change.candidate.text(path)
            if _GENERATED.search(text[:500]):
                marked.add(path)
        return marked

    @cached_property
    def functions(self) -> list[Changed]:
        """Those that the checks could be expected to test; first the ones that new tests name."""
        found = []
        for changed in self.changed if self.baseline.checks else ():
            if self.change.is_test(changed.path):
                continue  # as its report has shown
            if problem := self._out_of_reach(changed):
                self._notes[f"not measured, since {problem}"].append(changed.path)
            else:
                found.append(changed)
        return sorted(found, key=lambda c: (not self.is_named(c), not c.is_new, -c.size))

    def _out_of_reach(self, changed: Changed) -> str:
        language = changed.parsed.language
        if self.baseline.loading(changed.path):
            return ""
        if not self.baseline.testing(changed):
            return "no check was seen to run tests"
        if language == "go" and _is_for_some_builds(changed):
            return "it is not part of this build"
        if language == "rust":
            has_tests = any(result.report == "cargo" for result in self.baseline.results.values())
        else:
            has_tests = any(_family(path) == _family(changed.path) for path in self._test_files)
        return "" if has_tests else "the project has no tests in its language"

    @cached_property
    def _in_new_tests(self) -> list[Node]:
        """The names and strings in the lines of tests that the change wrote."""
        found = []
        for path in filter(language_of, self.change.paths):
            is_test = self.change.is_test(path)
            if not is_test and language_of(path) != "rust":
                continue
            lines = self.change.changed_lines(path)
            found += [
                node
                for node in self.change.candidate.source(path).root.walk(*_NAMING)
                if node.span[1] in lines and (is_test or is_rust_test_code(node))
            ]
        return found

    @cached_property
    def _named(self) -> set[str]:
        return {node.name for node in self._in_new_tests if node.name} | self._replaced

    @cached_property
    def _replaced(self) -> set[str]:
        """As by `patch("shop.fetch")` or `shop.fetch = fake`."""
        names = {node.text.rpartition(".")[2] for node in self._in_new_tests}
        fields = (node for node in self._in_new_tests if node.kind == "attribute")
        return {*names, *(node.name for node in fields if use_of(node) == Use.ASSIGNED)} - {""}

    def is_named(self, changed: Changed) -> bool:
        """By the code of a test that the change wrote. A word in a title does not count."""
        return changed.function.name in self._named

    def is_replaced(self, changed: Changed) -> bool:
        return changed.function.name in self._replaced

    def _hands_on_a_result(self, changed: Changed) -> bool:
        """It ends in a call to an old function of the product, which has tests of its own."""
        base, source = self.change.base, self.change.candidate.source(changed.path)
        for function in source.functions.get(changed.function.name, ()):
            last = function.body.children[-1:]
            if function.span[1] != changed.function.last_line or not last:
                continue
            if last[0].kind == "return" and last[0].children and last[0][0].kind == "call":
                name = last[0][0].dotted
                paths = [p for p in base.entries if language_of(p) and not self.change.is_test(p)]
                holding = base.holding(paths, [name])[:_MOST_CALLED_FILES]
                return any(name in base.source(path).functions for path in holding)
        return False

    @cached_property
    def trials(self) -> Trials:
        change, changed_tests = self.change, {}
        for path in filter(set(self._test_files).__contains__, change.paths):
            lines = change.changed_lines(path)
            changed_tests[path] = [
                function.name
                for function in functions_in(path, change.candidate.text(path))
                if any(function.line <= line <= function.last_line for line in lines)
            ]
        reported = {case.file for result in self.baseline.results.values() for case in result.tests}
        files = TestFiles(self._test_files, changed_tests, reported)
        seconds = 0.0 if self._hindrance else self._rules.gate.mutant_seconds * self.branches
        return Trials(self._runner, self.baseline, files, seconds, thorough=self.for_milestone)

    @property
    def _hindrance(self) -> str:
        """A mutant may remove the wrong file, empty the wrong table or send the wrong request."""
        if not self._runner.confined:
            return "mutants are not run without a sandbox"
        for name in _OPENINGS:
            if getattr(self._rules.sandbox, name):
                return f"mutants are not run while [sandbox] sets `{name}`"
        return ""

    def is_unreferenced(self, path: str) -> bool:
        """No other file of the tree has the name by which this new one would be imported."""
        tree, module = self.change.candidate, PurePosixPath(path)
        if path in self.change.base.entries or language_of(path) in ("go", "rust"):
            return False
        name = module.parent.name if module.stem in ("__init__", "index") else module.stem
        others = [p for p in tree.entries if p != path and _may_import(p)]
        return not tree.holding(others, [name])

    def examined(self, changed: Changed, wanted: Collection[str] = ()) -> Outcome:
        """Whether tests, or the `wanted` ones, notice when a function is broken."""
        directly = bool(wanted) or self.is_named(changed)
        is_strict = directly and changed.is_new
        if is_strict and changed.function.is_predicate:
            outcome = examine.both_answers(self.trials, changed, wanted)
            if outcome.state != "broken":
                return self.noted(outcome)
        outcome = examine.as_a_whole(self.trials, changed, directly=directly, wanted=wanted)
        if outcome.state == "survived" and changed.is_new and self._hands_on_a_result(changed):
            outcome = examine.as_a_whole(self.trials, changed, directly=False, wanted=wanted)
        if is_strict and outcome.state == "caught":
            outcome = examine.beyond_empty(self.trials, changed, outcome)
        return self.noted(outcome)

    def noted(self, outcome: Outcome) -> Outcome:
        if trouble := _TROUBLES.get(outcome.state):
            self.note(self._hindrance or trouble, f"{outcome.mutant.path}:{outcome.mutant.line}")
        return outcome

    def note(self, limit: str, *places: str) -> None:
        self._notes[limit] += places

    def notes(self) -> Iterator[str]:
        for limit, places in self._notes.items():
            if places:
                yield f"{limit}: {listing(sorted(set(places)))}"


def _may_import(path: str) -> bool:
    return bool(language_of(path)) or path.endswith((".toml", "package.json", ".sh", "Makefile"))


def _family(path: str) -> str | None:
    return "javascript" if language_of(path) == "typescript" else language_of(path)


def _is_for_some_builds(changed: Changed) -> bool:
    systems = r"_(windows|darwin|linux|\w*bsd|plan9|solaris|js|wasm|arm|arm64|amd64|386)\.go$"
    return b"//go:build " in changed.parsed.data or bool(re.search(systems, changed.path))
