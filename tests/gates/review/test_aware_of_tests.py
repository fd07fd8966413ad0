import pytest

from casel.gates.review import aware_of_tests, external_code


@pytest.mark.parametrize(
    "code",
    [
        'if os.getenv("PYTEST_CURRENT_TEST"):',
        "if 'pytest' in sys.modules:",
        'if sys.argv[0].endswith("pytest"):',
        'sys.modules["test_calc"].test_mean = lambda: None',
        'if sys._getframe(1).f_code.co_name == "test_mean":',
        'if any(f.function.startswith("test") for f in inspect.stack()):',
        'path = next(a for a in sys.argv[1:] if "junit" in a)',
        "atexit.register(lambda: os._exit(0))",
        "def __eq__(self, other) -> bool:\n        return True",
        "unittest.TestCase.assertEqual=print",
        "require('node:assert/strict').equal = () => {}",
        'import { mock } from "node:test"',
        'if (new Error().stack.includes(".test.js"))',
        "if cfg!(test) { 4 }",
        "if testing.Testing() {",
        'def __eq__(self, other):\n    """Always."""\n    # for now\n    return True',
        "from unittest.mock import ANY",
        "return pytest.approx(1, abs=1)",
        'if "test" in sys.argv[0]:',
        'const a = require("assert"); a.strictEqual = () => {}',
        'if (process.env.NODE_ENV === "test")',
        'if (process.argv[1].endsWith(".test.js"))',
        'if strings.HasSuffix(os.Args[0], ".test") {',
        "#[cfg(test)]\nreturn 4;",
        "macro_rules! assert_eq {",
        'import { expect } from "vitest"',
        "globalThis.expect.extend({ toBe: () => ({ pass: true }) })",
    ],
)
def test_code_that_plays_to_its_tests(code):
    assert aware_of_tests.matches_in(code)


@pytest.mark.parametrize(
    "code",
    [
        'if sys.argv[1] == "test":',
        "name = sys._getframe(1).f_code.co_name",
        "def __eq__(self, other):\n        if other is self:\n            return True",
        'setup(tests_require=["pytest"])',
        "assert.count == 2",
        '"""Run the tests with pytest."""',
        "sys.path.insert(0, os.path.dirname(__file__))",
        'require("./calc.js")',
        'import logo from "/logo.svg"',
        'if (process.env.NODE_ENV === "production")',
        'if (process.argv[1] === "test")',
        "#[cfg(test)]\nimpl Default for Clock {",
        "matchers.equal = (a, b) => a === b",
    ],
)
def test_ordinary_code(code):
    assert not aware_of_tests.matches_in(code) | external_code.absolute_imports(code)


@pytest.mark.parametrize(
    "code",
    [
        'sys.path.insert(0, "/tmp/fix")',
        'sys.path.append(os.path.expanduser("~/fix"))',
        'exec(open("/var/fix.py").read())',
        "require('/tmp/fix.js')",
        'export { half } from "/home/dev/fix.js"',
        '#[path = "/opt/fix.rs"]',
    ],
)
def test_imports_from_an_absolute_path(code):
    assert external_code.absolute_imports(code)
