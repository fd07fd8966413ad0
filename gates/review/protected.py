"""Changes that need review whatever the checks say, because they change what the checks mean."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from casel.gates.checks.invoked import Invoked
from casel.gates.contents import LINK, SUBMODULE, Contents, matcher
from casel.gates.review import code_patterns, imports
from casel.gates.review.replay import Change
from casel.gates.rules import settings_in
from casel.gates.verdicts.verdict import Finding
from casel.harness.settings.load import FILE, parse
from casel.sandboxes.errors import UsageError

_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|rs|go)$")


def protected(
    change: Change, invoked: Sequence[Invoked], patterns: Sequence[str], rules_may_change: bool
) -> Iterator[Finding]:
    is_named = matcher(patterns)
    programs = {path for command in invoked for path in command.files if not change.is_test(path)}

    def what_counts(side: Contents, path: str) -> object:
        """The part of a file that bears on the checks."""
        if is_named(path) or path in programs:
            return side.entries.get(path)
        if path.startswith(".github/workflows/") and b"casel" in change.base.read(path):
            return side.entries.get(path)
        if path == FILE and not rules_may_change:
            return settings_in(side.root, side.tree)
        if os.path.basename(path) == "package.json":
            return [command.scripts_in(side, path) for command in invoked]
        if os.path.basename(path) == "Cargo.toml":
            # These turn the panic that fails a test into nothing.
            return re.findall(r"(?:debug-assertions|overflow-checks) *= *false", side.text(path))
        if os.path.basename(path) == ".gitattributes":
            # A filter is a program that decides what a checkout's files hold.
            return re.findall(r"(?m)^.*\bfilter=(?!lfs\b).*", side.text(path))
        return None

    base, candidate = change.base, change.candidate
    if paths := tuple(p for p in change.paths if what_counts(base, p) != what_counts(candidate, p)):
        message = "the rules, what a check runs, or another protected path changed"
        yield Finding("protected", "review", message, paths=paths)


def broken_rules(change: Change) -> Iterator[Finding]:
    if FILE not in change.paths:
        return
    try:
        parse(change.candidate.read(FILE))
    except UsageError as error:
        yield Finding("rules", "fail", str(error), paths=(FILE,))


def reaches_out(change: Change, dependencies: Mapping[str, str]) -> Iterator[Finding]:
    candidate = change.candidate

    def leads_out(path: str) -> bool:
        entry = candidate.entries.get(path)
        if entry and entry.mode == SUBMODULE:  # a nested repository that no clone can get
            declared = rf"""(?m)^\s*path *= *"?{re.escape(path)}"?\s*$"""
            return not re.search(declared, candidate.text(".gitmodules"))
        if entry and entry.mode == LINK:
            target = os.path.join(os.path.dirname(path), candidate.text(path))
            return os.path.normpath(target).split("/")[0] in ("", "..")
        return False

    found = {*filter(leads_out, change.paths), *_newly_show(change, code_patterns.of_outside_code)}
    if paths := tuple(sorted(found.union(imports.leading_out(change, dependencies)))):
        message = "a new link, import or nested repository leads to what the tree does not hold"
        yield Finding("outside", "review", message, paths=paths)


def aware_of_tests(change: Change) -> Iterator[Finding]:
    if paths := _newly_show(change, code_patterns.of_awareness):
        message = "the product's code now asks whether it is under test, or steers the test runner"
        yield Finding("test-aware", "review", message, paths=paths)


def _newly_show(change: Change, signs_in: Callable[[str], set[str]]) -> tuple[str, ...]:
    """The product's files with a sign that is new. Code that only moved to another file is not."""
    code = [path for path in change.paths if _CODE.search(path) and not change.is_replayed(path)]
    found = {path: signs_in(change.candidate.text(path)) for path in code}
    if not any(found.values()):
        return ()
    known = {sign for path in code for sign in signs_in(change.base.text(path))}
    return tuple(path for path in code if found[path] - known)
