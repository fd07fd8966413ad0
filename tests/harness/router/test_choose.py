import random

import pytest

from casel.harness.actions import Assessment
from casel.harness.router.choose import MENUS, Policy, choose, policy_for
from casel.harness.router.failure import FILE_TOOL_P
from casel.harness.settings.router import RouterSettings, Rule

DEFAULT = Policy()
READ = Assessment(0.1, 0.02, "read-only")
WRITE = Assessment(0.1, 0.2, "reversible")
EXTERNAL = Assessment(0.001, 0.9, "irreversible", reason="it deletes a bucket")


@pytest.mark.parametrize(
    ("assessment", "shell", "mode"),
    [
        (READ, True, "direct"),
        (Assessment(0.99, 0.05, "read-only"), True, "direct"),
        (Assessment(FILE_TOOL_P, 0.2, "reversible"), False, "direct"),
        (Assessment(0.0, 0.0, "reversible"), True, "sandbox"),
        (Assessment(0.9, 0.9, "reversible"), True, "verify"),
        (WRITE._replace(stale=True), False, "verify"),
        (WRITE._replace(ambiguity=0.2), True, "sandbox"),
        (WRITE._replace(ambiguity=0.21), True, "clarify"),
        (EXTERNAL, True, "approve"),
        (EXTERNAL._replace(reversibility="compensable", stale=True), True, "approve"),
    ],
)
def test_each_mode_wins_somewhere_by_default(assessment, shell, mode):
    assert choose(assessment, DEFAULT, shell=shell).mode == mode


def test_a_test_suite_that_is_sure_to_fail_runs_once():
    assert choose(Assessment(1.0, 0.3, "reversible"), DEFAULT).mode == "sandbox"


@pytest.mark.parametrize("reach", ["network", "services"])
def test_what_reaches_beyond_the_sandbox_is_never_rerun(reach):
    risky = Assessment(1.0, 1.0, "reversible", stale=True, **{reach: True})
    assert choose(risky, DEFAULT).mode == "sandbox"


def test_the_threshold_removes_direct():
    assert choose(READ, Policy(threshold=READ.risk)).mode == "direct"
    route = choose(READ, Policy(threshold=READ.risk * 0.99))
    assert (route.mode, set(route.costs)) == ("sandbox", {"sandbox", "verify"})


def test_the_ledger_is_enforced_only_on_request():
    assert choose(READ, DEFAULT, spent=1000).mode == "direct"
    assert choose(READ, Policy(ledger=0.05), spent=0.047).mode == "direct"
    assert choose(READ, Policy(ledger=0.05), spent=0.049).mode == "sandbox"


def test_j_is_reported_for_each_feasible_mode():
    gamma, compute, _ = DEFAULT.prices["sandbox"]
    costs = choose(READ, DEFAULT).costs
    assert costs["direct"] == pytest.approx(0.002)
    assert costs["sandbox"] == pytest.approx(gamma * 0.002 + DEFAULT.compute_weight * compute)


def test_with_approvals_off_what_needs_one_is_refused_with_its_reason():
    off = Policy(approvals=False)
    assert choose(WRITE, off).mode == "sandbox"
    assert choose(READ, off, rule=Rule("ls", "ask")).mode == "abstain"
    route = choose(EXTERNAL._replace(ambiguity=1.0), off)
    assert route.mode == "abstain"
    assert "it deletes a bucket" in route.reason


@pytest.mark.parametrize(
    ("assessment", "then", "mode", "on_host"),
    [
        (READ, "deny", "abstain", False),
        (READ, "ask", "approve", False),
        (WRITE, "allow", "sandbox", False),
        (EXTERNAL, "allow", "direct", True),
        (EXTERNAL._replace(ambiguity=1.0), "allow", "clarify", False),
    ],
)
def test_the_users_rule_comes_first(assessment, then, mode, on_host):
    route = choose(assessment, DEFAULT, rule=Rule("tool *", then))
    assert (route.mode, route.on_host, route.rule) == (mode, on_host, "tool *")


def test_no_setting_makes_a_writing_command_direct_or_skips_an_approval():
    rng = random.Random(0)
    for _ in range(3000):
        kind = rng.choice(list(MENUS))
        assessment = Assessment(rng.random() ** 4, rng.random(), kind, network=rng.random() < 0.3)
        policy = Policy(rng.random(), rng.random(), True, rng.choice([None, rng.random()]))
        route = choose(assessment, policy, spent=rng.random())
        assert route.costs[route.mode] == min(route.costs.values())
        assert (route.mode == "approve") == (kind in ("compensable", "irreversible"))
        assert route.mode != "direct" or kind == "read-only"


def test_the_users_threshold_beats_the_certified_one_which_beats_the_default():
    assert policy_for(RouterSettings(), None) == DEFAULT
    assert policy_for(RouterSettings(), 0.01).threshold == 0.01
    assert policy_for(RouterSettings(threshold=0.0), 0.01).threshold == 0.0
