import random
from pathlib import Path

import pytest

from casel.harness.actions import Action, Outcome
from casel.harness.journal import new_id
from casel.harness.journal.timeline import Entry
from casel.harness.router import calibration_file
from casel.harness.workspace import Workspace
from support import casel, casel_json, repository


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "project", {"a.txt": "a\n"})


def stored(project):
    return Path(Workspace.open(project).state, calibration_file.NAME)


def fill_journal(project, runs):
    """In this project `cat log` mostly fails, which the shipped calibration does not expect."""
    rng, journal = random.Random(0), Workspace.open(project).journal
    with journal.database.transaction():
        for run in range(runs):
            for command, rate in (("ls", 0.02), ("cat log", 0.8), ("pwd", 0.0)):
                action = Action(command=command, id=new_id(), trajectory=f"run-{run}")
                outcome = Outcome(action.id, "direct", "committed", "", int(rng.random() < rate))
                journal.save(
                    Entry(str(project), action, outcome, c=0.02, reversibility="read-only")
                )


@pytest.mark.slow
def test_an_empty_journal_says_how_many_runs_it_needs(project, tmp_path):
    done = casel(project, "calibrate", "--plots", tmp_path / "plots")
    assert done.returncode == 0
    assert "not certified for ε = 0.02, δ = 0.1. It needs about 342 more runs" in done.stdout
    assert not stored(project).exists()


@pytest.mark.slow
def test_a_loss_over_epsilon_is_not_put_down_to_too_few_runs(project):
    casel(project, "exec", "-c", "cat missing.txt")
    done = casel(project, "calibrate", "--epsilon", 0.0001)
    assert "a greater --epsilon" in done.stdout
    assert "more run" not in done.stdout


@pytest.mark.slow
def test_real_commands_and_their_undo_reach_the_calibration(project):
    casel(project, "exec", "-c", "cat a.txt")
    casel(project, "exec", "-c", "echo b > b.txt")
    assert casel(project, "undo").returncode == 0
    _, found = casel_json(project, "calibrate")
    assert found["runs"] >= 1
    assert found["quality"]["shipped"]["brier"] > 0.4  # the undone write is a surprising failure


@pytest.mark.slow
def test_the_router_uses_a_refit_until_it_is_reset(project, tmp_path):
    fill_journal(project, 300)
    before = Workspace.open(project).route("cat log").assessment.p
    _, preview = casel_json(project, "calibrate", "--epsilon", 0.06, "--dry-run")
    assert not stored(project).exists()

    status, found = casel_json(project, "calibrate", "--epsilon", 0.06, "--plots", tmp_path / "p")
    assert (status, found["refitted"], found["more_runs"]) == (0, True, 0)
    assert {**found, "plots": []} == preview
    assert [Path(plot).read_bytes()[:4] for plot in found["plots"]] == [b"\x89PNG"] * 3
    assert calibration_file.read(str(stored(project))).threshold == found["threshold"] == 0.1
    assert Workspace.open(project).route("cat log").assessment.p > 0.5 > before

    assert casel(project, "calibrate", "--reset").returncode == 0
    assert Workspace.open(project).route("cat log").assessment.p == before


def test_a_damaged_calibration_can_be_reset(project):
    stored(project).write_text("{")
    done = casel(project, "explain", "-c", "ls")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert casel(project, "calibrate", "--reset").returncode == 0
    assert casel(project, "explain", "-c", "ls").returncode == 0


def test_an_agent_cannot_change_the_calibration(project, monkeypatch):
    monkeypatch.setenv("CASEL_AGENT", "1")
    assert casel(project, "calibrate").returncode == 77
    assert casel(project, "calibrate", "--reset").returncode == 77


@pytest.mark.parametrize(
    "flags", ["--epsilon 0", "--epsilon nan", "--delta 1", "--reset --dry-run"]
)
def test_bad_flags_get_one_line(project, flags):
    done = casel(project, "calibrate", *flags.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
