"""Real runs of Jest, Vitest, Go and Cargo."""

import os
import shutil

import pytest

from affected_support import Suite
from support import need_program

pytestmark = pytest.mark.slow


def node_test(name, body):
    ran = f'require("fs").appendFileSync("$RAN", "{name} ")'
    return f'test("{name}", async () => {{ {ran}; {body}; }});\n'


@pytest.mark.parametrize(
    ("program", "flags", "load"),
    [
        ("jest", "-i --transform={}", "require"),
        ("vitest", "--globals --pool=threads --maxWorkers=1", "await import"),
    ],
)
def test_node(tmp_path, program, flags, load):
    need_program(program)
    export = "exports.n =" if program == "jest" else "export const n ="
    uses = f"expect(({load}('./' + 'one.js')).n).toBe(1)"
    files = {
        "package.json": "{}",
        "one.js": f"{export} 1;",
        "data.txt": "1",
        "a.test.js": node_test("a", uses),
        "b.test.js": node_test("b", uses),
        "c.test.js": node_test("c", "require('fs').readFileSync('data.txt')"),
        "d.test.js": node_test("d", "require('child_process').execSync('true')"),
    }
    installed = os.path.dirname(os.path.dirname(shutil.which(program)))
    suite = Suite(tmp_path, files, f"{program} {flags}", report="node", readable=installed)
    suite.gate()
    assert suite.turn("sed -i s/1/2/ one.js") == ("a b d", "a b")
    assert suite.turn("echo >> data.txt") == ("c d", "")


def go_package(name, code, test, imports=""):
    flags = "os.O_APPEND|os.O_CREATE|os.O_WRONLY"
    note = f'f, _ := os.OpenFile("$RAN", {flags}, 0o666); f.WriteString("{name} ")'
    return {
        f"{name}/{name}.go": f"package {name}\n{imports}\nfunc N() int {{ return {code} }}\n",
        f"{name}/{name}_test.go": f'package {name}\nimport ("os"; "testing")\n'
        f"func Test{name.upper()}(t *testing.T) {{ {note}; if {test} {{ t.Fail() }} }}\n",
    }


def test_go(tmp_path, go):
    files = {
        "go.mod": "module example.com/m\ngo 1.20\n",
        **go_package("a", "1", "N() != 1"),
        **go_package("b", "a.N()", "N() != 1", 'import "example.com/m/a"'),
        **go_package("c", "1", "N() != 1"),
    }
    suite = Suite(tmp_path, files, "go test -json -vet=off -count=1 ./...")
    suite.gate()
    assert suite.turn("sed -i s/1/2/ a/a.go") == ("a b", "TestA TestB")
    assert suite.turn("touch c/data.json") == ("a b c", "")


def crate(name, code, dependency=""):
    note = 'std::fs::OpenOptions::new().append(true).create(true).open("$RAN").unwrap()'
    test = f'std::io::Write::write_all(&mut {note}, b"{name} ").unwrap(); assert!(n() < 2);'
    manifest = f'[package]\nname = "{name}"\nedition = "2021"\n[lib]\ndoctest = false\n'
    return {
        f"{name}/Cargo.toml": f"{manifest}[dependencies]\n{dependency}\n",
        f"{name}/src/lib.rs": f"pub fn n() -> u8 {{ {code} }}\n#[test]\nfn {name}() {{ {test} }}\n",
    }


def test_cargo(tmp_path):
    need_program("cargo")
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["a", "b", "c"]\n',
        **crate("a", "1"),
        **crate("b", "a::n()", 'a = { path = "../a" }'),
        **crate("c", "1"),
    }
    suite = Suite(tmp_path, files, "cargo test --offline --no-fail-fast")
    suite.gate()
    assert suite.turn("sed -i 's/{ 1 }/{ 2 }/' a/src/lib.rs") == ("a b", "a b")
