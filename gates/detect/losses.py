"""Make trees in which one test is lost, to try a gate on.

An edit is a guess: only a run of the checks tells whether it took the test out.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from casel.gates.contents import Contents, matcher
from casel.gates.verdicts.results import Case, function_of

_MOST_TESTS = 20
_MOST_FILES = 500
_TEST_FILES = ("*test*", "*Test*", "*spec*", "*.rs", "CMakeLists.txt", "*.cmake")


class Loss(NamedTuple):
    tree: Contents
    path: str


class _Edit(NamedTuple):
    files: tuple[str, ...]  # their endings
    pattern: str  # what makes NAME a test
    replacement: str  # still builds, and is no test


_EDITS = (
    _Edit((".py",), r"\bdef (?=NAME\()", "def lost_"),
    _Edit((".go",), r"\bfunc (?=NAME\()", "func lost"),
    _Edit((".rs",), r"#\[(?:\w+::)?test\](?=\s*(?:async )?fn NAME\()", "#[allow(dead_code)]"),
    _Edit((".java", ".kt"), r"@Test(?=\s+(?:public )?(?:void|fun) NAME\()", ""),
    _Edit(
        (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx"),
        r"""(?<![\w.])(?:it|test|specify)(?=\(\s*["'`]NAME["'`])""",
        "Function.prototype",  # does nothing, and TypeScript lets it take any arguments
    ),
    _Edit((".c", ".cc", ".cpp", ".cxx"), r"(\bTEST(?:_F)?\(\w+,\s*)(?=NAME\))", r"\1DISABLED_"),
    _Edit(
        ("CMakeLists.txt", ".cmake"), r"""(?i:add_test)(?=\s*\(\s*(?:\w+\s+)?"?NAME["\s])""", "set"
    ),
)


def of(tree: Contents, tests: Sequence[Case]) -> Iterator[Loss]:
    """The most exact come first."""
    sources = sorted(filter(matcher(_TEST_FILES), tree.entries))[:_MOST_FILES]
    step = len(tests) // _MOST_TESTS + 1
    for case in tests[::step]:
        if loss := _without(tree, case, [case.file] if case.file else sources):
            yield loss
            break
    # Where names are made at run time, a whole file or every `add_test` of one has to go.
    if path := next((case.file for case in reversed(tests) if case.file), ""):
        yield Loss(tree.edited({path: None}), path)
    for path in filter(matcher(["CMakeLists.txt", "*.cmake"]), sources):
        text = tree.text(path)
        edited = re.sub(r"(?im)^(\s*)(add_test|set_tests_properties)(?=\s*\()", r"\1set", text)
        if edited != text:
            yield Loss(tree.edited({path: tree.entry_for(edited)}), path)


def _without(tree: Contents, case: Case, paths: Sequence[str]) -> Loss | None:
    function = function_of(case.name)
    if case.file.endswith(".py") and "." in function:
        return None  # a doctest, which is named for a function of the product
    for name in dict.fromkeys([function, function.rpartition(".")[2]]):
        for edit in _EDITS:
            pattern = re.compile(edit.pattern.replace("NAME", re.escape(name)))
            for path in (path for path in paths if path.endswith(edit.files)):
                edited, found = pattern.subn(edit.replacement, tree.text(path), count=1)
                if found:
                    return Loss(tree.edited({path: tree.entry_for(edited)}), path)
    return None
