"""Count what a run spends, and stop it before a call that could pass a limit."""

from casel.agents.state import Answer, RunState, Stop, Stopped, Usage
from casel.harness.settings.run import Price, RunSettings

LIMITS: dict[Stop, type[int] | type[float]] = {
    "max_turns": int,
    "max_tokens": int,
    "max_cost": float,
    "max_minutes": float,
    "max_attempts": int,
}
DEFAULT_COST = 20.0


def flag(limit: str) -> str:
    return "--" + limit.replace("_", "-")


def cost_limit(limits: RunSettings) -> float:
    return DEFAULT_COST if limits.max_cost is None else limits.max_cost


def cost_of(answer: Answer, price: Price | None) -> float:
    if price is None:
        return 0.0
    cached = price.input if price.cached is None else price.cached
    fresh = answer.input_tokens - answer.cached_tokens
    total = fresh * price.input + answer.cached_tokens * cached
    return (total + answer.output_tokens * price.output) / 1e6


def charge(usage: Usage, answer: Answer, price: Price | None) -> None:
    usage.turns += 1
    usage.input_tokens += answer.input_tokens
    usage.output_tokens += answer.output_tokens
    usage.cached_tokens += answer.cached_tokens
    usage.tokens = usage.input_tokens + usage.output_tokens
    usage.cost += cost_of(answer, price)


def seconds_left(usage: Usage, limits: RunSettings) -> float:
    return limits.max_minutes * 60 - usage.seconds


def check(state: RunState, limits: RunSettings, most: Answer, price: Price | None) -> None:
    """`most` is the largest answer that the next call could be billed for."""
    usage = state.usage
    max_cost = cost_limit(limits)
    tokens = most.input_tokens + most.output_tokens
    if usage.turns >= limits.max_turns:
        raise spent("max_turns", f"{usage.turns:,} of {limits.max_turns:,} turns are spent")
    if seconds_left(usage, limits) <= 0:
        raise out_of_time(limits)
    if usage.tokens + tokens > limits.max_tokens:
        used = f"{usage.tokens:,} of {limits.max_tokens:,} tokens are spent"
        raise spent("max_tokens", f"{used}, and the next call could take {tokens:,}")
    if usage.cost + cost_of(most, price) > max_cost:
        used = f"{usage.cost:.4g} of {max_cost:g} is spent"
        raise spent("max_cost", f"{used}, and the next call could cost {cost_of(most, price):.4g}")


def out_of_time(limits: RunSettings) -> Stopped:
    return spent("max_minutes", f"all {limits.max_minutes:g} minutes are spent")


def spent(limit: Stop, detail: str) -> Stopped:
    return Stopped(limit, f"{detail}; raise the total with `casel resume {flag(limit)} N`")
