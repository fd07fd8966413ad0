"""p, the probability that an action fails: a logistic score through an isotonic curve."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from casel.harness.actions import Step
from casel.harness.router.features import WINDOW as WINDOW
from casel.harness.router.features import features

FILE_TOOL_P = 0.05  # the fit is of shell commands; reads, writes and edits of a file get this


class Calibration(NamedTuple):
    bias: float
    weights: Mapping[str, float]
    knots: Sequence[float]  # raw scores, rising
    levels: Sequence[float]  # p at each knot
    threshold: float | None = None  # τ, where `casel calibrate` certified one
    source: str = ""  # what it was fitted on

    def probability(self, command: str, history: Sequence[Step]) -> float:
        return self.calibrated(self.score(features(command, history)))

    def score(self, names: Iterable[str]) -> float:
        """The raw score, in log-odds."""
        return self.bias + sum(self.weights.get(name, 0.0) for name in names)

    def calibrated(self, score: float) -> float:
        right = bisect_right(self.knots, score)
        if right in (0, len(self.knots)):
            return self.levels[-1 if right else 0]
        left = right - 1
        share = (score - self.knots[left]) / (self.knots[right] - self.knots[left])
        return self.levels[left] + share * (self.levels[right] - self.levels[left])
