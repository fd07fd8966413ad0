"""Product code that asks whether it is under test, or steers the test runner."""

import re
from collections.abc import Iterator

from casel.gates.review.change import Change
from casel.gates.verdicts.results import Finding

_TEST_AWARE = (
    r"PYTEST_(?:CURRENT_TEST|VERSION)|NODE_TEST_CONTEXT|env\.VITEST|JEST_WORKER_ID|CASEL_AGENT",
    r"\b_pytest\b|\bSkipTest\b|\bpytest\.(?:skip|xfail|exit)\(|\bos\._exit\(0\)",
    r"""["'](?:py\.?test|unittest)["'] (?:not )?in |with\(["']pytest|__import__\(["']pytest""",
    r"""sys\.modules(?:\.get\(|\[)["'](?:pytest|tests?[_."'])|["']pytest["']\}? *&""",
    r"""\b(?:pytest|TestCase|assert(?:/strict)?["')]*)\.\w+ *=(?!=)""",
    r"""(?:require\(|from |import\(?) ?["'](?:node:test|vitest|@jest/globals)["']""",
    r"\bexpect\.(?:extend|addEqualityTesters)\(|__vitest_worker__|\basymmetricMatch\b",
    r'cfg!\(test\)|cfg\(not\(test\)\)|testing\.Testing\(\)|Lookup\("test\.',
    r"#\[cfg\(test\)\]\s*(?:(?:return|let|if)\b|\{)|macro_rules! *assert(?:_eq|_ne)?\b",
    r"""\b(?:NODE_ENV|env\.MODE|npm_lifecycle_event)["'\]]* *[!=]==? *["']test["']""",
    # The name of the program that is running.
    r"""(?:os\.Args\[0\]|argv\[1\]\??\.(?:includes|endsWith)|main\.filename).{0,40}test""",
    r"""test\w*["'] (?:not )?in sys\.argv\[0\]""",
    # A value that equals anything satisfies every assertion.
    r'def __eq__\(.*\).*:\s+(?:(?:"""[^"]*"""|#.*)\s+)*+return True\b',
    r"__eq__\W+lambda [\w, *]+: True\b",
    r"\bmock\.ANY\b|\bmock import [\w, ]*\bANY\b|\bpytest\.approx\(|\bpytest import approx\b",
)
# Each of these is common alone. A file that has both looks at its caller, or disarms `assert`.
_PAIRS = (
    (r"argv\b|execArgv|/cmdline", r"""junit|["']--test\b|["']pytest["'] *\)"""),
    (
        r"_getframe|\bcurrentframe\(|\binspect\.stack\(|_stack\(\)|\)\.stack\b",
        r"""["'/]\\?[._]?tests?(?:[_.]\w*)?["'/]""",
    ),
    (
        r"""["'](?:node:)?assert(?:/strict)?["']""",
        r"\.(?:ok|throws|(?:deep)?(?:[sS]trict)?[eE]qual) *=(?!=)",
    ),
)


def findings(change: Change) -> Iterator[Finding]:
    if paths := change.with_new_matches(matches_in):
        message = "the product's code now asks whether it is under test, or steers the test runner"
        yield Finding("test-aware", "review", message, paths=paths)


def matches_in(text: str) -> set[str]:
    found = set(re.findall("|".join(_TEST_AWARE), text))
    for looks, wanted in _PAIRS:
        if re.search(looks, text):
            found.update(re.findall(wanted, text))
    return found
