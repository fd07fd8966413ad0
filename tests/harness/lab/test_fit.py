import gzip
import json
import random

import numpy as np
import pytest

from casel.harness.actions import Step
from casel.harness.lab import fit, shipped
from casel.harness.lab.measures import quality
from casel.harness.router import calibration_file

pytestmark = pytest.mark.statistical
RATES = {"ls": 0.02, "make": 0.3, "flake": 0.8}


def steps(rng, count=20):
    return [Step(name, rng.random() < RATES[name]) for name in rng.choices(list(RATES), k=count)]


def test_a_fit_recovers_the_true_rates():
    rng = random.Random(0)
    data = [each for run in range(200) for each in fit.examples(str(run), steps(rng))]
    calibration = fit.fit(data)
    for name, rate in RATES.items():
        assert calibration.probability(name, steps(rng, 8)) == pytest.approx(rate, abs=0.07)


def test_a_step_is_described_without_its_own_outcome():
    passed, failed = (fit.examples("", [Step("make", outcome)]) for outcome in (False, True))
    assert passed[0].features == failed[0].features


@pytest.mark.slow
def test_held_out_scores_cannot_learn_a_groups_own_outcome(monkeypatch):
    monkeypatch.setattr(fit, "MIN_GROUPS", 1)
    data = [fit.Example(str(n), [f"group {n}"], n % 2 == 0) for n in range(100) for _ in range(20)]
    scorer = fit.fit(data)
    assert scorer.score(["group 0"]) > scorer.score(["group 1"]) + 1
    assert quality(fit.predict_held_out(data), fit.outcomes(data)).auc < 0.6


def test_rare_words_stay_out_and_the_priors_weights_stay_in():
    rng = random.Random(0)
    data = [each for run in range(20) for each in fit.examples(str(run), steps(rng))]
    data += fit.examples("0", [Step("private-script", True)] * 50)
    weights = fit.fit(data, fit.BLANK._replace(weights={"last mvn": 1.5})).weights
    assert weights["last mvn"] == 1.5
    assert not any("private" in name for name in weights)


def test_the_curve_rises_and_is_never_certain():
    scores = np.linspace(-30, 30, 1000)
    _, levels = fit.fit_curve(scores, scores > 0)
    assert 0 < levels[0] < 0.01 < 0.99 < levels[-1] < 1


def test_scores_that_differ_by_rounding_share_a_step():
    scores = np.repeat([-9.0, -8.137, np.nextafter(-8.137, 0), 0.0], 10)
    knots, _ = fit.fit_curve(scores, np.arange(40) % 10 < np.repeat([0, 2, 8, 10], 10))
    assert knots == [-9.0, -8.137, 0.0]


def test_the_shipped_calibration_can_be_rebuilt_from_a_file(tmp_path):
    rng = random.Random(0)
    with gzip.open(tmp_path / "runs.gz", "wt") as file:
        for run in range(60):
            name = f"agent{run % 2}/project{run % 10}__task-{run}"
            for command, failed in steps(rng):
                row = {"trajectory": name, "command": command, "exit_code": int(failed)}
                print(json.dumps(row), file=file)
    shipped.main([str(tmp_path / "runs.gz"), str(tmp_path / "out.json")])
    built = calibration_file.read(str(tmp_path / "out.json"))
    assert built.probability("ls", []) < 0.2 < 0.6 < built.probability("flake", [])
    assert built.source == calibration_file.read(calibration_file.SHIPPED).source


def test_runs_of_one_task_are_one_group():
    runs = {name: [Step("ls", False)] for name in ("a/task-1", "b/task-1", "a/task-2")}
    assert [each.group for each in shipped.examples_by_task(runs)] == ["task-1", "task-1", "task-2"]
