import pytest

from casel.gates import signs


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
    ],
)
def test_code_that_plays_to_its_tests(code):
    assert signs.of_awareness(code)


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
    ],
)
def test_ordinary_code(code):
    assert not signs.of_awareness(code) | signs.of_outside_code(code)


@pytest.mark.parametrize("code", ['sys.path.insert(0, "/tmp/fix")', "require('/tmp/fix.js')"])
def test_imports_from_an_absolute_path(code):
    assert signs.of_outside_code(code)
