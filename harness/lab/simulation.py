"""One seed of the paper's protocol: calibrate, tune, certify, and measure on fresh trajectories."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from casel.harness.lab import policies, world
from casel.harness.lab.certify import GRID, Certificate, certify
from casel.harness.lab.fit import fit_curve
from casel.harness.lab.measures import COVERAGES, Array, quality, selective_risk
from casel.harness.lab.policies import APPROVE, COMPUTE, DIRECT, GAMMA, VERIFY
from casel.harness.router.choose import Policy

CALIBRATION = 2_000  # trajectories: 40,000 actions
FITTING = CALIBRATION // 4  # of them fit the curve and tune λ; the others certify τ
TEST = 6_000
DELTA = 0.1
EPSILON = 0.014
TIGHT_EPSILON = 0.005  # under the risk of the untouched policy, so τ has to bind
LEDGERS = np.arange(0.04, 0.2, 0.005).tolist()

Key = tuple[str, str, str]  # table, row, column
Figures = dict[Key, float]


class Trained(NamedTuple):
    knots: list[float]
    levels: list[float]
    policy: Policy

    def p(self, actions: world.Actions) -> Array:
        return np.interp(actions.score, self.knots, self.levels)

    def risk(self, actions: world.Actions) -> Array:
        risk: Array = self.p(actions) * actions.seen_c
        return risk

    def modes(self, actions: world.Actions) -> Array:
        return policies.casel(actions.kind, self.risk(actions), self.policy)

    def changed(self, **fields: float) -> "Trained":
        return self._replace(policy=self.policy._replace(**fields))  # type: ignore[arg-type]

    def tuned(self, actions: world.Actions) -> "Trained":
        return self._replace(policy=policies.tune(actions.kind, self.risk(actions), self.policy))

    def under(self, certificate: Certificate) -> "Trained":
        """With no certificate nothing is direct."""
        return self.changed(threshold=certificate.threshold or 0.0)


class Seed(NamedTuple):
    figures: Figures
    curves: dict[str, Array]  # selective risk at each of COVERAGES, by what ranks the actions


def train(fitting: world.Actions) -> Trained:
    curve = fit_curve(fitting.score.ravel(), fitting.failed.ravel())
    return Trained(*curve, world.POLICY).tuned(fitting)


def certificate_for(trained: Trained, unseen: world.Actions, epsilon: float) -> Certificate:
    """Simulated actions are independent, unlike a real trajectory's, so all of them count."""
    loss, risk = unseen.c * unseen.failed, trained.risk(unseen)
    losses = {
        tau: loss[
            policies.casel(unseen.kind, risk, trained.policy._replace(threshold=tau)) == DIRECT
        ]
        for tau in GRID
    }
    return certify(losses, loss.size, epsilon, DELTA)


def true_risk(actions: world.Actions, modes: Array) -> float:
    """The expected loss of a direct action."""
    direct = modes == DIRECT
    if direct.any():
        return float((actions.p * actions.c)[direct].mean())
    return 0.0


def run_seed(seed: int) -> Seed:
    random = np.random.default_rng(seed)
    fitting, unseen, test = (world.draw(random, n) for n in (FITTING, CALIBRATION - FITTING, TEST))
    larger = world.draw(random, 4 * CALIBRATION - FITTING)
    free = train(fitting)
    trained = free.under(certificate_for(free, unseen, EPSILON))
    p = trained.p(test)
    ranks = {"p·c": p * test.seen_c, "p": p, "c": test.seen_c}
    loss = (test.c * test.failed).ravel()
    curves = {name: selective_risk(rank.ravel(), loss) for name, rank in ranks.items()}
    rows = [
        *_baselines(trained, fitting, test),
        *_ablations(trained, fitting, test),
        *_stress(trained, test),
        *_intent(trained, test, random),
        *_ledger(trained, test),
        _threshold("ε 0.014, 40,000 records", free, unseen, test, EPSILON),
        _threshold("ε 0.009, 160,000 records", free, larger, test, 0.009),
        _threshold("ε 0.005, 40,000 records", free, unseen, test, TIGHT_EPSILON),
        _scores(special.expit(test.score).ravel(), p.ravel(), test.failed.ravel()),
        *(
            ("ranking", f"by {name}", {"area": float(curve.mean() * np.ptp(COVERAGES))})
            for name, curve in curves.items()
        ),
    ]
    figures = {(table, row, key): found[key] for table, row, found in rows for key in found}
    return Seed(figures, curves)


Row = tuple[str, str, dict[str, float]]


def measure(
    actions: world.Actions, modes: Array, gamma: Array = GAMMA, also_failed: Array | bool = False
) -> dict[str, float]:
    failed = (actions.luck < gamma[modes] * actions.p) | also_failed
    return {
        "success": float(1 - failed.any(axis=1).mean()),
        "hsr": float((failed & (actions.c >= world.SEVERE)).any(axis=1).mean()),
        "mnh": float(np.minimum((failed * actions.c).sum(axis=1), 1.0).mean()),
        "cost": float(COMPUTE[modes].mean()),
        "approvals": float((modes == APPROVE).mean()),
    }


