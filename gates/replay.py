"""Tell tests from code in a change, and put one side's tests on the other side's code."""

import json
import os
import sys
import tomllib
from collections.abc import Iterable, Sequence

from casel.gates import sources
from casel.gates.behind import package
from casel.gates.contents import Contents, Entry, matcher
from casel.gates.verdict import Case

_TESTS = (
    *("test/", "tests/", "__tests__/", "spec/", "e2e/", "/testing/", "testdata/", "__mocks__/"),
    *("__snapshots__/", "*.snap", "conftest.py", "test_*.py", "test_*.sh", "test_*.c", "tests.py"),
    *("*_test.*", "*_tests.*", "*.test.*", "*.spec.*", "*_spec.rb", "*-test.*s", "test-*.*s"),
    *("test.*js", "test.ts", "test.py", "tests.rs"),
)
_SETTINGS = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "setup.cfg"),
    *("sitecustomize*", "usercustomize*", "*.pth", "*.dist-info/", "entry_points.txt", "*.pyc"),
    *(".coveragerc", "mypy.ini", ".mypy.ini", "ruff.toml", ".ruff.toml", ".flake8", ".pylintrc"),
    *("pyrightconfig.json", "vitest.*", "vite.config.*", "jest.*", "setupTests.*", ".mocharc*"),
    *("babel.config.*", ".babelrc*", "tsconfig*.json", "eslint.config.*", ".eslintrc*", ".npmrc"),
    *(".eslintignore", "node.config.json", "node_modules/", ".cargo/", ".mvn/", ".golangci.*"),
)
# Files that hold both: only a change to these tables counts as one to the tests' settings.
_TOOLS = ("pytest", "coverage", "tox", "mypy", "ruff", "pyright", "pylint", "poe", "pdm", "hatch")
_PACKAGE_KEYS = ("jest", "mocha", "ava", "vitest", "c8", "nyc", "babel", "eslintConfig", "config")
_RUNNER_MODULES = ("pytest", "_pytest", "pluggy", "iniconfig", "py", "coverage", "mypy", "ruff")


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

    def learn(self, cases: Iterable[Case]) -> None:
        """A report shows test files that have none of the usual names."""
        changed = set(self.paths)
        is_code = matcher([p[1:] for p in self._patterns if p.startswith("!")])
        for case in cases:
            is_open = case.file in changed and not (self.is_test(case.file) or is_code(case.file))
            if is_open and not sources.is_inline(case, self.base.text(case.file)):
                self._reported.add(case.file)

    def is_test(self, path: str) -> bool:
        return path in self._reported or self._matches(path)

    def is_setting(self, path: str) -> bool:
        if os.path.basename(path) == "pyproject.toml":
            return _tool_tables(self.base, path) != _tool_tables(self.candidate, path)
        return self._is_setting(path) or self._shadows_the_runner(path)

    def is_replayed(self, path: str) -> bool:
        return self.is_test(path) or self.is_setting(path)

    def _shadows_the_runner(self, path: str) -> bool:
        """`python -m pytest` would run a new `pytest.py`, or import a new `json.py`."""
        top = path.partition("/")[0]
        name = top.removesuffix(".py")
        is_module = top.endswith(".py") or f"{top}/__init__.py" in self.candidate.entries
        is_known = name in _RUNNER_MODULES or name in sys.stdlib_module_names
        return is_module and is_known and not self.base.holds(top)

    @property
    def base_has_tests(self) -> bool:
        """Or settings of a check that the candidate changed."""
        return any(map(self.is_test, self.base.entries)) or any(
            self.is_setting(path) and path in self.base.entries for path in self.paths
        )

    def replayed(self) -> Contents:
        """The base's tests on the candidate's code."""
        return self._mixed(tests=self.base, code=self.candidate)

    def reversed(self) -> Contents:
        """The candidate's tests on the base's code."""
        return self._mixed(tests=self.candidate, code=self.base)

    def _mixed(self, tests: Contents, code: Contents) -> Contents:
        edits: dict[str, Entry | None] = {}
        for path in self.paths:
            if self.is_replayed(path):
                edits[path] = tests.entries.get(path)
            elif text := _spliced(path, tests, code):
                edits[path] = code.entry_for(text)
        return code.edited(edits)


def _spliced(path: str, tests: Contents, code: Contents) -> str | None:
    """A file that holds both, with its test part from `tests`; None if that part is the same."""
    if path not in tests.entries or path not in code.entries:
        return None
    if path.endswith(".rs"):
        _, wanted = sources.split_rust(tests.text(path))
        rest, present = sources.split_rust(code.text(path))
        return None if wanted == present else f"{rest}\n{wanted}"
    if os.path.basename(path) == "package.json":
        source, target = package(tests, path), package(code, path)
        kept = {key: value for key, value in target.items() if key not in _PACKAGE_KEYS}
        mixed = kept | {key: source[key] for key in _PACKAGE_KEYS if key in source}
        return None if mixed == target else json.dumps(mixed, indent=2) + "\n"
    return None


def _tool_tables(contents: Contents, path: str) -> object:
    try:
        document = tomllib.loads(contents.text(path))
        plugins = document.get("project", {}).get("entry-points", {}).get("pytest11")
        return [plugins, *(document.get("tool", {}).get(name) for name in _TOOLS)]
    except (ValueError, AttributeError, RecursionError):
        return contents.entries.get(path)
