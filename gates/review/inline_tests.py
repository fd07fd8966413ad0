"""Tests inside source files, such as doctests. No replay covers them, so their text must stay."""

from collections.abc import Iterator

from casel.gates.review import sources
from casel.gates.review.change import Change
from casel.gates.review.comparison import CODE
from casel.gates.review.sources import function_of
from casel.gates.verdicts.results import CheckResult, Finding


def files_with_tests(change: Change, before: CheckResult) -> list[str]:
    """The changed source files that may hold tests of this check."""
    changed = {path for path in change.paths if not change.is_test(path)}
    files = {
        case.file
        for case in before.tests
        if case.file in changed and sources.is_inline(case, change.base.text(case.file))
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
    present: set[str] = set()
    for path in change.paths:
        if path in files or path.endswith(CODE):
            present |= sources.inline_tests(path, candidate.text(path), names)

    def lost_one(path: str) -> bool:
        text = base.text(path)
        if path.endswith(".rs") and path in candidate.entries:
            text, _ = sources.split_rust(text)
        return not sources.inline_tests(path, text, names) <= present

    if paths := tuple(filter(lost_one, files)):
        message = "tests inside source files changed, and they cannot be replayed"
        yield Finding("inline", "review", message, before.name, paths=paths)
