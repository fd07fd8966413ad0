"""Read and write a calibration: the shipped one, or a workspace's own."""

import json
import math
import os
from typing import Any

from casel.harness.router.failure import Calibration
from casel.sandboxes.errors import UsageError

FORMAT = 2
MAX_BYTES = 4_000_000
NAME = "calibration.json"
OF_EDITS = "edits.json"  # the same format, for the chance that an edit breaks a test
SHIPPED = os.path.join(os.path.dirname(__file__), NAME)


def load(state_folder: str, name: str = NAME) -> Calibration:
    """The workspace's own calibration, or else the shipped one."""
    own = os.path.join(state_folder, name)
    return read(own if os.path.exists(own) else shipped(name))


def shipped(name: str) -> str:
    return os.path.join(os.path.dirname(__file__), name)


def read(path: str) -> Calibration:
    with open(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
        return _checked(_from_json(json.loads(content)))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise UsageError(
            f"cannot use the calibration {path} ({error}): run `casel calibrate --reset`"
        ) from None


def as_text(calibration: Calibration) -> str:
    document = {
        "format": FORMAT,
        "bias": calibration.bias,
        "weights": calibration.weights,
        "knots": calibration.knots,
        "levels": calibration.levels,
        "threshold": calibration.threshold,
        "source": calibration.source,
    }
    return json.dumps(document, indent=0, sort_keys=True) + "\n"


def _from_json(document: Any) -> Calibration:
    if (found := document.get("format")) != FORMAT:
        raise ValueError(f"its format is {found!r:.20}, and this casel reads {FORMAT}")
    try:
        return Calibration(
            bias=document["bias"],
            weights=document["weights"],
            knots=document["knots"],
            levels=document["levels"],
            threshold=document.get("threshold"),
            source=document.get("source", ""),
        )
    except KeyError as error:
        raise ValueError(f"it has no {error}") from None


def _checked(fit: Calibration) -> Calibration:
    if not math.isfinite(fit.bias + sum(fit.weights.values()) + sum(fit.knots)):
        raise ValueError("a number is not finite")
    if not 0 < len(fit.knots) == len(fit.levels) or list(fit.knots) != sorted(fit.knots):
        raise ValueError("its curve does not rise")
    probabilities = [*fit.levels] if fit.threshold is None else [*fit.levels, fit.threshold]
    if not all(0 <= value <= 1 for value in probabilities):
        raise ValueError("a probability is not from 0 to 1")
    return fit
