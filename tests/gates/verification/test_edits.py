"""Verifying through the pipeline, on a runner that starts at once."""

from pathlib import Path

import pytest

from casel.gates.affected import costs
from casel.gates.verification import ledger
from casel.gates.verification.blame import after_gate
from casel.gates.verification.edits import verified
from casel.harness.actions import Action
from casel.harness.router import calibration_file
from casel.harness.router.failure import Calibration
from casel.harness.workspace import Workspace
from gate_support import judge, quick_project
from support import casel, casel_json, probed, sh

FILES = {"other": "1\n", "tests/two.sh": "grep -q 1 other", "tests/red.sh": "false"}


def opened(tmp_path, router="", p=None, **options):
    root = quick_project(tmp_path, f"gate.reruns = 0\n[router]\n{router}", FILES, **options)
    ws = Workspace.open(probed(root))
    if p is not None:
        text = calibration_file.as_text(Calibration(0, {}, [0], [p]))
        sh(ws.state, f"echo '{text}' > {calibration_file.OF_EDITS}")
        costs.write(ws.state, ws.settings.check[0], costs.Costs([0.001], True, 1, {}, {}))
    return ws


def write(ws, path, content, **options):
    return verified(ws, ws.execute(Action("write", path=path, content=content)), **options)


def test_only_what_this_edit_broke_is_reported(tmp_path):
    ws = opened(tmp_path, 'verify = "always"')
    first = write(ws, "value", "2")
    assert (first.mode, first.broke, first.exit_status) == ("verify", ("t::one",), 0)
    assert ws.outcome(first.id) == verified(ws, first) == first
    assert write(ws, "tests/new.sh", "false").broke == ()
    assert write(ws, "other", "2").broke == ("t::two",)
    assert [edit.broke for edit in ledger.labelled(ws.journal)].count(True) == 2


@pytest.mark.parametrize("run", ["no-such-runner {junit}", "false"])
def test_an_edit_is_not_called_sound_if_no_test_could_have_shown_a_break(tmp_path, run):
    build = '[[check]]\nname = "build"\nrun = "true"'
    ws = opened(tmp_path, f'verify = "always"\n{build}', run=run)
    (note,) = write(ws, "value", "2").notes
    assert note.startswith("not verified")
    assert not list(ledger.labelled(ws.journal))


def test_the_ledger_forces_a_check_that_names_an_earlier_edit_and_its_undo(tmp_path):
    ws = opened(tmp_path, "ledger = 0.18", p=0.04)
    edits = [("a", ""), ("value", "2\n\n\n"), ("b", ""), ("value", "2\n\n\nmore\n"), ("c", "")]
    outcomes = [write(ws, *edit) for edit in edits]
    assert [outcome.mode for outcome in outcomes] == ["direct"] * 4 + ["verify"]
    culprit, (note,) = outcomes[1], outcomes[-1].notes
    assert outcomes[-1].broke == ()
    assert ws.outcome(culprit.id).broke == ("t::one",)
    assert f"t::one; `casel undo --merge {culprit.id}`" in note
    assert "ledger" in ledger.routed_edit(ws.journal, outcomes[-1].id).reason
    assert not ledger.read(ws.journal, ws.root).edits


def test_what_a_person_broke_is_not_put_down_to_an_edit(tmp_path):
    ws = opened(tmp_path, 'verify = "never"')
    write(ws, "value", "1 and more")
    own = write(ws, "other", "2")
    verdict = judge(ws.root, "echo 3 > value", ws=ws, when="turn")
    assert [(c.id, list(c.tests)) for c in after_gate(ws, verdict, ws.settings)] == [
        (own.id, ["t::two"])
    ]


def test_an_edit_made_while_a_gate_ran_is_not_cleared_by_it(tmp_path):
    ws = opened(tmp_path, 'verify = "never"')
    verdict = judge(ws.root, "rm tests/red.sh", ws=ws, when="turn")
    late = write(ws, "value", "2")
    after_gate(ws, verdict, ws.settings)
    (culprit,) = after_gate(ws, judge(ws.root, ws=ws, when="turn"), ws.settings)
    assert culprit.id == late.id


def test_an_edit_that_was_undone_leaves_the_ledger(tmp_path):
    ws = opened(tmp_path, p=0.04)
    ws.undo(write(ws, "value", "2").id)
    assert ledger.read(ws.journal, ws.root).spent == 0


def test_nothing_runs_until_the_checks_have_been_timed(tmp_path):
    ws = opened(tmp_path, "ledger = 0")
    assert write(ws, "value", "2").mode != "verify"
    judge(ws.root, ws=ws)
    assert write(ws, "other", "2").broke == ("t::two",)


def test_tests_that_overrun_are_given_up_until_the_next_gate(tmp_path):
    ws = opened(tmp_path, p=0.9, run="sleep 60")
    late = write(ws, "value", "2", seconds=0.01)
    assert (late.status, late.mode) == ("committed", "direct")
    assert late.notes[0].startswith("not verified")
    assert write(ws, "value", "3").notes == ()


def test_an_action_that_is_not_verified_loads_nothing_of_the_gate(tmp_path, monkeypatch):
    root = opened(tmp_path, p=0.001).root
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")

    def loaded(command):
        lines = casel(root, "exec", "-c", command).stderr.splitlines()
        return {line.rpartition(".")[2] for line in lines if " casel.gates." in line}

    assert loaded("cat value") == {"verification", "edits"}
    routing = {"routing", "ledger", "affected", "costs"}
    assert loaded("echo 2 > value") == {"verification", "edits", *routing}


def test_files_past_the_limit_on_reading_count_as_unknown(tmp_path):
    ws, text = opened(tmp_path, 'verify = "never"'), "x = 1\n" * 30_000
    for name in ("a.py", "b.py"):
        Path(ws.root, name).write_text(text)
    for names, expected in (("a.py", "no code"), ("a.py b.py", "other file")):
        outcome = verified(ws, ws.execute(Action(command=f"sed -i '1i# note' {names}")))
        assert expected in ledger.routed_edit(ws.journal, outcome.id).features


def test_an_ignored_file_is_no_edit_to_verify(tmp_path):
    ws = opened(tmp_path, 'verify = "always"', run="false")
    assert write(ws, ".env", "A=1").mode == "direct"


@pytest.mark.slow
def test_exec_tells_explain_says_why_and_calibrate_counts(tmp_path):
    root = opened(tmp_path, p=0.9).root
    status, outcome = casel_json(root, "exec", "-c", "echo 2 > value")
    assert (status, outcome["mode"], outcome["broke"]) == (0, "verify", ["t::one"])
    explained = casel(root, "explain", "--edit", outcome["id"]).stdout
    assert "verify: " in explained
    assert "t::one" in explained
    assert casel_json(root, "calibrate")[1]["edits"] == {
        "labelled": 1,
        "broke": 1,
        "refitted": False,
    }
