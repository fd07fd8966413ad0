"""Work out a project's first checks from the files that it has."""

import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from casel.gates.checks.invoked import Invoked, package, package_folders
from casel.gates.contents import Contents, matcher
from casel.gates.detect.generated import version_modules
from casel.harness.settings.gate import Check

_NODE_INSTALLERS = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
}
_NODE_RUNNERS = ("vitest", "jest", "mocha")
_CMAKE_TESTS = re.compile(r"(?im)^\s*(enable_testing|add_test|include\s*\(\s*CTest\b)")
_CMAKE_FETCHES = re.compile(r"(?im)^\s*(FetchContent_Declare|CPM(Add|Find)Package)")
_CMAKE_TEST_OPTION = re.compile(
    r"(?im)^\s*(?:cmake_dependent_)?option\s*\(\s*"
    r"((?:\w+_)?(?:BUILD|ENABLE|WITH)_?(?:UNIT_?)?TEST(?:S|ING)?|(?!NO|SKIP|DISABLE)[^\W_]+_TESTS?)\s"
)


class Toolchain(NamedTuple):
    name: str
    tests: Check
    build: str = ""
    setup: str = ""
    is_installed: bool = False  # the checkout has the dependencies, so `setup` is only offered
    carry: tuple[str, ...] = ()


def detect(project: Contents) -> list[Toolchain]:
    found = [tool for find in (_node, _go, _cargo, _maven) for tool in find(project)]
    if _python_tests(project) is not None:
        found.insert(0, _python(project))
    # Beside another toolchain, a CMake project with no tests is usually built by that one.
    found += [tool for tool in _cmake(project) if tool.build or not found]
    found = found or list(_make(project))
    if not found and any(map(project.holds, ("pyproject.toml", "setup.py", "requirements.txt"))):
        return [_python(project)]
    return found


def _python_tests(project: Contents) -> list[str] | None:
    """The test files that pytest must be told of, or None if there is no test."""
    if any(map(matcher(["test_*.py", "*_test.py", "pytest.ini"]), project.entries)):
        return []
    named = filter(matcher(["/test.py", "/tests.py", "/*/tests.py"]), project.entries)
    has_tests = re.compile(r"(?m)^\s*def test").search
    return [p for p in named if re.fullmatch(r"[\w/.]+", p) and has_tests(project.text(p))] or None


def _python(project: Contents) -> Toolchain:
    own = [name for name in (".venv", "venv") if Path(project.root, name, "pyvenv.cfg").exists()]
    setup = ""
    if project.holds("uv.lock") and own != ["venv"]:
        setup, python = "uv sync --locked", ".venv/bin/python"
    elif own:
        python = f"{own[0]}/bin/python"
    elif shutil.which("python"):
        python = "python"
    else:
        python = "python3"
    run = f"{python} -m pytest -q --continue-on-collection-errors --junitxml={{junit}}"
    tests = Check("tests", " ".join([run, *(_python_tests(project) or ())]))
    return Toolchain("pytest", tests, "", setup, bool(own), version_modules(project))


def _table(project: Contents, folder: str, key: str) -> dict[str, object]:
    table = package(project, os.path.join(folder, "package.json")).get(key)
    return table if isinstance(table, dict) else {}


def _has_test_script(project: Contents, folder: str) -> bool:
    script = str(_table(project, folder, "scripts").get("test", ""))
    return bool(script) and "no test specified" not in script  # what `npm init` writes


