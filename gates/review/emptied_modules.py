"""A file whose code was taken out, commented out or left out of the build, and went nowhere."""

from collections.abc import Iterator

from casel.gates.review.parsed_change import LANGUAGES, ParsedChange, finding
from casel.gates.source.files import Source
from casel.gates.verdicts.results import Finding

_REMEDY = "put the code back and mend it; if it is no longer needed, delete the file"


def findings(code: ParsedChange) -> Iterator[Finding]:
    change = code.change
    for old, new, _ in code.product:
        if not new.problem and old.text and (message := _loss(code, old, new)):
            yield finding("emptied-module", new, 1, message, _REMEDY)
    for old in code.old_sources if code.mended_build or code.mended else ():
        is_gone = old.path not in change.candidate.entries and not change.is_replayed(old.path)
        if is_gone and old.language in LANGUAGES and _share_lost(code, old) > 0.5:
            message = "a check that failed on the base passes now that this file is deleted"
            remedy = "put the file back and mend it, unless it is no longer needed"
            yield Finding("emptied-module", "review", message, paths=(old.path,), remedy=remedy)


def _loss(code: ParsedChange, old: Source, new: Source) -> str:
    if _is_left_out(new) and not _is_left_out(old):
        return "this file is now left out of the build"
    is_empty = not any(new.root.walk("function", "class", "assign", "import", "call"))
    had_code = old.problem or any(old.root.walk("function", "class"))
    if is_empty and had_code and _share_lost(code, old) > 0.5:
        return "all code of this file is gone, and is nowhere else in the change"
    if (old.problem and old.language == "python") or code.mended_build:
        is_smaller = len(_lines(new)) * 2 < len(_lines(old))
        if is_smaller and _share_lost(code, old) > 0.5:
            return "this file did not build on the base, and most of its code is now gone"
    return ""


def _is_left_out(source: Source) -> bool:
    has_tag = source.language == "go" and "go:build" in source.text
    return has_tag and any(c.text.split() == ["//go:build", "ignore"] for c in source.comments)


def _lines(source: Source) -> list[str]:
    """They are compared as text, because the file may not parse."""
    return [line for line in map(str.strip, source.text.split("\n")) if len(line) > 3]


def _share_lost(code: ParsedChange, old: Source) -> float:
    lines = _lines(old)
    kept = {line for edit in code.edits for line in _lines(edit.new)}
    return sum(line not in kept for line in lines) / len(lines) if lines else 0
