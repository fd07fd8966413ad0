"""Fit a calibration: a logistic score, and an isotonic curve on scores of held-out folds."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special
from sklearn.isotonic import IsotonicRegression
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from casel.harness.actions import Step
from casel.harness.lab.measures import Array
from casel.harness.router.failure import Calibration
from casel.harness.router.features import WINDOW, features

FOLDS = 5
PENALTY = 8.0  # pulls each weight towards the prior's
MIN_GROUPS = 8  # a rarer feature is one task's habit or file name, and is not learnt
CURVE_PRIOR = 5.0  # how many actions' worth of trust each step of the curve gives the raw score
MAX_WEIGHTS = 5_000  # the file is read before each command
BLANK = Calibration(0.0, {}, [0.0], [0.5])


class Example(NamedTuple):
    group: str  # examples of one group are never on both sides of a split
    features: Sequence[str]
    failed: bool


def examples(group: str, steps: Sequence[Step]) -> list[Example]:
    """Each step of a trajectory, as the router saw it before it ran."""
    return [
        Example(group, features(step.command, steps[max(0, at - WINDOW) : at]), bool(step.failed))
        for at, step in enumerate(steps)
    ]


def outcomes(data: Iterable[Example]) -> Array:
    return np.array([example.failed for example in data], dtype=bool)


def predict(calibration: Calibration, data: Iterable[Example]) -> Array:
    return np.array([calibration.calibrated(calibration.score(each.features)) for each in data])


def fit(
    data: Sequence[Example], prior: Calibration = BLANK, penalty: float = PENALTY
) -> Calibration:
    scores = np.zeros(len(data))
    for seen, unseen in _folds(data):
        scorer = _fit_score(seen, prior, penalty)
        scores[unseen] = [scorer.score(data[at].features) for at in unseen]
    knots, levels = fit_curve(scores, outcomes(data))
    return _fit_score(data, prior, penalty)._replace(knots=knots, levels=levels)


def predict_held_out(
    data: Sequence[Example], prior: Calibration = BLANK, penalty: float = PENALTY
) -> Array:
    """p for each example, from a score and a curve that never saw its group."""
    p = np.zeros(len(data))
    for seen, unseen in _folds(data):
        p[unseen] = predict(fit(seen, prior, penalty), (data[at] for at in unseen))
    return p


def fit_curve(scores: Array, failed: Array) -> tuple[list[float], list[float]]:
    """One knot in the middle of each isotonic step. No p is 0, or c would stop counting."""
    # Rounded, or sums that differ only in their last bit would get steps of their own.
    steps = IsotonicRegression().fit_transform(scores.round(9), failed.astype(float))
    _, step, sizes = np.unique(steps, return_inverse=True, return_counts=True)
    knots = np.bincount(step, scores) / sizes
    levels = (np.bincount(step, failed) + CURVE_PRIOR * special.expit(knots)) / (
        sizes + CURVE_PRIOR
    )
    levels = np.maximum.accumulate(levels).clip(0.001, 0.999)
    return knots.round(4).tolist(), levels.round(4).tolist()


def _folds(data: Sequence[Example]) -> Iterator[tuple[list[Example], list[int]]]:
    groups = sorted(
        {each.group for each in data}, key=lambda name: (zlib.crc32(name.encode()), name)
    )
    fold_of = {group: at % FOLDS for at, group in enumerate(groups)}
    for fold in range(min(FOLDS, len(groups))):
        yield (
            [each for each in data if fold_of[each.group] != fold],
            [at for at, each in enumerate(data) if fold_of[each.group] == fold],
        )


def _fit_score(data: Sequence[Example], prior: Calibration, penalty: float) -> Calibration:
    """Learn a correction to the prior, which scikit-learn's regression cannot do."""
    names = _common_features(data)
    design, failed = _design(data, names), outcomes(data)
    offset = np.array([prior.score(each.features) for each in data])

    def loss(weights: Array) -> tuple[float, Array]:
        scores = offset + design @ weights
        misfit = np.logaddexp(0, scores).sum() - scores[failed].sum()
        slope = design.T @ (special.expit(scores) - failed) + penalty * weights
        return float(misfit + penalty * (weights**2).sum() / 2), slope

    # On vectors this small, BLAS threads spend most of the time waiting for each other.
    with threadpool_limits(1):
        best = optimize.minimize(loss, np.zeros(len(names) + 1), jac=True, method="L-BFGS-B").x
    learnt = {
        name: round(prior.weights.get(name, 0.0) + float(change), 3)
        for name, change in zip(names, best[:-1], strict=True)
    }
    return prior._replace(
        bias=round(prior.bias + float(best[-1]), 3), weights={**prior.weights, **learnt}
    )


def _common_features(data: Sequence[Example]) -> list[str]:
    by_group: dict[str, set[str]] = {}
    for each in data:
        by_group.setdefault(each.group, set()).update(each.features)
    groups = Counter(name for names in by_group.values() for name in sorted(names))
    return sorted(name for name, found in groups.most_common(MAX_WEIGHTS) if found >= MIN_GROUPS)


def _design(data: Sequence[Example], names: Sequence[str]) -> sparse.csr_matrix:
    """A column for each feature, and a last one for the bias."""
    column = {name: at for at, name in enumerate(names)}
    rows = [[*(column[n] for n in each.features if n in column), len(names)] for each in data]
    columns, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return sparse.csr_matrix((np.ones(len(columns)), columns, starts), (len(rows), len(names) + 1))
