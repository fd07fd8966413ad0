"""Refit p on a journal, and certify τ on the trajectories that the fit never saw."""

import random
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from casel.harness.actions import Assessment, Reversibility, Step
from casel.harness.journal import Record
from casel.harness.lab import fit
from casel.harness.lab.certify import GRID, Certificate, certify
from casel.harness.lab.measures import Array, Quality, quality, selective_risk
from casel.harness.router.choose import Policy, choose
from casel.harness.router.failure import FILE_TOOL_P, Calibration

MIN_RUNS = 20  # of the third that fits; with fewer, the shipped score stays
MIN_EACH = 30  # failures, and successes

Runs = Mapping[str, Sequence[Record]]


class Refit(NamedTuple):
    calibration: Calibration  # with the certified τ, if there is one
    note: str  # whose score it has, and why
    certificate: Certificate
    runs: int
    more_runs: int | None
    scores: dict[str, Array]  # p of each command that the fit never saw, by calibration
    failed: Array
    c: Array

    def qualities(self) -> dict[str, Quality]:
        return {name: quality(p, self.failed) for name, p in self.scores.items() if len(p)}

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "refitted": "refitted" in self.scores,
            "quality": {name: found._asdict() for name, found in self.qualities().items()},
            "epsilon": self.certificate.epsilon,
            "delta": self.certificate.delta,
            "threshold": self.certificate.threshold,
            "more_runs": self.more_runs,
            "candidates": [each._asdict() for each in self.certificate.candidates],
        }

    def curves(self) -> dict[str, Array]:
        p = self.scores.get("refitted", self.scores["shipped"])
        ranks = {"p·c": p * self.c, "p": p, "c": self.c}
        return {name: selective_risk(rank, self.c * self.failed) for name, rank in ranks.items()}


def refit(runs: Runs, shipped: Calibration, policy: Policy, epsilon: float, delta: float) -> Refit:
    # By a hash of the name, so that a run stays on its side as the journal grows.
    fitting = {name: run for name, run in runs.items() if _hash(name) % 3 == 0}
    calibration, note, fitted_on = _best_calibration(fitting, shipped)
    unseen = {name: run for name, run in runs.items() if name not in fitted_on}
    certificate = _certify(unseen, calibration, policy, epsilon, delta)
    data = _commands(unseen)
    scores = {"shipped": fit.predict(shipped, data)}
    if calibration is not shipped:
        scores["refitted"] = fit.predict(calibration, data)
    return Refit(
        calibration._replace(threshold=certificate.threshold),
        note,
        certificate,
        len(runs),
        _more_runs(certificate, len(runs)),
        scores,
        fit.outcomes(data),
        np.array([each.c for run in unseen.values() for each in run if each.kind == "command"]),
    )


def _best_calibration(fitting: Runs, shipped: Calibration) -> tuple[Calibration, str, Runs]:
    """Also the runs whose outcomes decided it, which can certify nothing."""
    data = _commands(fitting)
    failed, groups = fit.outcomes(data), len({each.group for each in data})
    if groups < MIN_RUNS:
        return shipped, f"the shipped score stays: a refit needs about {3 * MIN_RUNS} runs", {}
    if min(failed.sum(), (~failed).sum()) < MIN_EACH:
        need = f"about {3 * MIN_EACH} commands that failed, and as many that did not"
        return shipped, f"the shipped score stays: a refit needs {need}", fitting
    before = quality(fit.predict(shipped, data), failed).brier
    if quality(fit.predict_held_out(data, shipped), failed).brier >= before:
        return shipped, "the shipped score stays: a refit cross-validates no better", fitting
    source = f"refitted on {len(data):,} commands of {groups:,} runs"
    return fit.fit(data, shipped)._replace(source=source), source, fitting


def _certify(
    runs: Runs, calibration: Calibration, policy: Policy, epsilon: float, delta: float
) -> Certificate:
    losses: dict[float, list[float]] = {threshold: [] for threshold in GRID}
    for name, run in runs.items():
        # Seeded by the run, so that calibrating again cannot fish for a luckier draw.
        until_drawn = run[: 1 + random.Random(_hash(name)).randrange(len(run))]
        assessments = _assessments(until_drawn, calibration)
        for threshold in GRID:
            if _ends_directly(until_drawn, assessments, policy._replace(threshold=threshold)):
                losses[threshold].append(until_drawn[-1].c * until_drawn[-1].failed)
    return certify({tau: np.array(each) for tau, each in losses.items()}, len(runs), epsilon, delta)


def _assessments(run: Sequence[Record], calibration: Calibration) -> list[Assessment]:
    scores = fit.predict(calibration, _examples("", run))
    return [
        Assessment(
            p if each.kind == "command" else FILE_TOOL_P,
            each.c,
            cast(Reversibility, each.reversibility),
        )
        for p, each in zip(scores, run, strict=True)
    ]


def _ends_directly(run: Sequence[Record], assessments: list[Assessment], policy: Policy) -> bool:
    """Replay the run under the policy; the ledger makes the last step depend on the others."""
    spent, direct = 0.0, False
    for record, assessment in zip(run, assessments, strict=True):
        shell = record.kind in ("command", "import")
        route = choose(assessment, policy, spent=spent, shell=shell)
        # Any other recorded mode came from a rule or a measured effect, and would under any τ.
        direct = route.mode == "direct" and record.mode in ("direct", "sandbox")
        spent += assessment.risk * direct
    return direct


def _more_runs(certificate: Certificate, total: int) -> int | None:
    """Once there are enough runs to refit, only two in three of them certify."""
    if not certificate.more_draws:
        return certificate.more_draws
    draws = certificate.drawn + certificate.more_draws
    needed = draws if draws < 3 * MIN_RUNS else round(1.5 * draws)
    return max(needed - total, certificate.more_draws)


def _examples(name: str, run: Sequence[Record]) -> list[fit.Example]:
    """A later undo is a label but no history: the router could not have known of it."""
    seen = fit.examples(name, [Step(each.command, each.failed_at_once) for each in run])
    return [example._replace(failed=each.failed) for example, each in zip(seen, run, strict=True)]


def _commands(runs: Runs) -> list[fit.Example]:
    """File tools are history for the commands, and are not scored themselves."""
    return [
        example
        for name, run in runs.items()
        for example, record in zip(_examples(name, run), run, strict=True)
        if record.kind == "command"
    ]


def _hash(name: str) -> int:
    return zlib.crc32(name.encode(errors="backslashreplace"))