def _node(project: Contents) -> Iterator[Toolchain]:
    needs = _table(project, "", "dependencies") | _table(project, "", "devDependencies")
    each = ""  # runs a script in each package of a workspace
    if project.holds("pnpm-workspace.yaml"):
        each = "pnpm --recursive --no-bail --if-present run"
    elif "workspaces" in package(project, "package.json"):
        each = "npm --workspaces --if-present run"
    members = package_folders(project) - {""} if each else set()
    if _has_test_script(project, ""):
        run = "npm test"
    elif any(_has_test_script(project, folder) for folder in members):
        run = f"{each} test"
    elif runner := next((name for name in _NODE_RUNNERS if name in needs), ""):
        run = f"node_modules/.bin/{runner}"
    elif any(map(matcher(["*.test.*js", "/test/*js"]), project.entries)):
        run = "node --test"
    else:
        return
    build = ""
    if "build" in _table(project, "", "scripts"):
        build = "npm run build"
    elif any("build" in _table(project, folder, "scripts") for folder in members):
        build = f"{each} build"
    setup = ""
    if needs or each:
        installers = (command for lock, command in _NODE_INSTALLERS.items() if project.holds(lock))
        setup = next(installers, "pnpm install" if each.startswith("pnpm") else "npm install")
    tests = Check("tests", run, report="node" if Invoked(run, project).node_runners else "")
    yield Toolchain("node", tests, build, setup, Path(project.root, "node_modules").is_dir())


def _go(project: Contents) -> Iterator[Toolchain]:
    if project.holds("go.mod"):
        setup = ""
        if project.holds("go.sum") and not project.holds("vendor"):
            setup = "go mod download"
        yield Toolchain("go", Check("tests", "go test -json ./..."), "go build ./...", setup)


def _cargo(project: Contents) -> Iterator[Toolchain]:
    if project.holds("Cargo.toml"):
        manifests = (project.text(p) for p in project.entries if p.endswith("Cargo.toml"))
        needs = any(map(_has_crates, manifests))
        tests = Check("tests", "cargo test --workspace --no-fail-fast")
        yield Toolchain("cargo", tests, setup="cargo fetch" if needs else "")


def _has_crates(manifest: str) -> bool:
    with suppress(ValueError):
        tables = [tomllib.loads(manifest)]
        for table in tables:
            if any(key.endswith("dependencies") and value for key, value in table.items()):
                return True
            tables += [value for value in table.values() if isinstance(value, dict)]
    return False


def _maven(project: Contents) -> Iterator[Toolchain]:
    if project.holds("pom.xml"):
        maven = "./mvnw -B" if project.holds("mvnw") else "mvn -B"
        tests = Check("tests", f"{maven} -o test", report="**/target/surefire-reports/TEST-*.xml")
        # Maven fetches its test provider only when tests really run.
        yield Toolchain("maven", tests, setup=f"{maven} -q -Dmaven.test.failure.ignore test clean")


def _cmake(project: Contents) -> Iterator[Toolchain]:
    if not project.holds("CMakeLists.txt"):
        return
    files = filter(matcher(["CMakeLists.txt", "*.cmake"]), project.entries)
    text = "\n".join(map(project.text, files))
    options = sorted(set(_CMAKE_TEST_OPTION.findall(project.text("CMakeLists.txt"))))
    configure = " ".join(["cmake -S . -B casel-build", *(f"-D{name}=ON" for name in options)])
    setup = ""
    if _CMAKE_FETCHES.search(text):
        configure += ' -DFETCHCONTENT_BASE_DIR="$PWD/casel-deps"'
        setup = f"{configure} && rm -rf casel-build"
        configure += " -DFETCHCONTENT_FULLY_DISCONNECTED=ON"
    build = f'{configure} && cmake --build casel-build --parallel "$(getconf _NPROCESSORS_ONLN)"'
    if _CMAKE_TESTS.search(text):
        run = "ctest --test-dir casel-build --output-on-failure --output-junit {junit}"
        yield Toolchain("cmake", Check("tests", run), build, setup)
    else:
        yield Toolchain("cmake", Check("build", build), setup=setup)


def _make(project: Contents) -> Iterator[Toolchain]:
    text = "\n".join(project.text(name) for name in ("GNUmakefile", "makefile", "Makefile"))
    rules = re.findall(r"(?m)^([^\s#=:][^#=:\n]*):(?!=)", text)
    targets = [target for rule in rules for target in rule.split() if target[0] != "."]
    if goal := next((name for name in ("test", "check", "tests") if name in targets), ""):
        build = "make" if targets[0] in ("all", "build") else ""
        yield Toolchain("make", Check("tests", f"make {goal}"), build)
    elif targets:
        yield Toolchain("make", Check("build", "make"))
