"""Changes that need review whatever the checks say, because they change what the checks mean."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence

from casel.gates.checks.invoked import Invoked
from casel.gates.contents import Contents, matcher
from casel.gates.review.change import Change
from casel.gates.rules import settings_in
from casel.gates.verdicts.results import Finding
from casel.harness.settings.load import FILE


def findings(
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
            return _unchecked_profiles(side.text(path))
        if os.path.basename(path) == ".gitattributes":
            # A filter is a program that decides what a checkout's files hold.
            return re.findall(r"(?m)^.*\bfilter=(?!lfs\b).*", side.text(path))
        return None

    base, candidate = change.base, change.candidate
    if paths := tuple(p for p in change.paths if what_counts(base, p) != what_counts(candidate, p)):
        message = "the rules, what a check runs, or another protected path changed"
        yield Finding("protected", "review", message, paths=paths)


def _unchecked_profiles(manifest: str) -> object:
    """Cargo's settings that turn the panic which fails a test into nothing."""
    try:
        waiting: list[tuple[str, object]] = [("", tomllib.loads(manifest).get("profile"))]
    except (ValueError, RecursionError):
        return manifest
    found = set()
    for name, value in waiting:
        if isinstance(value, dict):
            waiting += [(f"{name}.{key}", inner) for key, inner in value.items()]
        elif value is False and name.endswith((".debug-assertions", ".overflow-checks")):
            found.add(name)
    return found
