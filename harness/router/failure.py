"""p: the probability that an action fails."""

from collections.abc import Sequence
from typing import NamedTuple

from casel.harness.actions import Step

WINDOW = 20  # how many earlier steps are looked at


class Calibration(NamedTuple):
    rate: float
    threshold: float | None = None  # τ, where `casel calibrate` certified one

    def probability(self, command: str, history: Sequence[Step]) -> float:
        return self.rate


def load(state_folder: str) -> Calibration:
    return Calibration(0.1)
