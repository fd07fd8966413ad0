import pytest

from casel.gates import approvals
from casel.gates.gate import verdict_id
from casel.gates.verdicts.results import Finding
from casel.gates.verdicts.verdict import Verdict
from casel.harness.workspace import Workspace
from support import repository, sh

LINES = "a\nsame\nsame\nb\nc\nsame\nsame\nd\ne\n"
CHANGE = "sed -i '2a skip' file"
ONE, TWO = (Finding("skipped", "review", "", "tests", (name,)) for name in ("t::one", "t::two"))


def review(project, change, *findings):
    script = f"{change}; git add -A; git write-tree; git rev-parse HEAD; git reset -q --hard"
    tree, base = sh(project, script).split()
    name = verdict_id(tree, base, findings)
    verdict = Verdict("review", tree, base, findings=findings, id=name)
    return approvals.settled(Workspace.open(project), verdict)


@pytest.mark.parametrize(
    ("answer", "shown", "change", "found", "expected"),
    [
        ("approved", [ONE], CHANGE, [ONE._replace(line=9, message="other")], "pass"),
        ("approved", [ONE, TWO], CHANGE, [ONE], "pass"),
        ("approved", [ONE], CHANGE, [ONE, TWO], "review"),
        ("approved", [ONE], "sed -i '6a skip' file", [ONE], "review"),
        ("approved", [ONE], "sed -i '2a skip ' file", [ONE], "review"),
        ("approved", [ONE], f"{CHANGE}; chmod +x file", [ONE], "review"),
        ("approved", [ONE], f"{CHANGE}; touch more", [ONE], "review"),
        ("denied", [ONE], CHANGE, [ONE], "fail"),
        ("denied", [ONE, TWO], CHANGE, [ONE], "review"),
    ],
)
def test_an_answer_holds_on_another_base_for_the_same_change(
    tmp_path, answer, shown, change, found, expected
):
    project = repository(tmp_path / "project", {"file": LINES})
    Workspace.open(project).journal.settle(review(project, CHANGE, *shown).id, answer)
    sh(project, "echo theirs >> file; git commit -qam theirs")
    assert review(project, change, *found).verdict == expected


def test_a_review_that_waits_is_not_asked_twice(tmp_path):
    project = repository(tmp_path / "project", {"file": LINES})
    first = review(project, CHANGE, ONE)
    sh(project, "echo theirs >> file; git commit -qam theirs")
    assert review(project, CHANGE, ONE).id == first.id
    assert len(Workspace.open(project).journal.waiting()) == 1
