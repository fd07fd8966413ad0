"""Each language's own tool says which new statements ran, and leaves the project as it was."""

import subprocess

import pytest

from casel.gates import trees
from casel.gates.contents import Contents
from casel.gates.coverage.addition import keeping_additions
from casel.gates.coverage.collector import Collector
from casel.gates.coverage.hits import ANY_TEST, Coverage
from casel.gates.mutants.changed import functions_in
from gate_support import PYTEST
from support import need_program, repository, sh

# In each, lines 2 and 4 run and line 3 does not.
PYTHON = "def sign(n):\n    if n < 0:\n        return -1\n    return 1\n"
SCRIPT = "function sign(n) {\n  if ('😀😀😀😀😀😀' && n < 0) {\n    return -1; }\n  return 1;\n}\n"
GO = "package p; func Sign(n int) int {\n\tif n < 0 {\n\t\treturn -1 }\n\treturn 1\n}\n"
GO_FILES = {
    "go.mod": "module example.com/p\n\ngo 1.18\n",
    "sign.go": GO,
    "sign_test.go": 'package p\nimport "testing"\nfunc TestSign(t *testing.T) { Sign(2) }\n',
}


def measure(tmp_path, files, command):
    """The tests of each line that ran in the first of `files` with functions, and the output."""
    root = repository(tmp_path / "my project", files | {".gitignore": "*cache*\n"})
    tree = Contents(str(root), trees.working_tree(str(root)))
    path = next(path for path in files if functions_in(path, tree.text(path)))
    starts = [(s.line, s.column) for f in functions_in(path, tree.text(path)) for s in f.statements]
    collector = Collector(tree, {path: starts}, [name for name in files if "test" in name])
    (folder := tmp_path / "added here").mkdir()
    script = collector.prelude(folder, str(folder), str(root)) + keeping_additions(command)
    script = script.replace("{junit}", "../report.xml")
    done = subprocess.run(["bash", "-ec", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not sh(root, "git status --porcelain")
    collector.finish(folder)
    coverage = Coverage.from_json(collector.coverage.as_json())
    found = {line: coverage.tests_of(path, [line]) for line, _ in starts}
    return {line: tests for line, tests in found.items() if tests}, done.stdout


def test_pytest_names_the_tests_of_a_line_even_through_a_subprocess(tmp_path):
    tests = """import subprocess, sys, calc
def test_here(): calc.sign(1)
def test_there(): subprocess.run([sys.executable, "-c", "import calc; calc.sign(-1)"])
def test_other(): pass
"""
    found, _ = measure(tmp_path, {"calc.py": PYTHON, "test_calc.py": tests}, PYTEST)
    here, there = "test_calc.py::test_here", "test_calc.py::test_there"
    assert found == {2: {here, there}, 3: {there}, 4: {here}}


@pytest.mark.parametrize(
    "source",
    [PYTHON, "\ufeff" + PYTHON, PYTHON.replace("\n", "\r\n")],
    ids=["plain", "BOM", "CRLF"],
)
def test_a_command_with_its_own_path_and_sitecustomize_keeps_both(tmp_path, source):
    files = {"src/calc.py": source, "src/sitecustomize.py": "print('mine')"}
    command = "PYTHONPATH=src python -c 'import calc; calc.sign(1)'"
    found, output = measure(tmp_path, files, command)
    assert ([*found], output) == ([2, 4], "mine\n")


def test_a_script_is_measured_although_it_is_killed(tmp_path):
    files = {"calc.py": PYTHON + "import os; sign(1); os._exit(0)\n"}
    assert [*measure(tmp_path, files, "python calc.py")[0]] == [2, 4]


@pytest.mark.parametrize(
    ("suffix", "export", "load"),
    [
        ("cjs", "exports.sign = sign", "const { sign } = require('./calc.cjs')"),
        ("mjs", "export { sign }", "import { sign } from './calc.mjs'"),
    ],
)
def test_node_names_the_test_files_of_a_line(tmp_path, suffix, export, load):
    need_program("node")
    files = {
        f"calc.{suffix}": SCRIPT + export,
        f"a.test.{suffix}": f"{load}; sign(1)",
        f"b.test.{suffix}": load,
    }
    found, _ = measure(tmp_path, files, "NODE_OPTIONS=--no-warnings node --test")
    assert found == {2: {f"a.test.{suffix}"}, 4: {f"a.test.{suffix}"}}


@pytest.mark.slow
def test_typescript_is_measured_through_its_source_map(tmp_path):
    need_program("vitest")
    files = {
        "calc.ts": "type N = number;\n\nexport " + SCRIPT.replace("(n)", "(n: N): N"),
        "calc.test.ts": "import { sign } from './calc'; test('sign', () => { sign(1) })",
    }
    found, _ = measure(tmp_path, files, "vitest run --globals --no-cache")
    assert found == {4: {"calc.test.ts"}, 6: {"calc.test.ts"}}


@pytest.mark.slow
def test_jest_is_measured_through_babel(tmp_path):
    need_program("jest")
    files = {
        "calc.js": SCRIPT + "exports.sign = sign",
        "calc.test.js": "test('sign', () => { require('./calc').sign(1) })",
        "package.json": "{}",
    }
    assert [*measure(tmp_path, files, "jest --no-cache")[0]] == [2, 4]


@pytest.mark.slow
def test_go_is_measured_and_keeps_its_stored_flags(tmp_path, monkeypatch, go):
    (settings := tmp_path / "go.env").write_text("GOFLAGS=-tags=extra\n")
    monkeypatch.setenv("GOENV", str(settings))
    files = GO_FILES | {"sign_test.go": "//go:build extra\n\n" + GO_FILES["sign_test.go"]}
    found, _ = measure(tmp_path, files, "go test -vet=off ./...")
    assert found == {2: {ANY_TEST}, 4: {ANY_TEST}}
