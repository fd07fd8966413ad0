"""Count what a run spends, and stop it before a call that could pass a limit."""

import math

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
CACHE_WRITE = 1.25  # times the price of input
SHORT_REPLY = 8192  # near the end of a budget, the cap on a reply is lowered this far
SURE_TURNS = 2  # of each pass, whatever the side roles have used: one to look, and one to act
SURE_RESULTS = 24_000  # characters of one such turn


def flag(limit: str) -> str:
    return "--" + limit.replace("_", "-")


def cost_limit(limits: RunSettings) -> float:
    return DEFAULT_COST if limits.max_cost is None else limits.max_cost


def cost_of(answer: Answer, price: Price | None) -> float:
    if price is None:
        return 0.0
    cached = price.input if price.cached is None else price.cached
    write = price.input * CACHE_WRITE if price.cache_write is None else price.cache_write
    fresh = answer.input_tokens - answer.cached_tokens - answer.cache_write_tokens
    total = fresh * price.input + answer.cached_tokens * cached + answer.cache_write_tokens * write
    return (total + answer.output_tokens * price.output) / 1e6


def charge(usage: Usage, answer: Answer, price: Price | None) -> None:
    usage.turns += 1
    usage.input_tokens += answer.input_tokens
    usage.output_tokens += answer.output_tokens
    usage.cached_tokens += answer.cached_tokens
    usage.cache_write_tokens += answer.cache_write_tokens
    usage.reasoning_tokens += answer.reasoning_tokens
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


def reply_cap(
    state: RunState, limits: RunSettings, sent: int, cap: int, price: Price | None
) -> int:
    """The longest reply up to `cap` that the budgets allow, after `sent` tokens of input."""
    most, usage = Answer(input_tokens=sent, cache_write_tokens=sent), state.usage
    if price and price.cache_write is not None and price.cache_write < price.input:
        most.cache_write_tokens = 0
    left = float(limits.max_tokens - usage.tokens - sent)
    if price and price.output:
        money = cost_limit(limits) - usage.cost - cost_of(most, price)
        left = min(left, money * 1e6 / price.output - 1)
    most.output_tokens = int(min(cap, max(left, SHORT_REPLY)))
    check(state, limits, most, price)
    return most.output_tokens


def is_share_spent(state: RunState, limits: RunSettings, role: str, sent: int) -> bool:
    """Whether a side role's next turn, which sends about `sent` tokens, must be its last."""
    usage = state.usage
    if usage.tokens == usage.side_tokens:  # what the founder spends is not known
        return False
    if state.work.turns.get(role, 0) + 1 < SURE_TURNS:
        return False
    return usage.side_tokens + 2 * sent > limits.side_share * (usage.tokens + 2 * sent)


def side_room(usage: Usage, limits: RunSettings) -> float:
    """The characters that the results of one turn of a side role may add to its next request."""
    founders = usage.tokens - usage.side_tokens
    if not founders or limits.side_share >= 1:
        return math.inf
    tokens = founders * limits.side_share / (1 - limits.side_share) - usage.side_tokens
    return max(3 * tokens, SURE_RESULTS)


def out_of_time(limits: RunSettings) -> Stopped:
    return spent("max_minutes", f"all {limits.max_minutes:g} minutes are spent")


def spent(limit: Stop, detail: str) -> Stopped:
    return Stopped(limit, f"{detail}; raise the total with `casel resume {flag(limit)} N`")
