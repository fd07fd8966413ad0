"""Real runs of pytest."""

import math
from pathlib import Path

import pytest

from affected_support import Suite, pytest_files
from casel.gates.affected import choice
from casel.gates.affected.maps import Maps
from casel.gates.contents import Contents
from casel.gates.trees import working_tree
from gate_support import PYTEST
from support import sh

VALUE = "def value():\n    return 1\n"
START = "import subprocess, sys; subprocess.run"
WAYS = {
    "a_first": "import plain, cached, outer; assert cached.text() == '1'",
    "again": "from plain import value; assert value() == 1",
    "by_name": "import importlib; assert importlib.import_module('pla' + 'in').value() == 1",
    "cached": "import cached; assert cached.text() == '1'",
    "child": f"{START}([sys.executable, '-c', 'import tool; tool.value()'], check=True)",
    "data": "import pathlib; assert pathlib.Path('data/a.txt').read_text() == '1'",
    "listing": "import metadata; assert 'one.py' in metadata.plugins()",
    "missing": "import pytest; pytest.raises(ImportError, __import__, 'extra')",
    "nested": "import outer; assert outer.inner.value() == 1",
    "shell": f"{START}('cat data/b.txt', shell=True)",
}
FILES = {
    **dict.fromkeys(("plain.py", "tool.py", "unused.py", "plugins/one.py"), VALUE),
    "outer/__init__.py": "from . import inner\n",
    "outer/inner.py": VALUE,
    "metadata.py": "import os\ndef plugins():\n    return os.listdir('plugins')\n",
    "cached.py": "from functools import *\n@cache\ndef text():\n    return open('data/c').read()",
    **dict.fromkeys(("data/a.txt", "data/b.txt", "data/c", "data/unread"), "1"),
    "pytest.ini": "[pytest]\n",
}
EVERYTHING = " ".join(WAYS)


@pytest.fixture(autouse=True)
def however_slow_the_machine(monkeypatch):
    monkeypatch.setattr(choice, "QUICK_SECONDS", math.inf)


def test_each_way_to_reach_a_file_is_seen(tmp_path):
    suite = Suite(tmp_path, FILES | pytest_files(**WAYS))
    assert suite.gate(when="merge").verdict == "pass"
    (stored,) = Path(suite.ws.state).glob("gate/maps/*")
    maps = Maps(stored.parent, stored.name)
    for change, expected in {
        "echo >> plain.py": "a_first again by_name shell",
        "echo >> outer/inner.py": "a_first nested shell",
        "echo >> tool.py": "child shell",
        "echo >> data/a.txt": "data shell",
        "echo >> data/c": "a_first cached shell",
        "echo >> tests/test_data.py": "data shell",
        "touch plugins/two.py": "listing shell",
        "touch extra.py": "missing shell",
        "echo >> unused.py; echo >> README.md; touch notes.md tests/test_new.py": "shell",
        "touch subprocess.py": EVERYTHING,  # pytest itself imports that name
        "echo >> data/unread": EVERYTHING,
        "echo >> pytest.ini": EVERYTHING,
        "echo >> conftest.py": EVERYTHING,
        "touch tests/conftest.py": EVERYTHING,
        "touch data/new.txt": EVERYTHING,
        "rm README.md": EVERYTHING,
        "rm unused.py": EVERYTHING,  # a test may only ask whether it exists
        "chmod +x plain.py": EVERYTHING,
    }.items():
        sh(suite.root, f"git reset -q --hard; git clean -qfd; {change}")
        plan = maps.plan(Contents(suite.ws.root, working_tree(suite.ws.root)))
        left_out = plan.left_out if plan else ()
        assert " ".join(n for n in WAYS if f"tests/test_{n}.py" not in left_out) == expected, change


@pytest.fixture
def two(tmp_path):
    tests = pytest_files(a="import a; assert a.value() == 1", b="import b; assert b.value() == 1")
    return lambda more={}, **options: Suite(
        tmp_path, {"a.py": VALUE, "b.py": VALUE} | tests | more, **options
    )


