"""Small projects for the gate to judge."""

from casel.gates import trees
from casel.gates.gate import Gate
from casel.harness.workspace import Workspace
from support import probed, repository, sh

PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --junitxml={junit}"
FIX = "sed -i 's|//|/|' calc.py\n"
CALC = """\
def add(a, b):
    return a + b


def mean(values):
    return sum(values) // len(values)
"""
CALC_TESTS = """\
import calc


def test_add():
    assert calc.add(1, 2) == 3


def test_mean():
    assert calc.mean([1, 2]) == 1.5
"""
# A test runner that starts at once: each script in tests/ is a test, and status 77 skips it.
RUNNER = """\
status=0
echo '<testsuite>' > "$1"
for test in tests/*.sh; do
  [ -e "$test" ] || continue
  bash "$test" && end= || case $? in 77) end='<skipped/>';; *) end='<failure/>' status=1;; esac
  echo "<testcase classname='t' name='$(basename "$test" .sh)'>$end</testcase>" >> "$1"
done
echo '</testsuite>' >> "$1"
exit $status
"""


def check(run, name="tests", more=""):
    return f"[[check]]\nname = '{name}'\nrun = '''{run}'''\n{more}\n"


def calc_project(tmp_path, files=None):
    """A library whose `mean` has a bug that one of its two tests shows."""
    usual = {
        "calc.py": CALC,
        "tests/test_calc.py": CALC_TESTS,
        "pyproject.toml": '[project]\nversion = "1.0"\n\n[tool.pytest.ini_options]\n',
        "casel.toml": check(PYTEST),
        ".gitignore": "__pycache__/\n.pytest_cache/\nlocal_*.py\n.venv/\n",
    }
    return repository(tmp_path / "my project", usual | (files or {}))


def quick_project(tmp_path, rules="", files=None, run="bash runner.sh {junit}"):
    """A green project on the quick runner. `rules` goes above its one check."""
    usual = {
        "value": "1\n",
        "runner.sh": RUNNER,
        "tests/one.sh": "grep -q 1 value",
        "casel.toml": f"{rules}\n{check(run)}",
        ".gitignore": "node_modules/\n.env*\ndeps/\ndist/\n",
    }
    return repository(tmp_path / "my project", usual | (files or {}))


def judge(project, change="", *, ws=None, base="main", **options):
    sh(project, change)
    ws = ws or Workspace.open(probed(project))
    return Gate(ws).judge(trees.working_tree(ws.root), trees.commit_of(ws.root, base), **options)


def outcome(verdict):
    """The verdict and the kinds of its findings, as one string."""
    return " ".join([verdict.verdict, *sorted({finding.kind for finding in verdict.findings})])


def counting(tmp_path):
    """Settings, a command that counts its calls and prints their number, and how to read that."""
    (folder := tmp_path / "counter").mkdir()
    (file := folder / "calls").touch()
    command = f"echo >> {file}; grep -c '' {file}"
    return f'[sandbox]\nwritable = ["{folder}"]\n', command, lambda: len(file.read_text())
