"""Refit the chance that an edit breaks a test, on the edits that checks have labelled."""

from collections.abc import Sequence
from typing import NamedTuple

from casel.harness.lab import fit
from casel.harness.lab.measures import quality
from casel.harness.router.failure import Calibration
from casel.harness.text import count

PENALTY = 2.0  # edits have few features, so each is seen often
MIN_EACH = 15  # edits that broke a test, and edits that did not


class EditRefit(NamedTuple):
    calibration: Calibration | None  # None if the shipped one stays
    note: str
    edits: int
    broke: int

    def as_json(self) -> dict[str, object]:
        return {"labelled": self.edits, "broke": self.broke, "refitted": bool(self.calibration)}


def refit_edits(data: Sequence[fit.Example], shipped: Calibration) -> EditRefit:
    broke = fit.outcomes(data)
    kept = EditRefit(None, "the shipped score stays: ", len(data), int(broke.sum()))
    if min(kept.broke, len(data) - kept.broke) < MIN_EACH:
        need = f"a refit needs {MIN_EACH} edits that broke a test, and as many that did not"
        return kept._replace(note=kept.note + need)
    if len({each.group for each in data}) < fit.MIN_GROUPS:
        return kept._replace(note=kept.note + f"a refit needs edits of {fit.MIN_GROUPS} runs")
    before = quality(fit.predict(shipped, data), broke).brier
    after = quality(fit.predict_held_out(data, shipped, PENALTY), broke).brier
    if after >= before:
        return kept._replace(note=kept.note + "a refit cross-validates no better")
    source = f"refitted on {count(len(data), 'edit')}"
    note = f"{source}; the Brier score on unseen runs falls from {before:.3f} to {after:.3f}"
    return kept._replace(
        calibration=fit.fit(data, shipped, PENALTY)._replace(source=source), note=note
    )
