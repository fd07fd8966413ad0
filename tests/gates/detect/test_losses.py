"""Which test is taken out."""

from casel.gates.contents import Contents
from casel.gates.detect import losses
from casel.gates.verdicts.results import Case
from support import repository


def test_the_function_of_a_doctest_keeps_its_name(tmp_path):
    files = {"lib.py": 'def one():\n    ">>> one()"\n', "test_lib.py": "def test_one(): ...\n"}
    tree = Contents.of(str(repository(tmp_path / "p", files)), "HEAD")
    tests = [
        Case("lib::lib.one", "passed", file="lib.py"),
        Case("test_lib::test_one", "passed", file="test_lib.py"),
    ]
    assert next(losses.of(tree, tests)).tree.text("test_lib.py") == "def lost_test_one(): ...\n"
