"""p, the probability that an action fails: a logistic score through an isotonic curve."""

import json
import math
import os
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from casel.harness.actions import Step
from casel.harness.router.features import WINDOW as WINDOW
from casel.harness.router.features import features
from casel.sandboxes.errors import UsageError

FORMAT = 2
MAX_BYTES = 4_000_000
FILE_TOOL_P = 0.05  # the fit is of shell commands; reads, writes and edits of a file get this
NAME = "calibration.json"
SHIPPED = os.path.join(os.path.dirname(__file__), NAME)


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

    def as_text(self) -> str:
        return json.dumps({"format": FORMAT, **self._asdict()}, indent=0, sort_keys=True) + "\n"


def load(state_folder: str) -> Calibration:
    """The workspace's own calibration, or else the shipped one."""
    own = os.path.join(state_folder, NAME)
    return read(own if os.path.exists(own) else SHIPPED)


def read(path: str) -> Calibration:
    with open(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
        return _checked(json.loads(content))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise UsageError(
            f"cannot use the calibration {path} ({error}): run `casel calibrate --reset`"
        ) from None


def _checked(document: Any) -> Calibration:
    if (found := document.pop("format", None)) != FORMAT:
        raise ValueError(f"its format is {found!r:.20}, and this casel reads {FORMAT}")
    fit = Calibration(**document)
    if not math.isfinite(fit.bias + sum(fit.weights.values()) + sum(fit.knots)):
        raise ValueError("a number is not finite")
    if not 0 < len(fit.knots) == len(fit.levels) or list(fit.knots) != sorted(fit.knots):
        raise ValueError("its curve does not rise")
    if not all(
        0 <= value <= 1 for value in (*fit.levels, 0 if fit.threshold is None else fit.threshold)
    ):
        raise ValueError("a probability is not from 0 to 1")
    return fit
