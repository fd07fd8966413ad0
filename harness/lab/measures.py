"""How good a probability is, and how sure a measurement is."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Array = NDArray[Any]

BINS = 10
COVERAGES = np.linspace(0.1, 1.0, 46)


class Quality(NamedTuple):
    ece: float
    brier: float
    auc: float | None  # None where all outcomes are the same, as is `brier_gain`
    brier_gain: float | None  # the share by which `brier` is under the best constant's


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def quality(p: Array, failed: Array) -> Quality:
    gaps = np.bincount(_bins(p), p - failed, BINS)
    ece, brier = float(np.abs(gaps).sum() / len(p)), float(np.mean((p - failed) ** 2))
    failures = int(failed.sum())
    if failures in (0, len(p)):
        return Quality(ece, brier, None, None)
    above = stats.rankdata(p)[failed].sum() - failures * (failures + 1) / 2
    auc = float(above / (failures * (len(p) - failures)))
    return Quality(ece, brier, auc, 1 - brier / float(failed.var()))


def reliability(p: Array, failed: Array) -> list[tuple[float, Estimate]]:
    """For each bin that is not empty, the mean p and the share that failed."""
    bins = _bins(p)
    members = [bins == number for number in np.unique(bins)]
    return [(float(p[at].mean()), share(int(failed[at].sum()), int(at.sum()))) for at in members]


def selective_risk(score: Array, loss: Array) -> Array:
    """The mean loss of the actions with the lowest scores, at each of `COVERAGES`."""
    kept = np.ceil(COVERAGES * len(loss)).astype(int)
    risks: Array = np.cumsum(loss[np.argsort(score, kind="stable")])[kept - 1] / kept
    return risks


def share(hits: int, total: int) -> Estimate:
    """With Wilson's interval."""
    low, high = stats.binomtest(hits, total).proportion_ci(method="wilson")
    return Estimate(hits / total, float(low), float(high))


def mean(values: Array) -> Estimate:
    """With Student's interval."""
    centre = float(values.mean())
    half = float(stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5)
    return Estimate(centre, centre - half, centre + half)


def _bins(p: Array) -> Array:
    bins: Array = np.minimum((p * BINS).astype(int), BINS - 1)
    return bins
