"""One budget over all jobs. Each run gets an even share of what is neither spent nor promised."""

from collections.abc import Collection, Mapping

from casel.agents.batch.plan import Plan
from casel.agents.batch.records import Record
from casel.agents.runs.budget import cost_limit
from casel.harness.settings.run import RunSettings


def caps(plan: Plan) -> dict[str, float]:
    given = {"tokens": plan.max_tokens, "cost": plan.max_cost}
    return {unit: cap for unit, cap in given.items() if cap is not None}


def own_limits(settings: RunSettings) -> dict[str, float]:
    return {"tokens": settings.max_tokens, "cost": cost_limit(settings)}


def total(records: Collection[Record], unit: str) -> float:
    """A lost attempt may have spent all that it was allowed, so that counts too."""
    return sum(record.spent.get(unit, 0) + record.held.get(unit, 0) for record in records)


def limits(
    plan: Plan, records: Collection[Record], record: Record, own: Mapping[str, float], sharers: int
) -> dict[str, float]:
    """The totals that one run may reach. Its own casel.toml is never overruled upwards."""
    # A run remembers the limit that it was last given, so a cap that is gone must be lifted.
    found = {unit: own[unit] for unit in record.held}
    for unit, cap in caps(plan).items():
        share = max(cap - total(records, unit), 0) / sharers
        if unit == "tokens":
            share = int(share)
        found[unit] = min(record.spent.get(unit, 0) + share, own[unit])
    return found
