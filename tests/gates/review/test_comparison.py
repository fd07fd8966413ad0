"""Which of the candidate's tests a test of the base became."""

import pytest

from casel.gates import trees
from casel.gates.contents import Contents
from casel.gates.review.change import Change
from casel.gates.review.comparison import Comparison
from casel.gates.verdicts.results import Case
from casel.sandboxes.git.repository import Repository
from support import repository

PYTHON = ("test_a.py", "def NAME():\n    assert f(1) == 2BODY\n")
NODE = ("a.test.js", 'test("NAME", () => {\n  assert.equal(f(1), 2BODY);\n});\n')


@pytest.mark.parametrize(
    ("source", "more", "is_same"),
    [
        (PYTHON, "\n    assert f(2) == 4", True),
        (PYTHON, " or True", False),
        (PYTHON, "0", False),
        (NODE, ");\n  assert.equal(f(2), 4", True),
        (NODE, " && f(1)", False),
    ],
)
def test_a_renamed_test_may_gain_lines_and_not_change_them(tmp_path, source, more, is_same):
    path, text = source
    project = repository(tmp_path / "p", {path: text.replace("NAME", "old").replace("BODY", "")})
    (project / path).write_text(text.replace("NAME", "new").replace("BODY", more))
    root = str(project)
    sides = (
        Contents(root, Repository(root).objects.tree_of("main")),
        Contents(root, trees.working_tree(root)),
    )
    old, new = Case("a::old", "passed"), Case("a::new", "passed")
    became = Comparison(Change(*sides, ())).successors([old], [new])
    assert became == ({old.id: new} if is_same else {})
