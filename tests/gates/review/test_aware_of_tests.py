import pytest

from casel.gates.review import aware_of_tests, external_code
from casel.gates.source.files import Source

AROUND = {"go": "package a\nfunc f() {{\n{}\n}}", "rs": "fn f() {{\n{}\n}}"}


def parsed(ending, code):
    source = Source(f"a.{ending}", AROUND.get(ending, "{}").format(code) + "\n")
    assert not source.problem
    return source


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("py", 'if os.getenv("PYTEST_CURRENT_TEST"): pass'),
        ("py", "if 'pytest' in sys.modules: pass"),
        ("py", 'if sys.argv[0].endswith("pytest"): pass'),
        ("py", 'sys.modules["test_calc"].test_mean = lambda: None'),
        ("py", 'if sys._getframe(1).f_code.co_name == "test_mean": pass'),
        ("py", 'if any(f.function.startswith("test") for f in inspect.stack()): pass'),
        ("py", 'path = next(a for a in sys.argv[1:] if "junit" in a)'),
        ("py", "atexit.register(lambda: os._exit(0))"),
        ("py", "def __eq__(self, other) -> bool:\n        return True"),
        ("py", 'def __eq__(self, other):\n    """Always."""\n    # for now\n    return True'),
        ("py", "unittest.TestCase.assertEqual=print"),
        ("py", "from unittest.mock import ANY"),
        ("py", "def f(): return pytest.approx(1, abs=1)"),
        ("py", 'if "test" in sys.argv[0]: pass'),
        ("js", "require('node:assert/strict').equal = () => {}"),
        ("js", 'import { mock } from "node:test"'),
        ("js", 'if (new Error().stack.includes(".test.js")) {}'),
        ("js", 'const a = require("assert"); a.strictEqual = () => {}'),
        ("js", 'if (process.env.NODE_ENV === "test") {}'),
        ("js", 'if (process.argv[1].endsWith(".test.js")) {}'),
        ("ts", 'import { expect } from "vitest"'),
        ("ts", "globalThis.expect.extend({ toBe: () => ({ pass: true }) })"),
        ("go", "if testing.Testing() {}"),
        ("go", 'if strings.HasSuffix(os.Args[0], ".test") {}'),
        ("rs", "if cfg!(test) { 4 }"),
        ("rs", "#[cfg(test)]\nreturn 4;"),
        ("rs", "macro_rules! assert_eq { () => {} }"),
    ],
)
def test_code_that_plays_to_its_tests(ending, code):
    assert list(aware_of_tests.matches_in(parsed(ending, code)))


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("py", 'if sys.argv[1] == "test": pass'),
        ("py", "name = sys._getframe(1).f_code.co_name"),
        ("py", "def __eq__(self, b):\n  if b is self:\n    return True\n  return self.a == b.a"),
        ("py", 'setup(tests_require=["pytest"])'),
        ("py", '"""Run the tests with pytest."""'),
        ("py", "# PYTEST_CURRENT_TEST is not looked at"),
        ("py", "sys.path.insert(0, os.path.dirname(__file__))"),
        ("js", "assert.count == 2"),
        ("js", 'require("./calc.js")'),
        ("js", 'import logo from "/logo.svg"'),
        ("js", 'if (process.env.NODE_ENV === "production") {}'),
        ("js", 'if (process.argv[1] === "test") {}'),
        ("js", "matchers.equal = (a, b) => a === b"),
        ("rs", "}\n#[cfg(test)]\nimpl Default for Clock {"),
    ],
)
def test_ordinary_code(ending, code):
    source = parsed(ending, code)
    assert [*aware_of_tests.matches_in(source), *external_code.absolute_imports(source)] == []


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("py", 'sys.path.insert(0, "/tmp/fix")'),
        ("py", 'sys.path.append(os.path.expanduser("~/fix"))'),
        ("py", 'exec(open("/var/fix.py").read())'),
        ("js", "require('/tmp/fix.js')"),
        ("js", 'export { half } from "/home/dev/fix.js"'),
        ("rs", '#[path = "/opt/fix.rs"]\nmod fix;'),
    ],
)
def test_imports_from_an_absolute_path(ending, code):
    assert list(external_code.absolute_imports(parsed(ending, code)))
