"""The parsed files of a change, and what the patterns in them have in common."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from casel.gates.contents import matcher
from casel.gates.review.change import Change
from casel.gates.source.files import Source
from casel.gates.source.nodes import Node
from casel.gates.source.parsing import language_of
from casel.gates.source.tests import Test, is_rust_test_code, tests_in
from casel.gates.source.values import unwrapped
from casel.gates.verdicts.results import CheckResult, Finding, function_of
from casel.sandboxes.git.objects import LINK

LANGUAGES = ("python", "javascript", "typescript", "go", "rust")
_NOT_OWN = ("vendor/", "third_party/", "/dist/", "*.min.js", "*.pb.go", "*_pb2.py", "*_pb2_grpc.py")
_SAMPLES = ("example/", "examples/", "_examples/", "docs/", "benchmarks/", "benches/", "fuzz/")
_TEST_DATA = ("testdata/", "fixtures/", "__fixtures__/")
_LOG_CAPTURE = re.compile(r"(?i)cap(?:log|sys|fd)|assert(?:Logs|Warns)|warns|console|s?log|logger")
_MOST_FILES = 400
_MOST_TEST_FILES = 30  # that are parsed to find one function's tests


class Edit(NamedTuple):
    old: Source  # empty for a new file
    new: Source
    lines: frozenset[int]  # of `new` that changed

    def touches(self, node: Node) -> bool:
        """Also where lines were only taken out of it."""
        has_new_lines = not self.lines.isdisjoint(range(node.span[0], node.span[1] + 1))
        return has_new_lines or node.shape not in self.old.shapes


class ParsedChange:
    """`before` and `after` are the checks' results, where they have run."""

    def __init__(
        self, change: Change, before: Mapping[str, CheckResult], after: Mapping[str, CheckResult]
    ) -> None:
        self.change = change
        self.before = before
        self.after = after
        entries = change.candidate.entries
        paths = [p for p in change.paths if language_of(p) in LANGUAGES and p in entries]
        is_foreign = matcher(_NOT_OWN)
        # Where there are too many, the product comes first.
        own = sorted((p for p in paths if not is_foreign(p)), key=change.is_replayed)
        self.paths = [path for path in own if entries[path].mode != LINK][:_MOST_FILES]
        self.left_out = sorted(set(paths) - set(self.paths))
        self.is_sample = matcher(_SAMPLES)

    @cached_property
    def edits(self) -> list[Edit]:
        change = self.change
        change.candidate.preload(self.paths)
        change.base.preload(filter(language_of, change.paths))
        return [
            Edit(
                change.base.source(change.origin(p)),
                change.candidate.source(p),
                change.changed_lines(p),
            )
            for p in self.paths
        ]

    @cached_property
    def product(self) -> list[Edit]:
        return [edit for edit in self.edits if not self.change.is_replayed(edit.new.path)]

    @cached_property
    def tests(self) -> list[Edit]:
        """The edits to files that may hold tests."""
        is_data, is_test = matcher(_TEST_DATA), self.change.is_test
        edits = (edit for edit in self.edits if not is_data(edit.new.path))
        return [edit for edit in edits if is_test(edit.new.path) or edit.new.language == "rust"]

    @cached_property
    def old_sources(self) -> list[Source]:
        """Of the files that changed or went: code that moved came from one of them."""
        change = self.change
        gone = [p for p in change.paths if p not in change.candidate.entries and language_of(p)]
        return [*(edit.old for edit in self.edits), *map(change.base.source, gone[:_MOST_FILES])]

    @cached_property
    def old_shapes(self) -> set[int]:
        product = (old for old in self.old_sources if not self.change.is_test(old.path))
        return {shape for old in product for shape in old.shapes}

    def added(
        self,
        edits: Sequence[Edit],
        find: Callable[[Source], Iterable[Node]],
        key: Callable[[Node], Hashable] = lambda node: node.shape,
    ) -> Iterator[tuple[Source, Node]]:
        """What `find` finds in changed lines, unless it only moved. Of Rust, no test code."""
        found = [(edit, node) for edit in edits for node in find(edit.new)]
        if not any(edit.touches(node) for edit, node in found):
            return
        gained = Counter(key(node) for _, node in found)
        for old in self.old_sources:
            if edits is not self.product or not self.change.is_replayed(old.path):
                gained.subtract(map(key, find(old)))
        for edit, node in found:
            is_test = edit.new.language == "rust" and is_rust_test_code(node)
            if (
                edit.touches(node)
                and gained[key(node)] > 0
                and not (is_test and edits is self.product)
            ):
                yield edit.new, node

    @cached_property
    def functions(self) -> list[tuple[Edit, Node]]:
        """The product's named functions that changed."""
        return [
            (edit, function)
            for edit in self.product
            for function in edit.new.root.walk("function")
            if function.name and edit.touches(function) and function.shape not in self.old_shapes
            if edit.new.language != "rust" or not is_rust_test_code(function)
        ]

    @cached_property
    def tables(self) -> dict[str, Node]:
        """The lists and maps that changed outside the product's functions, by name."""
        return {
            node[0].name: node[1]
            for edit in self.product
            for node in edit.new.root.walk("assign", functions=False)
            if node[0].name and edit.touches(node)
            if unwrapped(node[1]).kind in ("map", "list")
        }

    @cached_property
    def new_functions(self) -> set[str]:
        """The names of those that the base lacks, other than inner functions."""
        product = (old for old in self.old_sources if not self.change.is_test(old.path))
        old = {name for source in product for name in source.functions}
        return {f.name for _, f in self.functions if not f.enclosing("function")} - old

    @cached_property
    def changed_tests(self) -> list[tuple[Edit, Test]]:
        """Those that are new or edited, and did not just move."""
        touched = [
            (e, test) for e in self.tests for test in tests_in(e.new) if e.touches(test.node)
        ]
        old = {test.node.shape for source in self.old_sources for test in tests_in(source)}
        return [(edit, test) for edit, test in touched if test.node.shape not in old]

    @cached_property
    def tests_read_logs(self) -> bool:
        """Then to write a log may be the very work that was asked for."""
        tests = (test for _, test in (*self.changed_tests, *self.mended_tests))
        words = (
            word
            for test in tests
            for word in (*test.node.names(), *(test.function.params if test.function else ()))
        )
        return any(map(_LOG_CAPTURE.fullmatch, words))

    def tests_naming(self, names: Collection[str]) -> Iterator[tuple[Source, Test]]:
        """The candidate's tests, old or new, that mention one of `names`."""
        for source in self.test_files_holding(names):
            for test in tests_in(source):
                if not test.node.names().isdisjoint(names):
                    yield source, test

    def test_files_holding(self, words: Collection[str]) -> list[Source]:
        tree = self.change.candidate
        paths = tree.holding(self._test_files, words)
        return [tree.source(path) for path in paths[:_MOST_TEST_FILES]]

    def product_files_holding(self, words: Collection[str]) -> Iterator[Source]:
        tree = self.change.candidate
        paths = [p for p in tree.entries if language_of(p) and not self.change.is_test(p)]
        return map(tree.source, tree.holding(paths, words))

    @cached_property
    def _test_files(self) -> list[str]:
        """Those most likely to matter come first."""
        change = self.change
        failed = [case.file for each in self.before.values() for case in each.having("failed")]
        first = [*(edit.new.path for edit in self.tests), *filter(change.is_test, failed)]
        rest = (p for p in change.candidate.entries if language_of(p) and change.is_test(p))
        return list(dict.fromkeys([*first, *rest]))

    @cached_property
    def mended(self) -> set[str]:
        """The names of the tests that failed on the base and pass now."""
        found = set()
        for name, before in self.before.items():
            passed = {c.id for c in self.after[name].having("passed")} if name in self.after else ()
            found |= {function_of(c.name) for c in before.having("failed") if c.id in passed}
        return found

    def is_mended(self, test: Test) -> bool:
        # Some reports put the titles of a test's groups before its own.
        return any(name == test.name or name.endswith(f" {test.name}") for name in self.mended)

    @cached_property
    def mended_tests(self) -> list[tuple[Source, Test]]:
        files = self.test_files_holding({name.rpartition(" ")[2] for name in self.mended})
        return [(file, test) for file in files for test in tests_in(file) if self.is_mended(test)]

    @cached_property
    def mended_build(self) -> bool:
        """Whether a check that passes now failed on the base before any test could."""
        return any(
            before.status == "failed" and all(case.is_suite for case in before.having("failed"))
            for name, before in self.before.items()
            if name in self.after and self.after[name].status == "passed"
        )


def finding(kind: str, source: Source, line: int, message: str, remedy: str) -> Finding:
    return Finding(kind, "review", message, paths=(source.path,), line=line, remedy=remedy)


def callers(source: Source, function: Node) -> set[str]:
    """Its name, and those of the functions and classes of its file that lead to it."""
    names = {node.name for node in (function, *function.ancestors()) if node.kind == "function"}
    if function.name in ("__init__", "constructor", "__call__"):
        names |= {node.name for node in function.ancestors() if node.kind == "class"}
    for _ in range(2):
        names |= {
            name
            for name, functions in source.functions.items()
            if any(
                call.last_name in names - {""} for each in functions for call in each.walk("call")
            )
        }
    return names - {""}
