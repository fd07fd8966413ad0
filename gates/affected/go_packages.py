"""What each Go package's tests need, from its imports."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from casel.gates.affected.needs import ALL, ANY, Observed
from casel.gates.contents import Contents
from casel.gates.verdicts.results import Case
from casel.harness.journal.paths import is_prose

_STRING = re.compile(r'["`]([\w./~-]+)["`]')  # every import is one, and more do no harm
_READS_CODE = re.compile(
    r'["`](os/exec|plugin|C|go/\w+|golang\.org/x/tools/\S+|\S*(testscript|gexec|icmd))["`]'
    r'|\.go["`]|go:linkname|StartProcess|syscall\.(Fork)?Exec'
)
_READS_FILES = re.compile(
    r"go:embed|\.(ReadFile|ReadDir|Open\w*|Walk\w*|\w*Glob|DirFS|\w+Files?)\("
)


def observed(tree: Contents, text_of: Callable[[str], str], cases: Sequence[Case]) -> Observed:
    """Other files than code and prose are in nobody's needs, so a change to one runs all."""
    modules = {
        os.path.dirname(path): found[1]
        for path in tree.entries
        if os.path.basename(path) == "go.mod"
        if (found := re.search(r'(?m)^\s*module\s+"?([\w./~-]+)', text_of(path)))
    }
    files: dict[str, list[str]] = defaultdict(list)
    for path in tree.entries:
        if path.endswith(".go") and "/testdata/" not in f"/{path}":
            files[_package_of(path, modules)].append(path)
    prose = {f"read:{path}" for path in tree.entries if is_prose(path)}
    own: dict[str, set[str]] = {}
    imports: dict[str, set[str]] = {}
    for path in (path for paths in files.values() for path in paths):
        text = text_of(path)
        imports[path] = files.keys() & _STRING.findall(text)
        own[path] = {f"read:{path}", *(prose if _READS_FILES.search(text) else ())}
        if _READS_CODE.search(text):
            own[path].add(ANY)

    def needs_of(package: str) -> set[str]:
        found, seen, waiting = set[str](), {package}, list(files[package])
        while waiting:
            path = waiting.pop()
            found |= own[path]
            for other in imports[path] - seen:
                seen.add(other)
                waiting += (file for file in files[other] if not file.endswith("_test.go"))
        return found

    groups = {case.id: case.id.partition("::")[0] for case in cases}
    needs = {name: needs_of(name) if name in files else {ANY} for name in set(groups.values())}
    return Observed("go", {ALL: set(), **needs}, groups)


def _package_of(path: str, modules: dict[str, str]) -> str:
    top = folder = os.path.dirname(path)
    while top and top not in modules:
        top = os.path.dirname(top)
    inner = folder.removeprefix(top).strip("/")
    if "/vendor/" in f"/{inner}":
        return f"/{inner}".rpartition("/vendor/")[2]
    return f"{modules.get(top, '')}/{inner}".rstrip("/")


def files_to_hide(needs: Sequence[str]) -> list[str]:
    """A package without them is built, and not tested."""
    return [need.removeprefix("read:") for need in needs if need.endswith("_test.go")]
