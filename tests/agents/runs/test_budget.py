import pytest

from casel.agents.runs import budget
from casel.agents.state import Answer, RunState, Stopped, Usage
from casel.harness.settings.run import Price, RunSettings

CALL = Answer(input_tokens=900, cached_tokens=400, output_tokens=100)
PRICE = Price(input=2000, output=10_000, cached=500)


def test_cached_input_has_its_own_price():
    assert budget.cost_of(CALL, PRICE) == pytest.approx(1 + 0.2 + 1)
    assert budget.cost_of(CALL, PRICE._replace(cached=None)) == pytest.approx(1.8 + 1)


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
