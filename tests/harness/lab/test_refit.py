import random

import pytest

from casel.harness.journal import Record
from casel.harness.lab.refit import refit
from casel.harness.router import calibration_file
from casel.harness.router.choose import Policy

pytestmark = pytest.mark.statistical
SHIPPED = calibration_file.read(calibration_file.SHIPPED)


def record(command="ls", failed=False, **fields):
    known = {"c": 0.02, "reversibility": "read-only", "mode": "direct", "kind": "command"}
    return Record(command=command, failed=failed, **{"failed_at_once": failed, **known, **fields})


def journal(count, make):
    rng = random.Random(0)
    return {f"run-{n}": [make(rng) for _ in range(8)] for n in range(count)}


def odd_project(rng):
    """Here `cat` mostly fails, which the shipped calibration does not expect."""
    command = rng.choice(["cat log", "ls"])
    return record(command, rng.random() < (0.7 if command == "cat log" else 0.02))


def calibrate(runs, policy=Policy(), epsilon=0.02):  # noqa: B008
    return refit(runs, SHIPPED, policy, epsilon, 0.1)


def test_a_refit_learns_the_project_and_is_judged_on_unseen_runs():
    result = calibrate(journal(300, odd_project))
    before, after = result.qualities().values()
    assert after.ece < before.ece / 3
    assert result.calibration.probability("cat log", []) > 0.5
    assert 170 < result.certificate.drawn == len(result.failed) / 8 < 230


def test_a_small_journal_keeps_the_shipped_score_and_is_not_certified():
    result = calibrate(journal(10, odd_project))
    assert result.calibration == SHIPPED
    assert result.certificate.drawn == 10


def test_the_runs_that_it_asks_for_are_about_enough():
    needed = 10 + calibrate(journal(10, lambda _: record())).more_runs
    assert calibrate(journal(int(needed * 1.1), lambda _: record())).calibration.threshold
    assert not calibrate(journal(int(needed * 0.9), lambda _: record())).calibration.threshold


def test_one_long_run_is_one_sample():
    result = calibrate({"only": [record()] * 3000})
    assert (result.certificate.drawn, result.calibration.threshold) == (1, None)


@pytest.mark.slow
def test_the_threshold_stops_under_costly_failures():
    def mixed(rng):
        return record() if rng.random() < 0.6 else record("cat secret", rng.random() < 0.5, c=0.09)

    result = calibrate(journal(1500, mixed), epsilon=0.012)
    costly = 0.09 * result.calibration.probability("cat secret", [])
    assert 0 < result.calibration.threshold < costly


@pytest.mark.parametrize(
    "fields",
    [{"reversibility": "reversible"}, {"reversibility": "irreversible"}, {"mode": "abstain"}],
)
def test_what_is_not_direct_is_no_evidence(fields):
    result = calibrate(journal(30, lambda _: record(**fields)))
    assert {each.direct for each in result.certificate.candidates} == {0}


def test_the_ledger_is_part_of_the_policy_that_is_certified():
    runs = journal(
        30, lambda _: record("edit a.py", kind="edit", c=0.1, reversibility="reversible")
    )
    free, capped = (calibrate(runs, Policy(ledger=cap)).certificate for cap in (None, 0.011))
    assert 0 < capped.candidates[-1].direct < free.candidates[-1].direct / 2


def test_a_later_undo_is_a_label_but_no_history():
    kept, undone = (
        calibrate({"run": [record(failed=failed, failed_at_once=False)] * 5})
        for failed in (False, True)
    )
    assert list(kept.scores["shipped"]) == list(undone.scores["shipped"])
    assert undone.failed.all()
