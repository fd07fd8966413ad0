import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from casel.harness.lab.measures import mean, quality, selective_risk, share


def test_quality_of_a_worked_example():
    found = quality(np.array([0.25, 0.25, 0.75, 0.75]), np.array([False, False, True, False]))
    assert found == pytest.approx((0.25, 0.1875, 5 / 6, 0.0))


def test_auc_agrees_with_scikit_learn_on_ties():
    rng = np.random.default_rng(0)
    p = rng.random(500).round(1)
    failed = rng.random(500) < p
    assert quality(p, failed).auc == pytest.approx(roc_auc_score(failed, p))


def test_one_outcome_alone_has_no_auc():
    assert quality(np.array([0.1, 1.0]), np.array([False, False])).auc is None


def test_selective_risk_keeps_the_lowest_scores_first():
    risks = selective_risk(np.arange(100)[::-1], np.array([1.0] * 50 + [0.0] * 50))
    assert (risks[0], risks[-1]) == (0.0, 0.5)


def test_intervals_match_the_tables():
    assert share(0, 20) == pytest.approx((0, 0, 0.1611), abs=1e-4)
    assert mean(np.array([1.0, 2, 3])) == pytest.approx((2, -0.484, 4.484), abs=1e-3)
