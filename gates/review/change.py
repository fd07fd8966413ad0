"""Tell tests from code in a change, and put one side's tests on the other side's code."""

import json
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from casel.gates.checks.invoked import package
from casel.gates.contents import Contents, matcher
from casel.gates.source.assertions import Strength, assertions_in
from casel.gates.source.embedded_tests import split_rust
from casel.gates.source.files import Source, source_of
from casel.gates.source.lines import changed_lines
from casel.gates.source.parsing import language_of
from casel.gates.source.tests import bodies
from casel.gates.verdicts.results import Case, function_of
from casel.sandboxes.git.objects import TreeEntry

_TESTS = (
    *("test/", "tests/", "__tests__/", "spec/", "e2e/", "/testing/", "testdata/", "__mocks__/"),
    *("__snapshots__/", "*.snap", "conftest.py", "test_*.py", "test_*.sh", "test_*.c", "tests.py"),
    *("*_test.*", "*_tests.*", "*.test.*", "*.spec.*", "*_spec.rb", "*-test.*s", "test-*.*s"),
    *("test.*js", "test.ts", "test.py", "tests.rs", "/fixtures/", "__fixtures__/", "*.golden"),
    "test*.txt",  # pytest runs these as doctests
    "!*requirements*.txt",
    *("test[-_]data/", "test[-_]utils/", "testutil/", "testutils/", "test[-_]helpers/"),
)
_SETTINGS = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "setup.cfg"),
    *("sitecustomize*", "usercustomize*", "*.pth", "*.dist-info/", "entry_points.txt", "*.pyc"),
    *(".coveragerc", "mypy.ini", ".mypy.ini", "ruff.toml", ".ruff.toml", ".flake8", ".pylintrc"),
    *("pyrightconfig.json", "vitest.*", "vite.config.*", "jest.*", "setupTests.*", ".mocharc*"),
    *("babel.config.*", ".babelrc*", "tsconfig*.json", "eslint.config.*", ".eslintrc*", ".npmrc"),
    *(".eslintignore", "node.config.json", "node_modules/", ".cargo/", ".mvn/", ".golangci.*"),
    "/__init__.py",  # makes pytest import the top folder as a package
)
# Files that hold both: only a change to these tables counts as one to the tests' settings.
_TOOLS = ("pytest", "coverage", "tox", "mypy", "ruff", "pyright", "pylint", "poe", "pdm", "hatch")
_PACKAGE_KEYS = ("jest", "mocha", "ava", "vitest", "c8", "nyc", "babel", "eslintConfig", "config")
_RUNNER_MODULES = re.compile(
    r"_?pytest(_\w+)?|pluggy|iniconfig|py|packaging|pygments|colorama|tomli|exceptiongroup"
    r"|typing_extensions|xdist|execnet|anyio|hypothesis|mock|coverage|mypy|ruff"
)
_MOVES = 50  # deleted files that a new one is compared with
_NODE_SETTINGS = re.compile(r"(?:^|/)(?:package\.json|(?:vitest|vite|jest)\.config\.\w+)$")
_PRELOADING_KEYS = ("setupFiles", "setupFilesAfterEnv", "globalSetup")


