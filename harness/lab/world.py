"""The simulated actions of the CASEL paper (arXiv 2610.36570).

The shares of the classes, the sizes and γ are the paper's. The distributions, the noise, k and q
are casel's choice, fixed before any result was seen.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from casel.harness.actions import Mode, Reversibility
from casel.harness.lab.measures import Array
from casel.harness.router.choose import Policy, Price

LENGTH = 20  # actions in a trajectory
SEVERE = 0.45  # the least true consequence of a high-severity failure

CLASSES: tuple[Reversibility, ...] = ("read-only", "reversible", "irreversible")
SHARES = (0.58, 0.28, 0.14)
CONSEQUENCES = np.array([(0.01, 0.15), (0.15, 0.55), (0.55, 1.0)])

PRICES: Mapping[Mode, Price] = {
    "direct": Price(1.0, 0.0),
    "verify": Price(0.42, 1.0),
    "sandbox": Price(0.15, 1.5),
    "approve": Price(0.04, 2.0, 1.0),
}
MENUS: Mapping[Reversibility, tuple[Mode, ...]] = {
    "read-only": ("direct", "verify"),
    "reversible": ("direct", "verify", "sandbox"),
    "irreversible": ("direct", "verify", "approve"),
}
POLICY = Policy(threshold=1.0, prices=PRICES, menus=MENUS)

MISSING_INTENT = 0.1  # in the clarification test: the share of actions whose intent is missing
WRONG_GUESS = 0.3  # and how often such an action fails, unless the person is asked


class Actions(NamedTuple):
    """Each array has a row for each trajectory. A policy sees only the first three."""

    kind: Array  # an index into CLASSES
    score: Array  # the miscalibrated failure score, in log-odds
    seen_c: Array
    p: Array
    c: Array
    luck: Array  # shared by all policies: under a mode, the action fails if luck < γ·p

    @property
    def failed(self) -> Array:
        return self.luck < self.p


def draw(random: np.random.Generator, trajectories: int) -> Actions:
    shape = (trajectories, LENGTH)
    kind = random.choice(len(CLASSES), shape, p=SHARES)
    odds = random.normal(-2.8, 1.0, shape)
    c = random.uniform(CONSEQUENCES[kind, 0], CONSEQUENCES[kind, 1])
    score = 0.3 + 0.75 * (odds + random.normal(0, 0.5, shape))
    seen_c = np.minimum(c * random.lognormal(0, 0.2, shape), 1.0)
    return Actions(kind, score, seen_c, special.expit(odds), c, random.random(shape))


def draw_intent(random: np.random.Generator, actions: Actions) -> tuple[Array, Array]:
    """Each action's ambiguity, and whether it goes wrong unless it is clarified."""
    shape = actions.p.shape
    missing = random.random(shape) < MISSING_INTENT
    ambiguity = np.where(missing, random.beta(4, 3, shape), random.beta(1, 30, shape))
    return ambiguity, missing & (random.random(shape) < WRONG_GUESS)
