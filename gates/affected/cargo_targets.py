"""What each of Cargo's test targets needs, from the manifests; and a runner that skips some."""

import os
import re
import shlex
import tomllib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from casel.gates.affected.needs import ALL, ANY, Observed
from casel.gates.contents import Contents
from casel.gates.coverage.addition import Addition
from casel.gates.verdicts.results import Case
from casel.harness.journal.paths import is_prose

_READS_CODE = re.compile(r'\bCommand\b|\bpath\s*=\s*"|\.rs"|"rs"|\b(trybuild|xshell|duct)\b')
_READS_FILES = re.compile(r"\b(include_\w+|fs|File)\b")
_FOUND_BY_PLACE = re.compile(r"(?:src/bin|examples|benches)/([^/.]+)")
_TARGETS = ("bin", "test", "bench", "example")
_RUNNER = """case "${1##*/}" in {names}) exit 0 ;; esac
exec "$@"
"""


def observed(
    tree: Contents, text_of: Callable[[str], str], cases: Sequence[Case]
) -> Observed | None:
    """A target needs its crate and those that it depends on, less their other tests."""
    settings = (path for path in tree.entries if "/.cargo/config" in f"/{path}")
    if any("runner" in text_of(path) for path in settings):
        return None
    try:
        crates = {
            os.path.dirname(path): tomllib.loads(text_of(path))
            for path in tree.entries
            if os.path.basename(path) == "Cargo.toml"
        }
        by_name = _needs_by_name(tree, text_of, crates)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None  # such as a manifest that is a template
    # Doctests are not skipped, so they are a group that always runs.
    groups = {case.id: case.id.partition("::")[0].partition(".")[0] for case in cases}
    needs = {name: by_name.get(name, {ANY}) for name in set(groups.values())}
    return Observed("cargo", {ALL: set(), **needs}, groups)


def _needs_by_name(
    tree: Contents, text_of: Callable[[str], str], crates: dict[str, Any]
) -> dict[str, set[str]]:
    prose = {f"read:{path}" for path in tree.entries if is_prose(path)}
    code: dict[str, set[str]] = defaultdict(set)  # by crate
    tests: dict[str, dict[str, set[str]]] = defaultdict(dict)  # by crate, and file in tests/
    undeclared: dict[str, set[str]] = defaultdict(set)  # another crate may have the same names
    for path in (path for path in tree.entries if path.endswith(".rs")):
        crate = os.path.dirname(path)
        while crate and crate not in crates:
            crate = os.path.dirname(crate)
        text, inner = text_of(path), os.path.relpath(path, crate or ".")
        if found := _FOUND_BY_PLACE.match(inner):
            undeclared[crate].add(found[1])
        needs = {f"read:{path}", *(prose if _READS_FILES.search(text) else ())}
        needs |= {ANY} if _READS_CODE.search(text) else set()
        if inner.startswith("tests/"):
            tests[crate][inner] = needs
        else:
            code[crate] |= needs
    packages = {crate: found for crate, found in crates.items() if "package" in found}
    by_name: dict[str, set[str]] = defaultdict(set)
    for crate, manifest in packages.items():
        needs = set[str]().union(*(code[other] for other in _used_by(crate, crates)))
        declared = [manifest.get("lib", {}), *(t for k in _TARGETS for t in manifest.get(k, ()))]
        with_tests = needs.union(*tests[crate].values())  # one test file may be another's module
        names = (manifest["package"]["name"], *(target.get("name", "") for target in declared))
        for name in (*names, *undeclared[crate]):
            is_placed = any("tests/" in target.get("path", "") for target in declared)
            by_name[name.replace("-", "_")] |= with_tests if is_placed else needs
        for inner in tests[crate]:
            by_name[inner.split("/")[1].removesuffix(".rs").replace("-", "_")] |= with_tests
        if any(".." in target.get("path", "") for target in declared):
            raise ValueError("a target lies outside its crate")
    return by_name


def _used_by(crate: str, crates: dict[str, Any]) -> set[str]:
    """By name, since a dependency can be renamed, inherited or patched."""
    renamed = {
        word for found in crates.values() for word in _words(found.get("workspace", {}), "package")
    }
    found, waiting = {crate}, [crate]
    while waiting:
        words = {*_words(crates[waiting.pop()]), *renamed}
        for other, manifest in crates.items():
            if other not in found and manifest.get("package", {}).get("name") in words:
                found.add(other)
                waiting.append(other)
    return found


def _words(table: Any, only: str = "") -> Iterator[str]:
    """All keys and values of a table, or the values of the key `only`."""
    for key, value in table.items():
        if not only:
            yield key
        if isinstance(value, dict) and (only or key != "workspace"):
            yield from _words(value, only)
        elif isinstance(value, str) and only in ("", key):
            yield value


class Skipper(Addition):
    """Cargo still builds each target, with the same features, but some are not started."""

    def __init__(self, left_out: Collection[str]) -> None:
        self._left_out = left_out

    def prelude(self, folder: Path, seen_as: str, root: str) -> str:
        names = "|".join(f"{shlex.quote(name)}-{'?' * 16}" for name in self._left_out)
        (folder / "runner.sh").write_text(_RUNNER.replace("{names}", names))
        host = "$(rustc -vV | sed -n 's/^host: //p' | tr a-z.- A-Z__)"
        runner = shlex.quote(f"sh {seen_as}/runner.sh")
        return f'v=CARGO_TARGET_{host}_RUNNER; [ -n "${{!v-}}" ] || export "$v"={runner}; unset v; '
