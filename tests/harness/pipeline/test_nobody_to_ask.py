"""No id is offered for approval where `casel approve` would not know it."""

import pytest

from casel.gates.verdicts.verdict import Verdict
from casel.harness import home
from casel.harness.actions import Action
from casel.harness.messages import messages_for
from casel.harness.workspace import Workspace
from support import CASEL, casel_json, need_overlay, repository


def test_state_that_no_person_reads_holds_nothing(tmp_path, monkeypatch):
    root = repository(tmp_path / "app", {"a.txt": ""})
    review = Verdict("review", "tree", "base", id="abcdef123456")
    Workspace.open(root)
    monkeypatch.setenv(home.OUTER_HOME, home.outer_home()[home.OUTER_HOME])
    assert review.id in review.report()
    assert review.id not in review._replace(when="turn").report()

    (tmp_path / "state").rename(tmp_path / "hidden")
    workspace = Workspace.open(root)
    assert review.id not in review.report()
    for action in (Action(command="true", on_host=True), Action("ask", content="Which?")):
        outcome = workspace.execute(action)
        assert outcome.status == "refused" and outcome.id not in str(messages_for(outcome))
    assert workspace.journal.waiting() == []

    monkeypatch.setenv("CASEL_HOME", str(tmp_path / "a test suite's own"))
    assert Workspace.open(root).execute(Action("ask", content="Which?")).status == "pending"


@pytest.mark.slow
def test_a_casel_in_a_sandbox_refuses_what_it_would_hold(tmp_path):
    need_overlay()
    root = repository(tmp_path / "app", {"inner.sh": f"{CASEL} exec --host -c true"})
    status, outcome = casel_json(root, "exec", "-c", "sh inner.sh")
    assert status == 77 and "cannot be asked" in outcome["stderr"]
