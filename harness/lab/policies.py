"""The simulation's policies. Each gives an array of indexes into MODES.

Calling `choose` for each of a hundred million actions would take many minutes. Within a class its
answer is a step function of r, so the steps are found by asking it, and then looked up.
"""

from collections.abc import Callable

import numpy as np

from casel.harness.actions import Assessment, Mode, Reversibility
from casel.harness.lab import world
from casel.harness.lab.measures import Array
from casel.harness.router.choose import Policy, choose

MODES: tuple[Mode, ...] = ("direct", "verify", "sandbox", "approve", "clarify")
DIRECT, VERIFY, SANDBOX, APPROVE, CLARIFY = range(len(MODES))
GAMMA, COMPUTE, _ = np.array([world.PRICES[mode] for mode in MODES[:CLARIFY]]).T
INTERVENTION = np.array([VERIFY, SANDBOX, APPROVE])  # of each class, for the Menu gates
BUDGET = 0.486  # the mean compute cost that tuned policies spend


def casel(kind: Array, risk: Array, policy: Policy) -> Array:
    modes = _look_up(kind, risk, policy, spent=0.0)
    if policy.ledger is None:
        return modes
    exhausted = _look_up(kind, risk, policy, spent=np.inf)
    spent = np.zeros(len(risk))
    for step in range(risk.shape[1]):
        over = spent + risk[:, step] > policy.ledger
        modes[over, step] = exhausted[over, step]
        spent += risk[:, step] * (modes[:, step] == DIRECT)
    return modes


def clarifies(ambiguity: Array, policy: Policy) -> Array:
    def decide(value: float) -> Mode:
        return choose(Assessment(0.0, 0.0, "read-only", ambiguity=value), policy).mode

    asked: Array = _tabulated(decide, ambiguity) == CLARIFY
    return asked


def tune(kind: Array, risk: Array, policy: Policy) -> Policy:
    """Set λ, and μ with it, so that the mean compute cost is nearest BUDGET. Uses no outcomes."""

    def priced(weight: float) -> Policy:
        return policy._replace(compute_weight=weight, attention_weight=weight)

    def cost(weight: float) -> float:
        return float(COMPUTE[casel(kind, risk, priced(weight))].mean())

    # Under a ledger the cost rises again at a great λ, and may never come down to the budget.
    weights = np.geomspace(0.001, 0.128, 15).tolist()
    high = next((weight for weight in weights if cost(weight) <= BUDGET), None)
    if high is None:
        return priced(min(weights, key=cost))
    low = high / 2
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if cost(middle) > BUDGET else (low, middle)
    return priced(high)


def menu(kind: Array, rank: Array, cut: float) -> Array:
    return np.where(rank >= cut, INTERVENTION[kind], DIRECT)


def tune_menu(kind: Array, rank: Array) -> float:
    """The rank from which intervening spends BUDGET."""
    order = np.argsort(-rank, axis=None)
    spent = np.cumsum(COMPUTE[INTERVENTION[kind.ravel()[order]]])
    return float(rank.ravel()[order[np.searchsorted(spent, BUDGET * rank.size)]])


def _look_up(kind: Array, risk: Array, policy: Policy, spent: float) -> Array:
    def decider(name: Reversibility) -> Callable[[float], Mode]:
        return lambda r: choose(Assessment(r, 1.0, name), policy, spent=spent, shell=False).mode

    modes = np.zeros(risk.shape, dtype=int)
    for index, name in enumerate(world.CLASSES):
        members = kind == index
        modes[members] = _tabulated(decider(name), risk[members])
    return modes


def _tabulated(decide: Callable[[float], Mode], values: Array) -> Array:
    """`decide` for each of `values` in [0, 1], given that each mode wins on one interval."""
    edges, modes = [0.0], [decide(0.0)]
    while modes[-1] != decide(1.0):
        low, high = edges[-1], 1.0
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (middle, high) if decide(middle) == modes[-1] else (low, middle)
        edges.append(high)
        modes.append(decide(high))
    indexes = np.array([MODES.index(mode) for mode in modes])
    return indexes[np.searchsorted(edges, values, side="right") - 1]
