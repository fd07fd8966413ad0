"""Whether to run the affected tests after an edit, by the same `choose` as for any action.

p is the chance that the edit breaks a test that passed. c is 1: what it costs to hear of that only
later. k is the time of its tests, as a share of a full run. A full run pays from p = λ on.
"""

import math
from typing import NamedTuple

from casel.harness.actions import Assessment, Mode, Route
from casel.harness.router.choose import Policy, Price, choose, why_it_won
from casel.harness.settings.router import RouterSettings

WEIGHT = 0.05  # λ: the least at which the study's fitting projects take half of always's time
LEDGER = 0.5  # the default cap on the sum of p over the edits since the last check


class Cost(NamedTuple):
    seconds: float  # of the tests that the edits since the last check can affect
    of_all: float

    @property
    def share(self) -> float:
        return self.seconds / self.of_all if self.of_all else 1.0


def route_edit(
    p: float, cost: Cost | None, spent: float, settings: RouterSettings, weight: float = WEIGHT
) -> Route:
    """`cost` is None until the checks have been timed, and `spent` is the ledger."""
    menu: tuple[Mode, ...] = ("direct", "verify")
    why = ""
    if settings.verify != "auto":
        menu = ("verify",) if settings.verify == "always" else ("direct",)
        why = f'casel.toml has verify = "{settings.verify}"'
    elif cost is None:
        menu, why = ("direct",), "the checks have not been timed yet, which `casel gate` does"
    elif cost.seconds > settings.verify_seconds:
        menu, why = ("direct",), f"its tests take more than {settings.verify_seconds:g} s"
    ledger = LEDGER if settings.ledger is None else settings.ledger
    policy = Policy(
        threshold=math.inf,
        ledger=None if why else ledger,
        compute_weight=weight,
        prices={"direct": Price(1.0, 0.0), "verify": Price(0.0, cost.share if cost else 1.0)},
        menus={"reversible": menu},
    )
    route = choose(Assessment(p, 1.0, "reversible"), policy, spent=spent, shell=False)
    return route._replace(reason=why or why_it_won(route, policy, spent))
