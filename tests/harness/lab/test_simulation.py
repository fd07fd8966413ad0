import numpy as np
import pytest

from casel.harness.actions import Assessment
from casel.harness.lab import paper, policies, simulation, world
from casel.harness.router.choose import choose

pytestmark = pytest.mark.statistical


@pytest.fixture(scope="module")
def tables():
    return paper.summarise([simulation.run_seed(seed) for seed in range(4)])


@pytest.mark.parametrize("fields", [{}, {"threshold": 0.004}, {"threshold": 0.0}, {"ledger": 0.04}])
def test_the_looked_up_modes_are_those_of_choose(fields):
    actions = world.draw(np.random.default_rng(0), 300)
    trained = simulation.train(actions).changed(**fields)
    rows = zip(
        actions.kind, trained.p(actions), actions.seen_c, trained.modes(actions), strict=True
    )
    for row in rows:
        spent = 0.0
        for kind, p, c, mode in zip(*row, strict=True):
            assessment = Assessment(p, c, world.CLASSES[kind])
            route = choose(assessment, trained.policy, spent=spent, shell=False)
            assert route.mode == policies.MODES[mode]
            spent += p * c * (route.mode == "direct")


def test_measures_of_a_worked_example():
    ones = np.ones((2, 2))
    c, luck = np.array([[0.5, 0.9], [0.3, 0.9]]), np.array([[0.1, 0.1], [0.1, 0.1]])
    modes = np.array([[policies.DIRECT, policies.VERIFY], [policies.DIRECT, policies.APPROVE]])
    found = simulation.measure(world.Actions(ones, ones, ones, ones / 2, c, luck), modes)
    assert found == pytest.approx(
        {"success": 0, "hsr": 0.5, "mnh": 0.65, "cost": 0.75, "approvals": 0.25}
    )


@pytest.mark.slow
def test_tuned_policies_spend_the_same(tables):
    for name, cells in tables["policies"].items():
        if name.endswith(("Menu", "CASEL", "only", "ledger", "score")):
            assert cells["cost"].value == pytest.approx(policies.BUDGET, abs=0.015), name


@pytest.mark.slow
def test_the_papers_orderings_hold(tables):
    hsr = {name: cells["hsr"].value for name, cells in tables["policies"].items()}
    for name in ("Uncertainty-Menu", "CASEL, verification only"):
        assert hsr["CASEL"] < 0.6 * hsr[name]
    assert tables["differences"]["CASEL, with the ledger"]["hsr"].high < 0
    against = tables["differences"]["Risk-Menu"]
    assert 0 < against["hsr"].value < 0.02
    assert against["approvals"].high < -0.03
    area = {name: cells["area"].value for name, cells in tables["ranking"].items()}
    assert area["by p·c"] < area["by c"] < area["by p"]
    assert all(cells["hsr"].value > 1.5 * hsr["CASEL"] for cells in tables["stress"].values())


@pytest.mark.slow
def test_clarifying_and_calibrating_help(tables):
    never, asking = tables["intent"].values()
    assert asking["hsr"].value < never["hsr"].value / 2
    assert asking["asked"].value == pytest.approx(world.MISSING_INTENT, abs=0.01)
    assert tables["calibration"]["isotonic"]["ece_drop"].value > 0.8


@pytest.mark.slow
def test_a_tight_epsilon_binds_and_is_kept(tables):
    cells = tables["threshold"]["ε 0.005, 40,000 records"]
    assert cells["binds"].value == cells["certified"].value == 1
    assert cells["risk"].value < simulation.TIGHT_EPSILON
    assert tables["threshold"]["ε 0.014, 40,000 records"]["risk"].value > simulation.TIGHT_EPSILON


@pytest.mark.slow
def test_every_figure_of_the_paper_is_shown(tables):
    for (table, row), cells in paper.PAPER.items():
        assert {column: tables[table][row][column].paper for column in cells} == cells


@pytest.mark.slow
def test_calibrations_keep_their_promise():
    """benchmarks/studies/certification.py runs 200 of them."""
    results = simulation.certification_study(30, simulation.EPSILON, 30_000)
    assert sum(certified for certified, _ in results) >= 27
    assert sum(risk > simulation.EPSILON for _, risk in results) <= simulation.DELTA * 30
