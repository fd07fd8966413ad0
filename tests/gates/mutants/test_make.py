"""Each mutant builds, and does what its words say."""

import ast
import inspect
import json
import random
import textwrap

import pytest

from casel.gates.mutants import make
from casel.gates.mutants.changed import changed_functions
from support import need_program, sh


def function(path, text):
    return changed_functions({}, {path: text}, {path: path})[0]


def call(mutant, *arguments):
    names = {}
    exec(mutant.text, names)
    return names["f"](*arguments)


@pytest.mark.parametrize(
    "value", [True, 0, 250, 1.5, "", "zebra", b"a", [], [1, 2], (1, "a"), {}, {"a": [1]}, {3}]
)
def test_a_wrong_result_has_the_type_of_the_right_one(value):
    changed = function("a.py", "def f(value): return value")
    before = repr(value)
    wrong = call(make.wrong_result(changed), value)
    assert wrong != value
    assert type(wrong) is type(value)
    assert not (value and hasattr(value, "__len__")) or len(wrong) == len(value)
    assert repr(value) == before
    assert call(make.wrong_result(changed, "lost"), value) is None
    emptied = type(value)() if type(value) in (list, dict, set) else wrong
    assert call(make.wrong_result(changed, "empty"), value) == emptied


def test_the_other_mutants_of_a_python_function():
    changed = function("a.py", 'def f(n):\n  """É."""\n  if n < 0: return "é" * 2\n  return n + 1')
    assert call(make.empty(changed), 1) is None
    assert call(make.constant(changed, False), 1) is False
    trapped = make.trap(changed, changed.new[1])
    assert call(trapped, 1) == 2
    with pytest.raises(SystemError):
        call(trapped, -1)
    assert {m.words: call(m, 5) for m in make.of_statements(changed, changed.new[::2], 4)} == {
        "the condition is negated in line 3": "éé",
        "`<` becomes `>=` in line 3": "éé",
        "`+` becomes `-` in line 4": 4,
    }


def all_mutants(changed):
    mutants = [make.empty(changed), make.wrong_result(changed), make.wrong_result(changed, "lost")]
    mutants += [make.trap(changed, statement) for statement in changed.new]
    return [*filter(None, mutants), *make.of_statements(changed, changed.new, 50)]


def test_mutants_of_real_python_code_can_be_parsed():
    text = inspect.getsource(textwrap)
    found = changed_functions({}, {"a.py": text}, {"a.py": "a.py"})
    mutants = [mutant for changed in found for mutant in all_mutants(changed)]
    original = ast.dump(ast.parse(text))
    for mutant in random.Random(1).sample(mutants, 40):
        assert ast.dump(ast.parse(mutant.text)) != original, mutant.words


@pytest.mark.parametrize(
    "text",
    ["function f(n) { return {a: [n]} }", "const f = async (n) => ({a: [n]})"],
    ids=["function", "arrow"],
)
def test_mutants_of_javascript(tmp_path, text):
    need_program("node")
    changed = function("a.js", text)
    mutants = [make.wrong_result(changed), make.wrong_result(changed, "lost"), make.empty(changed)]
    calls = ", ".join(f"(() => {{ {mutant.text}\nreturn f(1) }})()" for mutant in mutants)
    show = "(all) => console.log(JSON.stringify(all))"
    (tmp_path / "a.js").write_text(f"Promise.all([{calls}]).then({show})")
    assert json.loads(sh(tmp_path, "node a.js")) == [{"a": [2]}, None, None]


@pytest.mark.slow
def test_mutants_of_go(tmp_path, go):
    text = "package main\nfunc f(n int) ([]int, error) { m := n * 2; return []int{m}, nil }\n"
    changed = function(
        "a.go", text + "func main() { v, _ := f(2); for _, n := range v { print(n) } }"
    )
    printed = []
    for mutant in (make.wrong_result(changed), make.empty(changed)):
        (tmp_path / "a.go").write_text(mutant.text)
        printed.append(sh(tmp_path, "go run a.go 2>&1"))
    assert printed == ["5", ""]


@pytest.mark.slow
def test_mutants_of_rust(tmp_path):
    need_program("rustc")
    changed = function("a.rs", "pub fn f(n: u8) -> Option<u8> { let m = n * 2; Some(m) }")
    mutants = [make.wrong_result(changed), make.wrong_result(changed, "lost"), make.empty(changed)]
    modules = "".join(f"mod m{at} {{ {mutant.text} }}\n" for at, mutant in enumerate(mutants))
    main = 'fn main() { print!("{:?}", [m0::f(2), m1::f(2), m2::f(2)]); }'
    (tmp_path / "a.rs").write_text(modules + main)
    assert sh(tmp_path, "rustc a.rs && ./a") == "[Some(5), Some(0), None]"
