"""The plots of `casel calibrate` and `casel simulate`, as PNG files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from casel.harness.lab import paper
from casel.harness.lab.certify import Certificate
from casel.harness.lab.measures import COVERAGES, Array, Estimate, reliability
from casel.harness.lab.simulation import Seed
from casel.sandboxes.errors import UsageError

if TYPE_CHECKING:
    from casel.harness.lab.refit import Refit


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot put plots in {folder}: {error.strerror}") from None


def of_refit(folder: Path, refit: "Refit") -> list[str]:
    drawn = [_certificate(folder / "certificate.png", refit.certificate)]
    if len(refit.failed):
        drawn.append(_reliability(folder / "reliability.png", refit.scores, refit.failed))
        drawn.append(_risk_coverage(folder / "risk-coverage.png", refit.curves()))
    return drawn


def of_simulation(folder: Path, seeds: Sequence[Seed], tables: paper.Tables) -> list[str]:
    curves = {name: np.mean([seed.curves[name] for seed in seeds], 0) for name in seeds[0].curves}
    return [
        _harm(folder / "harm.png", tables),
        _risk_coverage(folder / "risk-coverage.png", curves),
    ]


def _reliability(path: Path, scores: Mapping[str, Array], failed: Array) -> str:
    axes = _axes("Reliability, on runs that the fit never saw", "predicted p", "share that failed")
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label="perfect")
    for name, p in scores.items():
        means, shares = zip(*reliability(p, failed), strict=True)
        values, errors = _bars(shares)
        axes.errorbar(means, values, errors, marker="o", capsize=3, label=f"{name}, 95% intervals")
    return _save(axes, path)


def _risk_coverage(path: Path, curves: Mapping[str, Array]) -> str:
    axes = _axes("Risk and coverage", "share of actions kept, lowest first", "mean of c × failed")
    for name, curve in curves.items():
        axes.plot(COVERAGES, curve, label=f"ranked by {name}")
    axes.set_ylim(bottom=0)
    return _save(axes, path)


def _certificate(path: Path, certificate: Certificate) -> str:
    title = f"τ = {certificate.threshold}" if certificate.threshold else "τ is not certified"
    axes = _axes(title, "threshold τ", "mean loss of direct actions")
    thresholds, _, losses, bounds = zip(*certificate.candidates, strict=True)
    axes.semilogx(thresholds, bounds, marker="o", label=f"upper bound, δ = {certificate.delta:g}")
    axes.semilogx(thresholds, losses, marker="o", label="seen")
    axes.axhline(certificate.epsilon, color="black", linestyle="--", label="ε")
    axes.set_ylim(0, 3 * max(certificate.epsilon, min(bounds)))
    return _save(axes, path)


def _harm(path: Path, tables: paper.Tables) -> str:
    rows = {
        **tables["policies"],
        **{f"CASEL, {name}": cells for name, cells in tables["stress"].items()},
    }
    figures = [cells["hsr"] for cells in rows.values()]
    axes = _axes("High-severity failures", "share of trajectories", "")
    values, errors = _bars(figures)
    labels = [f"{name} (cost {cells['cost'].value:.2f})" for name, cells in rows.items()]
    axes.barh(labels, values, xerr=errors, color="#8fb8de", label="casel, 95% intervals")
    published = [np.nan if figure.paper is None else figure.paper for figure in figures]
    axes.plot(published, labels, "D", color="#c0392b", label="the paper")
    axes.invert_yaxis()
    return _save(axes, path)


def _bars(estimates: Sequence[Estimate | paper.Figure]) -> tuple[Array, Array]:
    value, low, high = np.array([estimate[:3] for estimate in estimates]).T
    return value, np.abs([value - low, high - value])


def _axes(title: str, x: str, y: str) -> Axes:
    axes = Figure(figsize=(8, 5), layout="constrained").subplots()
    axes.set(title=title, xlabel=x, ylabel=y, axisbelow=True)
    axes.grid(alpha=0.3)
    return axes


def _save(axes: Axes, path: Path) -> str:
    axes.legend()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(path, dpi=110)
    return str(path)
