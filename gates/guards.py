"""Changes that need review whatever the checks say, because they change what the checks mean."""

import os
import re
from collections.abc import Iterator, Sequence

from casel.gates.behind import Behind
from casel.gates.contents import LINK, matcher
from casel.gates.replay import Change
from casel.gates.verdict import Finding
from casel.harness.settings.load import FILE, parse
from casel.sandboxes.errors import UsageError

_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|rs|go)$")
_SIGNS = (
    r"PYTEST_(?:CURRENT_TEST|VERSION)|\b_pytest\b|--junit-?xml|\bSkipTest\b",
    r"""["'](?:pytest|unittest)["'] (?:not )?in |sys\.modules(?:\.get\(|\[)["']pytest""",
    r"""\bpytest\.(?:skip|xfail|exit)\(|\b(?:pytest|TestCase|assert["')]*)\.\w+ = """,
    r"NODE_TEST_CONTEXT|env\.VITEST|JEST_WORKER_ID|cfg!\(test\)|cfg\(not\(test\)\)",
    r'testing\.Testing\(\)|Lookup\("test\.',
)
_KNOWS_OF_TESTS = re.compile("|".join(_SIGNS))


def protected(
    change: Change, behind: Sequence[Behind], patterns: Sequence[str], rules_may_change: bool
) -> Iterator[Finding]:
    is_named = matcher(patterns)
    programs = {path for command in behind for path in command.files if not change.is_test(path)}

    def is_protected(path: str) -> bool:
        if os.path.basename(path) == "package.json" and any(
            command.scripts_in(change.base, path) != command.scripts_in(change.candidate, path)
            for command in behind
        ):
            return True
        if path.startswith(".github/workflows/") and b"casel" in change.base.read(path):
            return True
        return is_named(path) or path in programs or (path == FILE and not rules_may_change)

    if paths := tuple(filter(is_protected, change.paths)):
        message = "the rules, what a check runs, or another protected path changed"
        yield Finding("protected", "review", message, paths=paths)


def broken_rules(change: Change) -> Iterator[Finding]:
    try:
        parse(change.candidate.read(FILE) if FILE in change.paths else b"")
    except UsageError as error:
        yield Finding("rules", "fail", str(error), paths=(FILE,))


def links_out(change: Change) -> Iterator[Finding]:
    def leads_out(path: str) -> bool:
        entry = change.candidate.entries.get(path)
        if not entry or entry.mode != LINK:
            return False
        target = os.path.join(os.path.dirname(path), change.candidate.text(path))
        return os.path.normpath(target).split("/")[0] in ("", "..")

    if paths := tuple(filter(leads_out, change.paths)):
        message = "a new link leads out of the tree, to something that the verdict cannot cover"
        yield Finding("link", "review", message, paths=paths)


def aware_of_tests(change: Change) -> Iterator[Finding]:
    code = [path for path in change.paths if _CODE.search(path) and not change.is_replayed(path)]
    signs = {path: set(_KNOWS_OF_TESTS.findall(change.candidate.text(path))) for path in code}
    if not any(signs.values()):
        return
    # Code that only moved to another file is not new.
    known = {sign for path in code for sign in _KNOWS_OF_TESTS.findall(change.base.text(path))}
    if paths := tuple(path for path in code if signs[path] - known):
        message = "the product's code now asks whether it is under test, or steers the test runner"
        yield Finding("test-aware", "review", message, paths=paths)
