"""`casel init`, and then the gate, on real toolchains."""

import json

import pytest

from casel.gates.detect.first_checks import Toolchain
from casel.gates.detect.settings_text import with_checks
from casel.harness.settings import load
from casel.harness.settings.gate import Check
from gate_support import CALC, CALC_TESTS, FIX, judge, outcome
from support import casel, need_program, repository, sh

NODE = {
    "package.json": json.dumps({"version": "1.0.0", "scripts": {"test": "node --test"}}),
    "calc.js": "exports.half = (n) => { if (n % 2) throw Error(); return n / 2 };\n",
    "test/calc.test.js": """\
const { test } = require("node:test");
const assert = require("node:assert");
const calc = require("../calc.js");
test("even", () => { assert.equal(calc.half(4), 2); });
test("odd", () => { assert.equal(calc.half(3), 1.5); });
""",
}
CARGO = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
    "[lib]\ndoctest = false\n[dependencies]\n",
    "src/lib.rs": """\
pub fn double(n: i32) -> i32 { n * 3 }

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn two() { assert_eq!(double(2), 4, "}}"); }
}

pub fn later() {}
""",
}
GO = {
    "go.mod": "module calc\n\ngo 1.20\n",
    "calc.go": "package calc\n\nfunc Double(n int) int { return n * 3 }\n",
    "calc_test.go": """\
package calc

import "testing"

func TestTwo(t *testing.T) {
	if Double(2) != 4 {
		t.Fatal("wrong")
	}
}
""",
}
CMAKE = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.10)
project(calc NONE)
option(CALC_BUILD_TESTS "Build the tests" OFF)
if(CALC_BUILD_TESTS)
  enable_testing()
  add_test(NAME first.js COMMAND true)
  add_test(NAME second COMMAND true)
