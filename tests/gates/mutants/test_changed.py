"""What counts as new code."""

import pytest

from casel.gates.mutants.changed import changed_functions, functions_in

TOTAL = """\
def total(items):
    result = 0
    for item in items:
        result += item
    return result
"""


def changes(old, new):
    found = changed_functions(old, new, {path: path for path in new})
    return {c.title: (c.is_new, [statement.line for statement in c.new]) for c in found}


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"a.py": TOTAL.replace("= 0", "=  (0)  # start")}, {}),
        ({"a.py": TOTAL.replace("(items)", "(items: list[int]) -> int")}, {}),
        ({"a.py": "\ufeff" + TOTAL.replace("\n", "\r\n")}, {}),
        ({"a.py": TOTAL.replace("total", "add_up")}, {}),
        ({"a.py": "", "b.py": TOTAL}, {}),
        ({"a.py": TOTAL.replace("+=", "-=")}, {"`total`": (False, [4])}),
        ({"a.py": TOTAL.replace("(items)", "(items, start=0)")}, {"`total`": (False, [])}),
        ({"a.py": TOTAL, "b.py": TOTAL}, {"`total`": (True, [2, 3, 4, 5])}),
        ({"a.py": TOTAL + "class A:\n  def f(self): return g()"}, {"`A.f`": (True, [7])}),
    ],
    ids=["format", "types", "CRLF", "renamed", "moved", "edited", "parameter", "copied", "method"],
)
def test_only_statements_that_the_base_lacks_are_new(new, expected):
    assert changes({"a.py": TOTAL}, new) == expected


def test_a_placeholder_that_is_filled_in_is_a_new_function():
    old = {"a.py": "def total(items):\n    raise NotImplementedError\n"}
    assert changes(old, {"a.py": TOTAL}) == {"`total`": (True, [2, 3, 4, 5])}


@pytest.mark.parametrize(
    ("path", "text", "title"),
    [
        ("a.py", "def f(n):\n log.info(n)\n return n", "`f`"),
        ("a.js", "const f = (n) => {\n console.log(n)\n return n }", "`f`"),
        ("a.ts", "class A { f(n: number) {\n console.log(n)\n return n } }", "`A.f`"),
        ("a.go", "package p; func (a *A) F(n int) int {\n log.Print(n)\n return n }", "`A.F`"),
        ("a.rs", 'impl A { fn f(n: u8) -> u8 {\n debug!("x");\n n } }', "`A.f`"),
    ],
)
def test_logging_does_not_count_towards_the_size(path, text, title):
    (changed,) = changed_functions({}, {path: text}, {path: path})
    assert (changed.title, len(changed.new), changed.size) == (title, 2, 1)


def test_the_tests_in_a_rust_file_are_not_its_code():
    text = "fn f() { g(); }\n#[cfg(test)]\nmod tests { #[test] fn t() { f(); } }"
    assert [function.name for function in functions_in("a.rs", text)] == ["f"]


def test_a_name_that_starts_like_a_placeholder_is_code():
    [function] = functions_in("a.js", "function add(item) { todos.push(item) }")
    assert (function.is_placeholder, function.statements[0].is_logic) == (False, True)
