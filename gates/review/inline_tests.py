"""Tests inside source files, such as doctests. No replay covers them, so their text must stay."""

from collections.abc import Hashable, Iterator

from casel.gates.review.change import Change, is_inline
from casel.gates.source.embedded_tests import examples, split_rust
from casel.gates.source.files import Source, source_of
from casel.gates.source.tests import bodies
from casel.gates.verdicts.results import CheckResult, Finding, function_of


def files_with_tests(change: Change, before: CheckResult) -> list[str]:
    """The changed source files that may hold tests of this check."""
    changed = {path for path in change.paths if not change.is_test(path)}
    files = {
        case.file
        for case in before.tests
        if case.file in changed and is_inline(case, change.base.source(case.file))
    }
    if before.report == "cargo":
        files |= {path for path in changed if path.endswith(".rs")}
    return sorted(files)


def findings(change: Change, before: CheckResult) -> Iterator[Finding]:
    """Tests in source files that no replay covers must still be there, word for word."""
    base, candidate = change.base, change.candidate
    names = {function_of(case.name) for case in before.tests}
    if not (files := files_with_tests(change, before)):
        return
    present: set[Hashable] = set()
    for path in change.paths:
        if path in files or candidate.source(path).language:
            present |= _tests_in(candidate.source(path), names)

    def lost_one(path: str) -> bool:
        source = base.source(path)
        if source.language == "rust" and path in candidate.entries:
            source = source_of(path, split_rust(source.text)[0])
        return not _tests_in(source, names) <= present

    if paths := tuple(filter(lost_one, files)):
        message = "tests inside source files changed, and they cannot be replayed"
        yield Finding("inline", "review", message, before.name, paths=paths)


def _tests_in(source: Source, names: set[str]) -> set[Hashable]:
    """The examples in documentation, and the tests called `names`."""
    named = (functions for name, functions in bodies(source).items() if name in names)
    return {*examples(source), *(function.body.shape for each in named for function in each)}