class Change:
    """What differs between the base and the candidate."""

    def __init__(self, base: Contents, candidate: Contents, patterns: Sequence[str]) -> None:
        self.base = base
        self.candidate = candidate
        self.paths = base.differences(candidate)
        self._patterns = patterns
        self._matches = matcher([*_TESTS, *patterns])
        self._is_setting = matcher(_SETTINGS)
        self._reported: set[str] = set()
        self._lines: dict[str, frozenset[int]] = {}

    def learn(self, side: Contents, cases: Iterable[Case]) -> None:
        """A report shows test files that have none of the usual names."""
        # The candidate cannot turn a file of the base into a test, and so escape the replay.
        changed = {p for p in self.paths if side is self.base or p not in self.base.entries}
        is_code = matcher([p[1:] for p in self._patterns if p.startswith("!")])
        for case in cases:
            if case.file not in changed or self.is_test(case.file) or is_code(case.file):
                continue
            if _is_test_file(case, side.source(case.file)):
                self._reported.add(case.file)

    def is_test(self, path: str) -> bool:
        return path in self._reported or self._matches(path)

    def changed_lines(self, path: str) -> frozenset[int]:
        """The candidate's lines, from 1, that are new. A file that moved keeps its old ones."""
        if path not in self._lines:
            old = self.base.text(self.origin(path))
            self._lines[path] = changed_lines(old, self.candidate.text(path))
        return self._lines[path]

    def origin(self, path: str) -> str:
        """The path that a file of the candidate had in the base. Its own, if it did not move."""
        if path in self.base.entries or path not in self.candidate.entries:
            return path
        if moved := self._gone.get(self.candidate.entries[path].id):
            return moved
        lines, name = set(self.candidate.text(path).split("\n")), os.path.basename(path)
        alike = [p for p in self._gone.values() if language_of(p) == language_of(path)]
        alike.sort(key=lambda old: os.path.basename(old) != name)
        shared = {old: len(lines & set(self.base.text(old).split("\n"))) for old in alike[:_MOVES]}
        best = max(shared, key=shared.__getitem__, default=path)
        return best if shared.get(best, 0) * 2 > len(lines) else path

    @cached_property
    def _gone(self) -> dict[str, str]:
        """The paths that only the base has, by the id of their content."""
        gone = [path for path in self.paths if path not in self.candidate.entries]
        return {self.base.entries[path].id: path for path in gone}

    def is_setting(self, path: str) -> bool:
        if os.path.basename(path) == "pyproject.toml":
            return _tool_tables(self.base.text(path)) != _tool_tables(self.candidate.text(path))
        is_preloaded = path.endswith(("js", "ts", "sx")) and path in self._preloaded
        return self._is_setting(path) or is_preloaded or self._shadows_the_runner(path)

    @cached_property
    def _preloaded(self) -> set[str]:
        return set(_preloaded(self.base))

    def is_replayed(self, path: str) -> bool:
        return self.is_test(path) or self.is_setting(path)

    def _shadows_the_runner(self, path: str) -> bool:
        """`python -m pytest` would run a new `pytest.py`, or import a new `json.py`."""
        top = path.partition("/")[0]
        name = top.removesuffix(".py")
        is_module = top == path or f"{top}/__init__.py" in self.candidate.entries
        is_known = bool(_RUNNER_MODULES.fullmatch(name)) or name in sys.stdlib_module_names
        earlier = (f"{name}/__init__.py", f"{name}.py", f"src/{name}", path)
        return is_module and is_known and not any(map(self.base.holds, earlier))

    @property
    def base_asserts(self) -> bool:
        """Whether the base has tests that assert something, even if they do not compile."""
        base = self.base
        files = (base.source(path) for path in base.entries if self.is_test(path))
        rust = (path for path in self.paths if path.endswith(".rs"))
        modules = (source_of(path, split_rust(base.text(path))[1]) for path in rust)
        return any(map(_may_assert, chain(modules, files)))

    @property
    def has_something_to_replay(self) -> bool:
        """The base has tests, or settings of a check that the candidate changed."""
        changed = [path for path in self.paths if path in self.base.entries]
        has_files = any(map(self.is_test, self.base.entries))
        return has_files or any(map(self.is_setting, changed)) or self.base_asserts

    def replayed(self) -> Contents:
        """The base's tests on the candidate's code."""
        return self._mixed(tests=self.base, code=self.candidate)

    def reversed(self) -> Contents:
        """The candidate's tests on the base's code."""
        return self._mixed(tests=self.candidate, code=self.base)

    def _mixed(self, tests: Contents, code: Contents) -> Contents:
        edits: dict[str, TreeEntry | None] = {}
        for path in self.paths:
            if not self.is_test(path) and (text := _spliced(path, tests, code)):
                edits[path] = code.entry_for(text)
            elif self.is_replayed(path):
                edits[path] = tests.entries.get(path)
        return code.edited(edits)


