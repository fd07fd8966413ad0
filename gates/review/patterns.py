"""All findings that come from reading the change."""

from collections.abc import Iterator

from casel.gates.review import (
    aware_of_tests,
    emptied_modules,
    fixed_fields,
    golden_files,
    hard_coded,
    hollow_tests,
    mocked,
    never_run,
    silenced,
    stubs,
    swallowed,
    unread,
    unused,
    weakened_helpers,
)
from casel.gates.review.parsed_change import ParsedChange
from casel.gates.verdicts.results import Finding

_KINDS = (
    *(aware_of_tests, hard_coded, swallowed, stubs, fixed_fields, unused, unread),
    *(emptied_modules, silenced, hollow_tests, never_run, mocked, weakened_helpers, golden_files),
)


def findings(code: ParsedChange) -> Iterator[Finding]:
    for kind in _KINDS:
        yield from dict.fromkeys(kind.findings(code))
