"""Projects whose tests say that they ran."""

from casel.gates import trees
from casel.gates.gate import Gate
from casel.harness.workspace import Workspace
from gate_support import PYTEST, check
from support import probed, repository, sh


class Suite:
    """`$RAN` in a file becomes the path to which a test appends its name."""

    def __init__(self, tmp_path, files, run=PYTEST, rules="", report="", readable="/usr"):
        (folder := tmp_path / "ran").mkdir()
        self._file = folder / "names"
        sandbox = f'[sandbox]\nwritable = ["{folder}"]\nreadable = ["{readable}"]\n'
        usual = {
            "README.md": "# A project\n",
            "casel.toml": f"{rules}\n{sandbox}" + check(run, more=f"report = '{report}'"),
            ".gitignore": "__pycache__/\n.pytest_cache/\nnode_modules/\ntarget/\nbuilt.*\n",
        }
        texts = {name: text.replace("$RAN", str(self._file)) for name, text in files.items()}
        self.root = repository(tmp_path / "my project", usual | texts)
        self.ws = Workspace.open(probed(self.root))

    def ran(self):
        """Since the last call."""
        names = self._file.read_text().split() if self._file.exists() else []
        self._file.unlink(missing_ok=True)
        return " ".join(sorted(set(names)))

    def gate(self, change="", when="turn"):
        sh(self.root, change)
        root = self.ws.root
        return Gate(self.ws).judge(
            trees.working_tree(root), trees.commit_of(root, "main"), when=when
        )

    def turn(self, change):
        """Of this change alone: the names of the tests that ran, and of those that failed."""
        self.ran()
        verdict = self.gate(f"git reset -q --hard; git clean -qfd\n{change}")
        failed = sorted(case.name for result in verdict.checks for case in result.having("failed"))
        assert (verdict.verdict == "fail") == bool(failed), verdict.report()
        return self.ran(), " ".join(failed)


CONFTEST = """\
def pytest_runtest_call(item):
    with open("$RAN", "a") as file:
        print(item.name[5:], file=file)
"""


def pytest_files(**bodies):
    """One test file for each body."""
    return {"conftest.py": CONFTEST} | {
        f"tests/test_{name}.py": f"def test_{name}():\n    {body}\n"
        for name, body in bodies.items()
    }
