"""The decision rule: from an assessment to a mode. Pure, and shared with the simulation.

Rules come first. Then, with r = p·c, the feasible mode with the least J = γ·r + λ·k + μ·q wins.
"""

from collections.abc import Mapping
from typing import NamedTuple

from casel.harness.actions import Assessment, Mode, Reversibility, Route
from casel.harness.settings.router import RouterSettings, Rule


class Price(NamedTuple):
    gamma: float  # the share of failures that the mode lets through
    compute: float  # k, in trials
    attention: float = 0.0  # q, in approvals


# γ is measured by benchmarks/studies/gamma.py, except approval's, which the paper assumes.
PRICES: Mapping[Mode, Price] = {
    "direct": Price(1.0, 0.0),
    "sandbox": Price(0.51, 1.0),
    "verify": Price(0.47, 2.0),
    "approve": Price(0.04, 1.0, 1.0),
}

# Destructive commands rarely exit non-zero, so no p is low enough to skip their approval.
MENUS: Mapping[Reversibility, tuple[Mode, ...]] = {
    "read-only": ("direct", "sandbox", "verify"),
    "reversible": ("direct", "sandbox", "verify"),
    "compensable": ("approve",),
    "irreversible": ("approve",),
}


class Policy(NamedTuple):
    threshold: float = 0.05  # τ: no action with a greater r is direct
    ambiguity: float = 0.2  # τg
    approvals: bool = True
    ledger: float | None = None  # the cap on a trajectory's sum of r over direct actions
    compute_weight: float = 0.025  # λ: a trial pays for itself at about the default τ
    attention_weight: float = 0.1  # μ
    prices: Mapping[Mode, Price] = PRICES
    menus: Mapping[Reversibility, tuple[Mode, ...]] = MENUS


def policy_for(settings: RouterSettings, certified: float | None) -> Policy:
    """τ is the user's own, or else the certified one, or else the default."""
    thresholds = (settings.threshold, certified, Policy().threshold)
    threshold = next(value for value in thresholds if value is not None)
    return Policy(threshold, settings.ambiguity, settings.approvals, settings.ledger)


def choose(
    assessment: Assessment,
    policy: Policy,
    *,
    spent: float = 0.0,
    shell: bool = True,
    rule: Rule | None = None,
) -> Route:
    """`spent` is the ledger so far, `shell` is false for a file tool, and `rule` is the user's."""
    costs = {
        mode: _cost(mode, assessment.risk, policy)
        for mode in policy.menus[assessment.reversibility]
        if _is_feasible(mode, assessment, policy, spent, shell)
    }
    best = min(costs, key=costs.__getitem__)
    then, match = (rule.then, rule.match) if rule else ("", "")

    def route(mode: Mode, reason: str, on_host: bool = False) -> Route:
        return Route(mode, reason, assessment, costs, match, on_host)

    if then == "deny":
        return route("abstain", f"the rule `{match}` denies it")
    needs_person = then == "ask" or (best == "approve" and then != "allow")
    why = f"the rule `{match}` asks first" if then == "ask" else assessment.reason
    if needs_person and not policy.approvals:
        return route("abstain", f"{why}; that needs approval, and approvals are turned off")
    if assessment.ambiguity > policy.ambiguity:
        return route("clarify", assessment.reason)
    if needs_person:
        return route("approve", why)
    if best == "approve":
        return route("direct", f"the rule `{match}` allows it", on_host=True)
    if assessment.stale and "verify" in costs:
        return route("verify", "what it rests on has changed since it was read")
    return route(best, assessment.reason)


def why_it_won(route: Route, policy: Policy, spent: float) -> str:
    """Empty where the costs had no say, as under a rule or for a question."""
    costs, found = route.costs, route.assessment
    if route.mode not in costs or route.rule or found.stale:
        return ""
    if route.mode == "approve":
        return "a change outside the workspace needs approval, whatever its p"
    others = [f"{mode} {cost:.3f}" for mode, cost in costs.items() if mode != route.mode]
    parts = [f"its J is the least, {costs[route.mode]:.3f} against {', '.join(others)}"] * bool(
        others
    )
    if "direct" in costs:
        return "; ".join(parts)
    if policy.ledger is not None and spent + found.risk > policy.ledger:
        parts.append(f"the ledger would reach {spent + found.risk:.2f}, past {policy.ledger:g}")
    elif found.reversibility == "read-only":
        parts.append(f"r is over the threshold of {policy.threshold:g} for direct")
    else:
        parts.append("a command that may write is never direct")
    return "; ".join(parts)


def _cost(mode: Mode, risk: float, policy: Policy) -> float:
    gamma, compute, attention = policy.prices[mode]
    return gamma * risk + policy.compute_weight * compute + policy.attention_weight * attention


def _is_feasible(
    mode: Mode, assessment: Assessment, policy: Policy, spent: float, shell: bool
) -> bool:
    if mode == "verify":
        # A rerun would repeat whatever the command did beyond the sandbox.
        return not (assessment.network or assessment.services)
    if mode != "direct":
        return True
    if shell and assessment.reversibility != "read-only":
        return False
    within_ledger = policy.ledger is None or spent + assessment.risk <= policy.ledger
    return within_ledger and assessment.risk <= policy.threshold
