"""Certify τ: with confidence 1 - δ, the mean loss (c × failed) of direct actions is at most ε.

The losses must be independent: one action from each trajectory that the fit never saw.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from scipy import optimize, special

from casel.harness.lab.measures import Array

# Fixed beforehand: a grid chosen by looking at the losses would void the bound.
GRID = (0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.02, 0.03, 0.05, 0.1)


class Candidate(NamedTuple):
    threshold: float
    direct: int  # how many of the drawn actions the whole policy runs directly
    loss: float  # their mean loss
    bound: float  # and its upper confidence bound


class Certificate(NamedTuple):
    epsilon: float
    delta: float
    drawn: int
    threshold: float | None  # None is "not certified"
    more_draws: int | None  # how many more it would take at the present loss; None if none would
    candidates: list[Candidate]


def certify(losses: Mapping[float, Array], drawn: int, epsilon: float, delta: float) -> Certificate:
    """`losses` holds, for each τ of the grid, the losses of the drawn actions that are direct."""
    evidence = math.log(len(GRID) / delta)
    candidates = [_candidate(threshold, losses[threshold], evidence) for threshold in GRID]
    passing = [each.threshold for each in candidates if each.bound <= epsilon]
    needed = [
        math.ceil(evidence / _divergence(each.loss, epsilon) * drawn / each.direct) - drawn
        for each in candidates
        if each.direct and each.loss < 0.999 * epsilon
    ]
    if not any(each.direct for each in candidates):
        needed = [math.ceil(evidence / _divergence(0.0, epsilon))]
    more = 0 if passing else min(needed, default=None)
    return Certificate(epsilon, delta, drawn, max(passing, default=None), more, candidates)


def upper_bound(loss: float, count: int, evidence: float) -> float:
    """The greatest mean in [0, 1] whose Chernoff bound on seeing `loss` is exp(-evidence)."""
    top = 1 - 1e-12
    if loss >= top or count * _divergence(loss, top) <= evidence:
        return 1.0
    return float(optimize.brentq(lambda q: count * _divergence(loss, q) - evidence, loss, top))


def _candidate(threshold: float, losses: Array, evidence: float) -> Candidate:
    loss = float(losses.mean()) if len(losses) else 0.0
    return Candidate(threshold, len(losses), loss, upper_bound(loss, len(losses), evidence))


def _divergence(seen: float, true: float) -> float:
    return float(special.kl_div(seen, true) + special.kl_div(1 - seen, 1 - true))