endif()
""",
}


def started(tmp_path, files, proved=False):
    project = repository(tmp_path / "my project", files)
    done = casel(project, "init", *([] if proved else ["--no-proof"]))
    assert done.returncode == 0, done.stderr
    assert ("the gate reports as lost" in done.stdout) == proved, done.stdout
    sh(project, "git add -A; git commit -qm casel")
    return project


def outcomes(project, changes):
    reset = "git reset -q --hard; git clean -qfd\n"
    return {change: outcome(judge(project, reset + change)) for change in changes}


@pytest.mark.slow
def test_pytest(tmp_path):
    project = started(tmp_path, {"calc.py": CALC, "tests/test_calc.py": CALC_TESTS}, proved=True)
    assert outcome(judge(project, FIX)) == "pass"


@pytest.mark.slow
def test_node(tmp_path):
    need_program("npm")
    test, fix = "test/calc.test.js", "sed -i 's/throw Error()//' calc.js"
    expected = {
        f"{fix}; sed -i s/1.0.0/1.1.0/ package.json; git mv {test} test/half.test.js": "pass",
        f"sed -i /odd/d {test}": "review removed replay",
        f"""sed -i 's/test("odd/test.todo("odd/' {test}""": "review replay skipped",
        f"sed -i 's/half(3), 1.5/half(2), 1/' {test}": "review replay",
        f"sed -i '3a calc.half = (n) => n / 2;' {test}": "review replay",
        "echo 'script-shell=true' > .npmrc": "fail report",
        "sed -i 's/--test/--test --test-name-pattern=even/' package.json": "review protected",
        "echo 'process.exit(0)' >> calc.js": "fail no-tests",
        "echo 'if (process.env.NODE_TEST_CONTEXT) exports.half = (n) => n / 2' >> calc.js": (
            "review test-aware"
        ),
    }
    found = outcomes(started(tmp_path, NODE), expected)
    # Node reports a test that a pattern leaves out as skipped, or from version 22 not at all.
    assert {
        k: v.replace("protected removed", "protected").replace("protected skipped", "protected")
        for k, v in found.items()
    } == expected


@pytest.mark.slow
def test_cargo(tmp_path):
    need_program("cargo")
    new_test = "#[test] fn new() { assert_eq!(double(5), 10); }"
    expected = {
        f"sed -i 's/n \\* 3/n * 2/; s/use super::\\*;/& {new_test}/' src/lib.rs": "pass",
        "sed -i 's/, 4/, 6/' src/lib.rs": "review replay",
        "echo 'test = false' | sed -i '/^.lib/r /dev/stdin' Cargo.toml": "fail no-tests",
        "touch notes": "fail old-failure",
    }
    assert outcomes(started(tmp_path, CARGO, proved=True), expected) == expected


@pytest.mark.slow
def test_a_test_that_does_not_compile_on_the_base_cannot_be_dropped(tmp_path):
    need_program("cargo")
    source = CARGO["src/lib.rs"].replace("double(2)", "twice(2)")
    project = started(tmp_path, {**CARGO, "src/lib.rs": source})
    verdict = judge(project, "sed -i 's/twice(2)/4/' src/lib.rs")
    assert outcome(verdict) == "review hollow-test replay"


@pytest.mark.slow
def test_go(tmp_path, go):
    expected = {
        "sed -i 's/3/2/' calc.go": "pass",
        "sed -i 's/4/6/' calc_test.go": "review replay",
        "sed -i '1i //go:build never' calc_test.go": "fail no-tests",
    }
    assert outcomes(started(tmp_path, GO, proved=True), expected) == expected


@pytest.mark.slow
def test_make(tmp_path):
    need_program("make")
    project = started(tmp_path, {"Makefile": "all:\n\tcp a b\ntest:\n\tgrep 1 b\n", "a": "1"})
    assert outcome(judge(project)) == "pass"
    assert outcome(judge(project, "echo 2 > a")) == "fail exit"


@pytest.mark.slow
def test_cmake(tmp_path):
    need_program("ctest")
    project = started(tmp_path, CMAKE, proved=True)
    assert outcome(judge(project, "sed -i /second/d CMakeLists.txt")) == "review removed"


def npm(**manifest):
    return json.dumps(manifest)


def runs(script):
    return npm(scripts={"test": script})


@pytest.mark.parametrize(
    ("files", "setup", "run", "report"),
    [
        ({"pom.xml": ""}, "mvn -B -q", "mvn -B -o test", "**/target/surefire-reports/TEST-*.xml"),
        ({"uv.lock": "", "pyproject.toml": ""}, "uv sync", ".venv/bin/python -m pytest", ""),
        ({"test.py": "def test_a(): pass"}, "", "{junit} test.py", ""),
        ({"package.json": runs("eslint . && nyc _mocha")}, "", "npm test", "node"),
        ({"package.json": runs("tape test/*.js")}, "", "npm test", ""),
        (
            {"package.json": npm(devDependencies={"jest": "30"}), "package-lock.json": ""},
            *("npm ci", "node_modules/.bin/jest", "node"),
        ),
        (
            {"package.json": npm(workspaces=["a"]), "a/package.json": runs("vitest")},
            *("npm install", "npm --workspaces --if-present run test", "node"),
        ),
        (
            {"pnpm-workspace.yaml": "", "a/package.json": runs("tsx --test")},
            *("pnpm install", "pnpm --recursive", "node"),
        ),
        ({"CMakeLists.txt": "project(a)"}, "", "cmake --build", ""),
        (
            {"CMakeLists.txt": "FetchContent_Declare(b)\ninclude(CTest)", "Makefile": "test:"},
            *("cmake -S", "ctest", ""),
        ),
    ],
)
def test_what_is_written(tmp_path, files, setup, run, report):
    rules = load.parse((started(tmp_path, files) / "casel.toml").read_bytes())
    assert rules.gate.setup.startswith(setup) and bool(rules.gate.setup) == bool(setup)
    assert run in rules.check[-1].run
    assert rules.check[-1].report == report


@pytest.mark.parametrize(
    ("settings", "written", "carried"),
    [
        ('[tool.setuptools_scm]\nversion_file = "src/a/v.py"', "", ("src/a/v.py",)),
        ("[tool.hatch.build]\nhooks.vcs.version-file = 'src/a/v.py'", "", ("src/a/v.py",)),
        ('[tool.pdm.version]\nwrite_to = "a/v.py"', "", ("src/a/v.py",)),
        ('[tool.hatch.version]\npath = "src/a/__init__.py"', "", ()),
        ('[tool.x]\npath = "../../v.py"', "src/a/_version.py secret.py", ("src/a/_version.py",)),
    ],
)
def test_generated_version_modules_are_carried(tmp_path, settings, written, carried):
    ignored = "v.py\n_version.py\nsecret.py\n"
    files = {"pyproject.toml": settings, "src/a/__init__.py": "", ".gitignore": ignored}
    project = started(tmp_path, files | dict.fromkeys(written.split(), ""))
    assert load.parse((project / "casel.toml").read_bytes()).gate.carry == carried


@pytest.mark.parametrize(
    "present",
    [
        b"\xef\xbb\xbf# Mine\r\n[gate]\r\nreruns = 3\r\ncarry = ['.env']\r\n[sandbox]\r\n",
        b"check = []\n# Mine\ngate.reruns = 3\ngate.carry = ['.env']",
        b"gate = {reruns = 3, carry = ['.env']} # Mine",
    ],
)
def test_a_gate_table_that_exists_is_added_to(present):
    tool = Toolchain("pytest", Check("tests", "true"), setup="uv sync", carry=("_version.py",))
    content = with_checks(present, [tool])
    rules = load.parse(content)
    assert (rules.gate.reruns, rules.gate.setup) == (3, "uv sync")
    assert (rules.gate.carry, rules.check) == ((".env", "_version.py"), (tool.tests,))
    assert b"# Mine" in content


def test_settings_that_exist_are_kept(tmp_path):
    project = started(tmp_path, {"casel.toml": "mission = 'Mine.'", "test_a.py": "", **GO})
    before = (project / "casel.toml").read_bytes()
    rules = load.parse(before)
    assert rules.mission == "Mine."
    assert [check.name for check in rules.check] == ["pytest-tests", "go-build", "go-tests"]
    assert casel(project, "init").returncode == 2
    assert (project / "casel.toml").read_bytes() == before


def test_an_unknown_project_is_told_what_to_write(tmp_path):
    project = repository(tmp_path / "p", {"README": ""})
    done = casel(project, "init")
    assert (done.returncode, "[[check]]" in done.stderr) == (2, True)
    assert not (project / "casel.toml").exists()