def test_a_turn_runs_some_tests_and_a_merge_trusts_none_of_that(two):
    suite = two()
    suite.gate(when="merge")
    assert suite.turn("echo >> README.md") == ("", "")
    assert suite.turn("echo >> a.py") == ("a", "")
    verdict = suite.gate()
    assert len(verdict.checks[0].having("passed")) == 2
    assert "cannot affect 1 of its 2 tests" in verdict.report()
    suite.gate(when="merge")
    assert suite.ran() == "a b"


@pytest.mark.slow
def test_a_failure_is_found_and_a_new_need_is_learned(two):
    suite = two()
    suite.gate()
    assert suite.turn("sed -i s/1/2/ b.py") == ("b", "test_b")
    uses_b = "echo 'from b import value' > a.py"
    assert suite.turn(uses_b) == ("a", "")
    assert suite.turn(f"{uses_b}; sed -i s/1/2/ b.py") == ("a b", "test_a test_b")


@pytest.mark.slow
def test_a_test_that_cannot_run_alone_is_run_with_all(two):
    in_order = pytest_files(
        a="import os; os.environ['SET'] = ''", b="import b, os; os.environ['SET']"
    )
    suite = two(in_order)
    suite.gate()
    assert suite.turn("echo >> b.py") == ("a b", "")


@pytest.mark.slow
def test_what_the_command_builds_could_come_from_any_file(two):
    tests = pytest_files(c="assert '1' in open('built.txt').read()")
    suite = two(tests, run=f"cp a.py built.txt; {PYTEST}")
    suite.gate()
    assert suite.turn("sed -i s/1/2/ a.py") == ("a c", "test_a test_c")


@pytest.mark.slow
def test_a_slow_suite_is_cut_down_to_the_callers_of_a_function(tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "QUICK_SECONDS", 0)
    library = "".join(f"def {name}():\n    return '{name}'\n" for name in ("one", "two", "start"))
    thread = "import concurrent.futures as f, lib; f.ThreadPoolExecutor().submit(lib.two).result()"
    tests = pytest_files(one="import lib; lib.one()", two="import lib; lib.two()", thread=thread)
    suite = Suite(tmp_path, tests | {"lib.py": f"{library}STARTED = start()\n"})
    suite.gate()
    assert suite.turn("sed -i \"s/'two'/2/\" lib.py") == ("thread two", "")
    assert suite.turn("sed -i \"s/'start'/0/\" lib.py") == ("one thread two", "")


@pytest.mark.slow
def test_who_gets_a_result_from_a_cache_needs_what_computed_it(tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "QUICK_SECONDS", 0)
    cached = "import functools, lib\n@functools.cache\ndef get():\n    return lib.value()\n"
    single = "import lib\nV = 0\ndef get():\n    global V\n    V = V or lib.value()\n    return V\n"
    tests = pytest_files(
        a_fills="import cached, single; cached.get(); single.get()",
        cached="import cached; assert cached.get() == 1",
        other="import lib, single",
        single="import single; assert single.get() == 1",
    )
    suite = Suite(tmp_path, tests | {"lib.py": VALUE, "cached.py": cached, "single.py": single})
    suite.gate()
    assert suite.turn("sed -i s/1/2/ lib.py") == (
        "a_fills cached single",
        "test_cached test_single",
    )


@pytest.mark.slow
def test_the_teardown_of_a_shared_fixture_is_not_the_last_files_alone(two, monkeypatch):
    monkeypatch.setattr(choice, "QUICK_SECONDS", 0)
    fixture = "@pytest.fixture(scope='session')\ndef shared():\n    yield\n    c.value()\n"
    user = f"import c, pytest\n{fixture}def test_a(shared):\n    pass\n"
    suite = two({"c.py": VALUE, "tests/test_a.py": user})
    suite.gate()
    assert suite.gate("sed -i 's|1|1/0|' c.py").verdict == "fail"


@pytest.mark.slow
def test_a_suite_that_tracing_disturbs_is_run_whole_and_without(two):
    suite = two(pytest_files(c="assert 'built-in' in repr(__import__)"))
    assert suite.gate().verdict == "pass"
    assert suite.turn("echo >> a.py") == ("a b c", "")
