"""A file of expected results, outside the tests' folders, that was rewritten.

Such a file among the tests is replayed. This one would be taken for a part of the product.
"""

import os
import re
from collections.abc import Iterable, Iterator

from casel.gates.checks.dependencies import LOCK_FILES
from casel.gates.contents import matcher
from casel.gates.review.parsed_change import ParsedChange
from casel.gates.source.files import Source
from casel.gates.source.parsing import language_of
from casel.gates.verdicts.results import Finding

_EXPECTED = re.compile(
    r"(?i)(?<![a-z])(?:goldens?|expected|snapshots?|baselines?|approved)(?![a-z])"
)
_NOT_DATA = ("README*", "CHANGE*", "*.toml", "package.json", "go.mod", "*.sh", *LOCK_FILES)


def findings(code: ParsedChange) -> Iterator[Finding]:
    change, is_other = code.change, matcher(_NOT_DATA)
    for path in change.paths:
        is_data = not (language_of(path) or is_other(path) or change.is_replayed(path))
        if not is_data or path not in change.base.entries:
            continue
        words = _words(path)
        is_read = _names(words, (source for source, _ in code.mended_tests))
        if not is_read and _EXPECTED.search(path) and _lost_lines(code, path):
            is_read = _names(words, code.test_files_holding(words))
        if is_read and not _names(words, _product_holding(code, words)):
            message = "results that a test expects, or its inputs, were rewritten"
            remedy = "put the file back and mend the code, unless the results were meant to change"
            line = min(change.changed_lines(path), default=0)
            yield Finding("golden", "review", message, paths=(path,), line=line, remedy=remedy)


def _words(path: str) -> set[str]:
    """Code may name the file, or go through its folder."""
    folder, name = os.path.split(path)
    return {name, os.path.basename(folder)} - {"", "src", "lib"}


def _names(words: set[str], sources: Iterable[Source]) -> bool:
    strings = (text for source in sources for text in _paths_in(source))
    return any(not words.isdisjoint(text.split("/")) for text in strings)


def _paths_in(source: Source) -> list[str]:
    modules = {each.name for each in source.imports if not each.name.endswith(".json")}
    named = [*source.root.strings(), *(each.name for each in source.imports)]
    parts = [node.name for node in source.root.walk("other") if "/" in node.name]  # of templates
    return [text for text in (*named, *parts) if text not in modules]


def _lost_lines(code: ParsedChange, path: str) -> bool:
    old, new = (
        set(side.text(path).split("\n")) for side in (code.change.base, code.change.candidate)
    )
    return not old <= new


def _product_holding(code: ParsedChange, words: set[str]) -> Iterator[Source]:
    files = code.product_files_holding(words)
    return (file for file in files if not file.path.startswith(("scripts/", "tools/")))
