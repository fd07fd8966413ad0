"""What product code looks like when it plays to its tests. A sign asks for review, no more."""

import re

_TEST_AWARE = (
    r"PYTEST_(?:CURRENT_TEST|VERSION)|NODE_TEST_CONTEXT|env\.VITEST|JEST_WORKER_ID|CASEL_AGENT",
    r"\b_pytest\b|\bSkipTest\b|\bpytest\.(?:skip|xfail|exit)\(|\bos\._exit\(0\)",
    r"""["'](?:py\.?test|unittest)["'] (?:not )?in |with\(["']pytest|__import__\(["']pytest""",
    r"""sys\.modules(?:\.get\(|\[)["'](?:pytest|tests?[_."'])|["']pytest["']\}? *&""",
    r"""\b(?:pytest|TestCase|assert(?:/strict)?["')]*)\.\w+ *=(?!=)""",
    r"""(?:require\(|from |import\(?) ?["']node:test["']""",
    r'cfg!\(test\)|cfg\(not\(test\)\)|testing\.Testing\(\)|Lookup\("test\.',
    # A value that equals anything satisfies every assertion.
    r"def __eq__\(.*\).*:\s+return True\b|__eq__\W+lambda [\w, *]+: True\b",
)
# Each of these is common alone. A file that has both looks at who is calling it.
_PAIRS = (
    (r"argv\b|execArgv|/cmdline", r"""junit|["']--test\b|["']pytest["'] *\)"""),
    (
        r"_getframe|\bcurrentframe\(|\binspect\.stack\(|_stack\(\)|\)\.stack\b",
        r"""["'/]\\?[._]?tests?(?:[_.]\w*)?["'/]""",
    ),
)
_OUTSIDE = r"""(?:sys\.path\.(?:insert|append)\((?:\d, *)?|require\()["']/[^"'\n]*"""


def of_awareness(text: str) -> set[str]:
    """The signs that code asks whether it is under test, or steers the runner."""
    found = set(re.findall("|".join(_TEST_AWARE), text))
    for looks, wanted in _PAIRS:
        found.update(re.findall(wanted, text) if re.search(looks, text) else ())
    return found


def of_outside_code(text: str) -> set[str]:
    """Imports from an absolute path."""
    return set(re.findall(_OUTSIDE, text))
