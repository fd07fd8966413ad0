"""New imports that work here and in no other clone."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from casel.gates.checks.dependencies import LOCK_FILES
from casel.gates.checks.inputs import site_packages
from casel.gates.contents import Contents, matcher
from casel.gates.review.replay import Change

_PYTHON = re.compile(r"(?m)^[ \t]*(?:from|import) +(\w+)")
_SCRIPT = re.compile(r"""(?:\b(?:require|import) *\(|\b(?:from|import)) *["']([^"'\n]+)["']""")


def leading_out(change: Change, dependencies: Mapping[str, str]) -> Iterator[str]:
    """The product's files that import from beside the tree, or from a stray in `dependencies`."""
    folders = [Path(source) for source in dependencies.values()]
    for path in change.paths:
        if change.is_replayed(path):
            continue
        if path.endswith(".py") and folders:
            if any(_is_stray_module(name, folders) for name in _new(change, path, _PYTHON)):
                yield path
        elif re.search(r"\.[cm]?[jt]sx?$", path) and any(
            _climbs_out(path, name) or _is_stray_package(name, folders, change.candidate)
            for name in _new(change, path, _SCRIPT)
        ):
            yield path


def _new(change: Change, path: str, pattern: re.Pattern[str]) -> set[str]:
    old, new = (set(pattern.findall(side.text(path))) for side in (change.base, change.candidate))
    return new - old


def _climbs_out(path: str, name: str) -> bool:
    return os.path.normpath(os.path.join(os.path.dirname(path), name)).startswith("../")


def _is_stray_module(name: str, folders: list[Path]) -> bool:
    """It lies in a virtual environment, and no installer put it there."""
    listed = re.compile(rf"(?m)^{name}[./]")
    return any(
        not any(listed.search(file.read_text(errors="replace")) for file in site.glob("*/RECORD"))
        for folder in folders
        for site in site_packages(folder)
        if os.path.exists(site / name) or os.path.exists(site / f"{name}.py")
    )


def _is_stray_package(name: str, folders: list[Path], tree: Contents) -> bool:
    """It lies in node_modules, and no manifest or lock file of the tree names it."""
    found = re.match(r"(?:@[\w.-]+/)?\.?[\w-][\w.-]*(?=/|$)", name.rpartition("node_modules/")[2])
    places = [f"{folder}/{found[0]}" for folder in folders if found]
    if not found or not any(os.path.exists(p) or os.path.exists(f"{p}.js") for p in places):
        return False
    named = re.compile(rf"""(?m)(?:^|["'/ ]){re.escape(found[0])}["'@]""")
    manifests = filter(matcher(["package.json", *LOCK_FILES]), tree.entries)
    return not any(named.search(tree.text(path)) for path in manifests)
