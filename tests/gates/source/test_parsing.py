import pytest

from casel.gates.source.lines import changed_lines
from casel.gates.source.parsing import MAX_BYTES, parse


@pytest.mark.parametrize(
    ("path", "text", "problem"),
    [
        ("a.py", "x = '\\d'", ""),
        ("a.jsx", "const a = <b c={1} />", ""),
        ("a.ts", "const a = <number>b", ""),
        ("a.tsx", "const a: B = <b />", ""),
        ("a.go", "package a\nfunc f[T any]() {}\n", ""),
        ("a.rs", "fn f() -> u8 { 1 }", ""),
        ("a.py", "def f(:", "does not parse"),
        ("a.py", "\0", "does not parse"),
        ("a.go", "func {", "does not parse in full"),
        pytest.param("a.js", " " * (MAX_BYTES + 1), "is larger than 1,000,000 bytes", id="large"),
    ],
)
def test_a_file_is_parsed_or_says_why_not(path, text, problem):
    assert parse(path, text).problem == problem


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("", "a\n\nb\n", {1, 3}),
        ("a\nb\nc\n", "a\nx\nc\ny\n", {2, 4}),
        ("a\nb\n", "try\n  a\n  b\n", {1}),
        ("a\na\n", "a\na\na\n", {3}),
        ("a\nb\n", "a\n", set()),
    ],
)
def test_changed_lines(old, new, lines):
    assert changed_lines(old, new) == lines


def test_changed_lines_of_a_huge_file():
    old = "".join(f"{n}\n" for n in range(9000))
    assert changed_lines(old, f"first\n{old}last") == {1, 9002}
