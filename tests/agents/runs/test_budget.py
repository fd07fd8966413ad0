import pytest

from casel.agents.runs import budget
from casel.agents.state import Answer, RunState, Stopped, Usage
from casel.harness.settings.run import Price, RunSettings

CALL = Answer(input_tokens=900, cached_tokens=400, output_tokens=100)
PRICE = Price(input=2000, output=10_000, cached=500)


def test_cached_input_has_its_own_price():
    assert budget.cost_of(CALL, PRICE) == pytest.approx(1 + 0.2 + 1)
    assert budget.cost_of(CALL, PRICE._replace(cached=None)) == pytest.approx(1.8 + 1)
    written = CALL.model_copy(update={"cache_write_tokens": 500})
    assert budget.cost_of(written, PRICE) == pytest.approx(1.25 + 0.2 + 1)
    assert budget.cost_of(written, PRICE._replace(cache_write=4000)) == pytest.approx(2 + 0.2 + 1)


@pytest.mark.parametrize(
    ("limits", "cap"),
    [
        (RunSettings(), 32_000),
        (RunSettings(max_tokens=20_000), 19_000),
        (RunSettings(max_cost=0.1025), 10_000),
    ],
)
def test_a_small_budget_shortens_the_reply_before_it_stops_the_run(limits, cap):
    state, price = RunState(id="r", started=0, milestones=[]), Price(input=2, output=10)
    assert budget.reply_cap(state, limits, 1000, 32_000, price) == pytest.approx(cap, abs=2)
    with pytest.raises(Stopped):
        budget.reply_cap(state, limits._replace(max_tokens=9000), 1000, 32_000, price)


@pytest.mark.parametrize(
    ("limits", "why", "calls"),
    [
        (RunSettings(max_turns=3), "max_turns", 3),
        (RunSettings(max_tokens=2999), "max_tokens", 2),
        (RunSettings(max_cost=4.5), "max_cost", 2),
        (RunSettings(max_cost=0), "max_cost", 0),
        (RunSettings(), "max_cost", 9),
        (RunSettings(max_minutes=0.5), "max_minutes", 0),
    ],
)
def test_a_run_stops_before_the_call_that_could_pass_a_limit(limits, why, calls):
    state = RunState(id="r", started=0, milestones=[], usage=Usage(seconds=30))
    with pytest.raises(Stopped, match=budget.flag(why)) as stop:
        while True:
            budget.check(state, limits, CALL, PRICE)
            budget.charge(state.usage, CALL, PRICE)
    assert (stop.value.why, state.usage.turns, state.usage.tokens) == (why, calls, 1000 * calls)