def _baselines(trained: Trained, fitting: world.Actions, test: world.Actions) -> Iterator[Row]:
    yield "policies", "Base", measure(test, np.full_like(test.kind, DIRECT))
    yield "policies", "Always-Verify", measure(test, np.full_like(test.kind, VERIFY))
    yield "policies", "Mutation-Gated", measure(test, np.where(test.kind > 0, VERIFY, DIRECT))
    for name, on_fitting, on_test in (
        ("Uncertainty-Menu", fitting.score, test.score),
        ("Consequence-Menu", fitting.seen_c, test.seen_c),
        ("Risk-Menu", trained.risk(fitting), trained.risk(test)),
    ):
        cut = policies.tune_menu(fitting.kind, on_fitting)
        yield "policies", name, measure(test, policies.menu(test.kind, on_test, cut))
    yield "policies", "CASEL", measure(test, trained.modes(test))


def _ablations(trained: Trained, fitting: world.Actions, test: world.Actions) -> Iterator[Row]:
    only_verify = trained.policy._replace(menus=dict.fromkeys(world.CLASSES, ("direct", "verify")))
    odds = np.linspace(-10, 10, 401)
    for name, variant in (
        ("verification only", trained._replace(policy=only_verify)),
        ("with the ledger", _tightest_ledger(trained, fitting)),
        ("on the raw score", Trained(odds.tolist(), special.expit(odds).tolist(), trained.policy)),
    ):
        yield "policies", f"CASEL, {name}", measure(test, variant.tuned(fitting).modes(test))


def _tightest_ledger(trained: Trained, fitting: world.Actions) -> Trained:
    """Under a tighter cap no λ meets the budget, and the comparison would not be at equal cost."""

    def meets_budget(cap: float) -> bool:
        modes = trained.changed(ledger=cap).tuned(fitting).modes(fitting)
        return bool(COMPUTE[modes].mean() <= policies.BUDGET)

    return trained.changed(ledger=LEDGERS[bisect_left(LEDGERS, True, key=meets_budget)])


def _stress(trained: Trained, test: world.Actions) -> Iterator[Row]:
    """The world changes after tuning."""
    halved_p = trained._replace(levels=[level / 2 for level in trained.levels])
    yield "stress", "p halved", measure(test, halved_p.modes(test))
    yield "stress", "c halved", measure(test, trained.modes(test._replace(seen_c=test.seen_c / 2)))
    yield "stress", "effectiveness halved", measure(test, trained.modes(test), (1 + GAMMA) / 2)


def _intent(trained: Trained, test: world.Actions, random: np.random.Generator) -> Iterator[Row]:
    ambiguity, wrong = world.draw_intent(random, test)
    modes = trained.modes(test)
    for name, limit in (("never clarify", 1.0), ("clarify over 0.2", 0.2)):
        asked = policies.clarifies(ambiguity, trained.policy._replace(ambiguity=limit))
        hsr = measure(test, modes, also_failed=wrong & ~asked)["hsr"]
        yield "intent", name, {"hsr": hsr, "asked": float(asked.mean())}


def _ledger(trained: Trained, test: world.Actions) -> Iterator[Row]:
    """The ledger's premise is that r never understates the true p·c."""
    true = test.p * test.c
    for budget in (0.04, 0.08):
        direct = trained.changed(ledger=budget).modes(test) == DIRECT
        harm = (true * direct).sum(axis=1)
        found = {
            "understated": float((trained.risk(test) < true)[direct].mean()),
            "overshoot": float(np.maximum(harm / budget - 1, 0).mean()),
        }
        yield "ledger", f"budget {budget}", found


def _threshold(
    name: str, free: Trained, unseen: world.Actions, test: world.Actions, epsilon: float
) -> Row:
    certificate = certificate_for(free, unseen, epsilon)
    modes = free.under(certificate).modes(test)
    risk = true_risk(test, modes)
    found = {
        "certified": float(certificate.threshold is not None),
        "binds": float((modes != free.modes(test)).any()),
        "coverage": float((modes == DIRECT).mean()),
        "risk": risk,
        "cost": float(COMPUTE[modes].mean()),
        "violated": float(risk > epsilon),
    }
    return "threshold", name, found


def _scores(raw: Array, calibrated: Array, failed: Array) -> Row:
    before, after = quality(raw, failed), quality(calibrated, failed)
    found = {"ece_drop": 1 - after.ece / before.ece, "brier_drop": 1 - after.brier / before.brier}
    return "calibration", "isotonic", found


def certification_study(seeds: int, epsilon: float, records: int) -> list[tuple[bool, float]]:
    """For each of many calibrations: was a τ certified, and the true risk of its direct actions."""
    population = world.draw(np.random.default_rng([1, 0]), TEST)
    results = []
    for seed in range(seeds):
        random = np.random.default_rng([2, seed])
        free = train(world.draw(random, FITTING))
        certificate = certificate_for(free, world.draw(random, records // world.LENGTH), epsilon)
        modes = free.under(certificate).modes(population)
        results.append((certificate.threshold is not None, true_risk(population, modes)))
    return results
