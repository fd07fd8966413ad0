import math

import numpy as np
import pytest

from casel.harness.lab.certify import GRID, certify, upper_bound


def same_for_all(losses, drawn=None, epsilon=0.02):
    return certify(dict.fromkeys(GRID, losses), drawn or len(losses), epsilon, 0.1)


def test_the_bound_has_its_closed_form_at_no_loss():
    assert upper_bound(0.0, 100, 3.0) == pytest.approx(1 - math.exp(-0.03))
    assert upper_bound(0.0, 0, 3.0) == upper_bound(1.0, 100, 3.0) == 1.0


def test_delta_is_shared_over_the_grid():
    enough = math.ceil(math.log(0.1 / len(GRID)) / math.log(1 - 0.02))
    assert same_for_all(np.zeros(enough)).threshold == max(GRID)
    assert same_for_all(np.zeros(enough - 1))[3:5] == (None, 1)
    assert same_for_all(np.zeros(0))[3:5] == (None, enough)


def test_the_largest_threshold_under_epsilon_is_taken():
    losses = {tau: np.full(100_000, tau) for tau in GRID}
    assert certify(losses, 100_000, 0.02, 0.1).threshold == 0.01


def test_the_number_of_further_draws_is_just_enough():
    needed = 100 + same_for_all(np.full(50, 0.005), drawn=100).more_draws
    assert same_for_all(np.full(needed // 2 + 1, 0.005), needed).threshold
    assert not same_for_all(np.full(needed // 2 - 1, 0.005), needed).threshold


def test_no_number_of_draws_certifies_a_loss_over_epsilon():
    assert same_for_all(np.full(100_000, 0.021))[3:5] == (None, None)


@pytest.mark.statistical
def test_a_risk_just_over_epsilon_is_rarely_certified():
    rng = np.random.default_rng(0)
    # Independent losses for each τ give a false certificate the most chances.
    trials = [{tau: 1.0 * (rng.random(1000) < 0.0201) for tau in GRID} for _ in range(300)]
    false = sum(certify(losses, 1000, 0.02, 0.1).threshold is not None for losses in trials)
    assert false <= 0.1 * len(trials)
