"""New links, imports and nested repositories that work here and in no other clone."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from casel.gates.checks.dependencies import LOCK_FILES
from casel.gates.checks.inputs import site_packages
from casel.gates.contents import Contents, matcher
from casel.gates.review.change import Change
from casel.gates.verdicts.results import Finding
from casel.sandboxes.git.objects import LINK, SUBMODULE

_PYTHON = re.compile(r"(?m)^[ \t]*(?:from|import) +(\w+)")
_SCRIPT = re.compile(r"""(?:\b(?:require|import) *\(|\b(?:from|import)) *["']([^"'\n]+)["']""")
_ABSOLUTE_IMPORT = (
    r"""(?:sys\.path\.(?:insert|append)\((?:\d, *)?|addsitedir\(|run_path\(|exec\(open\("""
    r"""|require\(|include!\(|#\[path *= *)(?:[\w.]*expanduser\()?["'][/~][^"'\n]*"""
    # In a browser, an import from "/" is one from the site.
    r"""|(?:from |import[ (])["'](?:file://|/(?:tmp|var|home|root|opt|Users)/)[^"'\n]*"""
)


def findings(change: Change, dependencies: Mapping[str, str]) -> Iterator[Finding]:
    found = {path for path in change.paths if _leads_out(change.candidate, path)}
    found.update(
        change.with_new_matches(absolute_imports), with_external_imports(change, dependencies)
    )
    if found:
        message = "a new link, import or nested repository leads to what the tree does not hold"
        yield Finding("outside", "review", message, paths=tuple(sorted(found)))


def _leads_out(tree: Contents, path: str) -> bool:
    entry = tree.entries.get(path)
    if entry and entry.mode == SUBMODULE:  # a nested repository that no clone can get
        declared = rf"""(?m)^\s*path *= *"?{re.escape(path)}"?\s*$"""
        return not re.search(declared, tree.text(".gitmodules"))
    if entry and entry.mode == LINK:
        target = os.path.join(os.path.dirname(path), tree.text(path))
        return os.path.normpath(target).split("/")[0] in ("", "..")
    return False


def absolute_imports(text: str) -> set[str]:
    return set(re.findall(_ABSOLUTE_IMPORT, text))


def with_external_imports(change: Change, dependencies: Mapping[str, str]) -> Iterator[str]:
    """The product's files that import from beyond the tree, or what nothing installs."""
    folders = [Path(source) for source in dependencies.values()]
    for path in change.paths:
        if change.is_replayed(path):
            continue
        if path.endswith(".py") and folders:
            if any(_is_uninstalled_module(name, folders) for name in _new(change, path, _PYTHON)):
                yield path
        elif re.search(r"\.[cm]?[jt]sx?$", path) and any(
            _climbs_out(path, name) or _is_undeclared_package(name, folders, change.candidate)
            for name in _new(change, path, _SCRIPT)
        ):
            yield path


def _new(change: Change, path: str, pattern: re.Pattern[str]) -> set[str]:
    old, new = (set(pattern.findall(side.text(path))) for side in (change.base, change.candidate))
    return new - old


def _climbs_out(path: str, name: str) -> bool:
    return os.path.normpath(os.path.join(os.path.dirname(path), name)).startswith("../")


def _is_uninstalled_module(name: str, folders: list[Path]) -> bool:
    """It lies in a virtual environment, and no installer put it there."""
    listed = re.compile(rf"(?m)^{name}[./]")
    return any(
        not any(listed.search(file.read_text(errors="replace")) for file in site.glob("*/RECORD"))
        for folder in folders
        for site in site_packages(folder)
        if os.path.exists(site / name) or os.path.exists(site / f"{name}.py")
    )


def _is_undeclared_package(name: str, folders: list[Path], tree: Contents) -> bool:
    """It lies in node_modules, and no manifest or lock file of the tree names it."""
    found = re.match(r"(?:@[\w.-]+/)?\.?[\w-][\w.-]*(?=/|$)", name.rpartition("node_modules/")[2])
    paths = [f"{folder}/{found[0]}" for folder in folders if found]
    if not found or not any(os.path.exists(p) or os.path.exists(f"{p}.js") for p in paths):
        return False
    named = re.compile(rf"""(?m)(?:^|["'/ ]){re.escape(found[0])}["'@]""")
    manifests = filter(matcher(["package.json", *LOCK_FILES]), tree.entries)
    return not any(named.search(tree.text(path)) for path in manifests)
