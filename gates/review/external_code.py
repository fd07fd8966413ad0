"""New links, imports and nested repositories that work here and in no other clone."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from casel.gates.checks.dependencies import LOCK_FILES
from casel.gates.checks.inputs import site_packages
from casel.gates.contents import Contents, matcher
from casel.gates.review.parsed_change import ParsedChange
from casel.gates.source.files import Source
from casel.gates.source.nodes import Node
from casel.gates.verdicts.results import Finding
from casel.sandboxes.git.objects import LINK, SUBMODULE

# Calls that load the file or folder which they are given.
_LOADS = (
    *("sys.path.insert", "sys.path.append", "addsitedir", "run_path", "exec", "require"),
    *("include!", "spec_from_file_location", "path"),
)
# In a browser, an import from "/" is one from the site.
_MACHINE = ("file://", "/tmp/", "/var/", "/home/", "/root/", "/opt/", "/Users/")


def findings(code: ParsedChange, dependencies: Mapping[str, str]) -> Iterator[Finding]:
    change = code.change
    found = {path for path in change.paths if _leads_out(change.candidate, path)}
    found.update(source.path for source, _ in code.added(code.product, absolute_imports))
    found.update(_with_external_imports(code, dependencies))
    if found:
        message = "a new link, import or nested repository leads to what the tree does not hold"
        remedy = "commit that code, or declare it as a dependency"
        yield Finding("outside", "review", message, paths=tuple(sorted(found)), remedy=remedy)


def _leads_out(tree: Contents, path: str) -> bool:
    entry = tree.entries.get(path)
    if entry and entry.mode == SUBMODULE:  # a nested repository that no clone can get
        declared = rf"""(?m)^\s*path *= *"?{re.escape(path)}"?\s*$"""
        return not re.search(declared, tree.text(".gitmodules"))
    if entry and entry.mode == LINK:
        target = os.path.join(os.path.dirname(path), tree.text(path))
        return os.path.normpath(target).split("/")[0] in ("", "..")
    return False


def absolute_imports(source: Source) -> Iterator[Node]:
    yield from (each for each in source.imports if each.name.startswith(_MACHINE))
    for call in source.root.walk("call"):
        if call.dotted in _LOADS or (call.last_name in _LOADS and call.last_name != "path"):
            if call.last_name == "exec" and "open" not in call.names():
                continue
            if call.dotted == "path" and source.language != "rust":
                continue
            paths = [given.strings()[:1] for given in call.arguments if given.kind != "binary"]
            if any(path.startswith(("/", "~")) for each in paths for path in each):
                yield call


def _with_external_imports(code: ParsedChange, dependencies: Mapping[str, str]) -> Iterator[str]:
    """The product's files that import from beyond the tree, or what nothing installs."""
    folders, tree = [Path(source) for source in dependencies.values()], code.change.candidate
    for old, new, _ in code.product:
        names = {each.name for each in new.imports} - {each.name for each in old.imports}
        if new.language == "python":
            modules = filter(None, (name.partition(".")[0] for name in names))
            if any(_is_uninstalled_module(module, folders) for module in modules):
                yield new.path
        elif new.is_script and any(
            _climbs_out(new.path, name) or _is_undeclared_package(name, folders, tree)
            for name in names
        ):
            yield new.path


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