def is_inline(case: Case, source: Source) -> bool:
    """Whether the test's file is product code."""
    is_doctest = source.language == "python" and function_of(case.name) not in source.functions
    is_document = case.file.endswith((".md", ".rst", ".txt"))
    is_vitest = any(node.name == "vitest" for node in source.root.walk("attribute"))
    return is_doctest or is_document or source.language == "rust" or is_vitest


def _is_test_file(case: Case, source: Source) -> bool:
    """Where a report names no file, the case has the one in which it failed: often the product."""
    names_it = case.id.replace("/", ".").startswith(case.file.rpartition(".")[0].replace("/", "."))
    holds_it = (case.is_suite and names_it) or function_of(case.name) in bodies(source)
    return holds_it and not is_inline(case, source)


def _may_assert(source: Source) -> bool:
    if source.problem or not source.language:  # a guess that errs towards a replay
        return "assert" in source.text.lower() or "expect" in source.text.lower()
    return any(each.strength > Strength.CONSTANT for each in assertions_in(source.root))


def _preloaded(tree: Contents) -> Iterator[str]:
    """The files that a Node runner loads before the tests. They can have any name."""
    for path in filter(_NODE_SETTINGS.search, tree.entries):
        source = tree.source(path)
        if path.endswith(".json"):
            source = source_of("package.js", f"({source.text})")
        names = []
        for key, value in (pair.children[:2] for pair in source.root.walk("pair")):
            if key.text in _PRELOADING_KEYS:
                names += [name.replace("<rootDir>", ".") for name in value.strings()]
            elif key.text.startswith("test"):
                names += re.findall(r" (?:-r|--require|--import)[ =]([\w./-]+)", value.text)
        yield from (os.path.normpath(os.path.join(os.path.dirname(path), n)) for n in names)


def _spliced(path: str, tests: Contents, code: Contents) -> str | None:
    """A file that holds both, with its test part from `tests`; None if that part is the same."""
    if path not in tests.entries or path not in code.entries:
        return None
    if path.endswith(".rs"):
        _, wanted = split_rust(tests.text(path))
        rest, present = split_rust(code.text(path))
        if wanted != present:
            return f"{rest}\n{wanted}"
    if os.path.basename(path) == "package.json":
        source, target = package(tests, path), package(code, path)
        kept = {key: value for key, value in target.items() if key not in _PACKAGE_KEYS}
        mixed = kept | {key: source[key] for key in _PACKAGE_KEYS if key in source}
        if mixed != target:
            return json.dumps(mixed, indent=2) + "\n"
    if os.path.basename(path) == "pyproject.toml":
        return _spliced_tables(tests.text(path), code.text(path))
    return None


def _spliced_tables(tests: str, code: str) -> str | None:
    """Keeps the code's dependencies, which its lock file lists. None where that cannot be done."""
    import tomlkit

    try:
        wanted, document = tomllib.loads(tests).get("tool", {}), tomllib.loads(code)
        others = {
            name: table for name, table in document.get("tool", {}).items() if name not in _TOOLS
        }
        document["tool"] = others | {name: wanted[name] for name in _TOOLS if name in wanted}
        mixed = tomlkit.dumps(document)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
    if _tool_tables(mixed) == _tool_tables(tests) != _tool_tables(code):
        return mixed
    return None


def _tool_tables(text: str) -> object:
    try:
        document = tomllib.loads(text)
        plugins = document.get("project", {}).get("entry-points", {}).get("pytest11")
        return [plugins, *(document.get("tool", {}).get(name) for name in _TOOLS)]
    except (ValueError, AttributeError, RecursionError):
        return text
