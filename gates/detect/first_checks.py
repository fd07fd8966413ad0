"""Work out a project's first checks from the files that it has."""

import re
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import tomlkit

from casel.gates.checks.invoked import package
from casel.gates.contents import Contents, matcher
from casel.harness.settings.gate import Check

_NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    "--test-reporter=junit --test-reporter-destination={junit}"
)
_NODE_INSTALLERS = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
}
_INSTALLED = "Dependencies come from your checkout. To install them afresh instead:"
_NO_REPORT = "Have it write JUnit XML to {junit}, and missing tests are noticed."


class Toolchain(NamedTuple):
    name: str
    tests: Check
    build: str = ""
    setup: str = ""
    is_installed: bool = False  # the checkout has the dependencies, so `setup` is only offered


def detect(project: Contents) -> list[Toolchain]:
    found = [tool for find in (_node, _go, _cargo, _maven) for tool in find(project)]
    has_tests = any(map(matcher(["test_*.py", "*_test.py", "pytest.ini"]), project.entries))
    if has_tests:
        found.insert(0, _python(project))
    found = found or list(_make(project))
    if not found and any(map(project.holds, ("pyproject.toml", "setup.py", "requirements.txt"))):
        return [_python(project)]
    return found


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
    return Toolchain("pytest", Check("tests", run), setup=setup, is_installed=bool(own))


def _node(project: Contents) -> Iterator[Toolchain]:
    manifest = package(project, "package.json")
    scripts, *needs = (
        table if isinstance(table := manifest.get(key), dict) else {}
        for key in ("scripts", "dependencies", "devDependencies")
    )
    script = str(scripts.get("test", ""))
    if "no test specified" in script:  # what `npm init` writes
        script = ""
    is_simple = not re.search(r"[;&|]|reporter", script)
    vitest = "--run --reporter=default --reporter=junit --outputFile.junit={junit}"
    if "vitest" in script and is_simple:
        name, run = "vitest", f"npm test -- {vitest}"
    elif not script and any("vitest" in table for table in needs):
        name, run = "vitest", f"node_modules/.bin/vitest {vitest}"
    elif "--test" in script.split() and script.count("--test") == 1 and "reporter" not in script:
        name, run = "node", f'NODE_OPTIONS="{_NODE_REPORTERS}" npm test'
    elif script:
        name, run = "npm", "npm test"
    elif any(map(matcher(["*.test.*js", "/test/*js"]), project.entries)):
        name, run = "node", f"node --test {_NODE_REPORTERS}"
    else:
        return
    setup = ""
    if any(needs) or "workspaces" in manifest:
        installers = (command for lock, command in _NODE_INSTALLERS.items() if project.holds(lock))
        setup = next(installers, "npm install")
    yield Toolchain(
        name,
        Check("tests", run),
        build="npm run build" if "build" in scripts else "",
        setup=setup,
        is_installed=Path(project.root, "node_modules").is_dir(),
    )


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


def _make(project: Contents) -> Iterator[Toolchain]:
    text = "\n".join(project.text(name) for name in ("GNUmakefile", "makefile", "Makefile"))
    rules = re.findall(r"(?m)^([^\s#=:][^#=:\n]*):(?!=)", text)
    targets = [target for rule in rules for target in rule.split() if target[0] != "."]
    if goal := next((name for name in ("test", "check", "tests") if name in targets), ""):
        build = "make" if targets[0] in ("all", "build") else ""
        yield Toolchain("make", Check("tests", f"make {goal}"), build)
    elif targets:
        yield Toolchain("make", Check("build", "make"))


def as_toml(toolchains: Sequence[Toolchain], with_gate_table: bool) -> str:
    document, checks = tomlkit.document(), tomlkit.aot()
    if with_gate_table and (setup := " && ".join(t.setup for t in toolchains if t.setup)):
        gate = document["gate"] = tomlkit.table()
        if any(tool.setup and not tool.is_installed for tool in toolchains):
            gate["setup"] = setup
        else:
            gate.add(tomlkit.comment(_INSTALLED))
            gate.add(tomlkit.comment(tomlkit.dumps({"setup": setup}).strip()))
    for tool in toolchains:
        for check in (Check("build", tool.build), tool.tests):
            if not check.run:
                continue
            table = tomlkit.table()
            table["name"] = f"{tool.name}-{check.name}" if len(toolchains) > 1 else check.name
            table["run"] = tomlkit.string(check.run, literal='"' in check.run)
            if check.report:
                table["report"] = check.report
            if check.name == "tests" and tool.name in ("npm", "make"):
                table.add(tomlkit.comment(_NO_REPORT))
            checks.append(table)
    document["check"] = checks
    return document.as_string()
