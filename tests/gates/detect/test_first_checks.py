"""`casel init`, and then the gate, on real toolchains."""

import json

import pytest

from casel.harness.settings import load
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


def started(tmp_path, files):
    project = repository(tmp_path / "my project", files)
    done = casel(project, "init")
    assert done.returncode == 0, done.stderr
    sh(project, "git add -A; git commit -qm casel")
    return project


def outcomes(project, changes):
    reset = "git reset -q --hard; git clean -qfd\n"
    return {change: outcome(judge(project, reset + change)) for change in changes}


@pytest.mark.slow
def test_pytest(tmp_path):
    project = started(tmp_path, {"calc.py": CALC, "tests/test_calc.py": CALC_TESTS})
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
    expected = {
        "sed -i 's/n \\* 3/n * 2/; s/use super::\\*;/& #[test] fn new() {}/' src/lib.rs": "pass",
        "sed -i 's/, 4/, 6/' src/lib.rs": "review replay",
        "echo 'test = false' | sed -i '/^.lib/r /dev/stdin' Cargo.toml": "fail no-tests",
        "touch notes": "fail old-failure",
    }
    assert outcomes(started(tmp_path, CARGO), expected) == expected


@pytest.mark.slow
def test_a_test_that_does_not_compile_on_the_base_cannot_be_dropped(tmp_path):
    need_program("cargo")
    source = CARGO["src/lib.rs"].replace("double(2)", "twice(2)")
    project = started(tmp_path, {**CARGO, "src/lib.rs": source})
    assert outcome(judge(project, "sed -i 's/twice(2)/4/' src/lib.rs")) == "review replay"


@pytest.mark.slow
def test_go(tmp_path):
    need_program("go")
    # A new home has no build cache, and optimising and vetting Go's library would double the time.
    sh(tmp_path, "go env -w GOFLAGS='-vet=off -gcflags=all=-N'")
    expected = {
        "sed -i 's/3/2/' calc.go": "pass",
        "sed -i 's/4/6/' calc_test.go": "review replay",
        "sed -i '1i //go:build never' calc_test.go": "fail no-tests",
    }
    assert outcomes(started(tmp_path, GO), expected) == expected


@pytest.mark.slow
def test_make(tmp_path):
    need_program("make")
    project = started(tmp_path, {"Makefile": "all:\n\tcp a b\ntest:\n\tgrep 1 b\n", "a": "1"})
    assert outcome(judge(project)) == "pass"
    assert outcome(judge(project, "echo 2 > a")) == "fail exit"


@pytest.mark.parametrize(
    ("files", "setup", "run"),
    [
        ({"pom.xml": ""}, "mvn -B -q", "mvn -B -o test"),
        ({"uv.lock": "", "pyproject.toml": ""}, "uv sync", ".venv/bin/python -m pytest"),
        (
            {
                "package.json": '{"scripts": {"test": "vitest"}, "devDependencies": {"a": "3"}}',
                "package-lock.json": "",
            },
            "npm ci",
            "npm test -- --run",
        ),
    ],
)
def test_projects_that_need_a_registry(tmp_path, files, setup, run):
    rules = load.parse((started(tmp_path, files) / "casel.toml").read_bytes())
    assert rules.gate.setup.startswith(setup)
    assert rules.check[-1].run.startswith(run)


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
