import random

import pytest

from casel.agents.state import Progress, RunState, Work
from casel.agents.team import schedule
from casel.agents.team.roles import load_roles
from casel.harness.settings.run import Milestone

ROLES = load_roles({})


def state(closed=0, total=5, **fields):
    milestones = [
        Progress(milestone=Milestone(f"m{n}", "goal"), status="closed" if n < closed else "open")
        for n in range(total)
    ]
    return RunState(id="r", started=0, milestones=milestones, **fields)


def passes(run):
    order = []
    while role := schedule.next_role(run, ROLES):
        order.append(role.name)
        schedule.end_pass(run, role)
    return order


@pytest.mark.parametrize(
    ("run", "joined"),
    [
        (state(written=["a"]), ""),
        (state(written=["a", "b"]), "reviewer"),
        (state(written=["a", "b", "c"]), "reviewer tester"),
        (state(questions=["?"]), "architect"),
        (state(closed=1), "reviewer"),
        (state(closed=2), "reviewer tester"),
        (state(closed=3), "reviewer tester docs"),
        (state(closed=4), "reviewer tester docs release"),
        (state(total=1), "release"),
    ],
)
def test_thresholds(run, joined):
    found = {name for name, role in ROLES.items() if schedule.reason_to_join(role, run)}
    assert found == {"founder", *joined.split()}


def test_a_milestone_is_a_sequence_of_passes():
    run = state(closed=4, roles=list(ROLES), work=Work(changed=["a"]), questions=["?"])
    assert passes(run) == ["architect", "founder", "tester", "docs", "release", "reviewer"]
    schedule.send_back(run, ROLES, "no")
    assert passes(run) == ["founder", "release", "reviewer"]


def test_nobody_acts_before_there_is_something_to_act_on():
    team = ["founder", "tester", "reviewer", "architect"]
    assert passes(state(roles=team)) == ["founder"]
    assert passes(state(roles=team, work=Work(changed=["a"]), broken="red")) == ["founder"]


def test_the_last_milestone_is_the_release_roles_only_if_it_is_played():
    assert schedule.closers(state(closed=4, roles=list(ROLES)), ROLES) == ["release"]
    assert schedule.closers(state(closed=3, roles=list(ROLES)), ROLES) == ["founder"]
    assert schedule.closers(state(closed=4, roles=["founder"]), ROLES) == ["founder"]


def test_for_any_team_the_choice_is_pure_and_the_reviewer_sees_the_work_last():
    chance = random.Random(1)
    for _ in range(200):
        team = [name for name in ROLES if name == "founder" or chance.random() < 0.6]
        run = state(chance.randrange(5), roles=team, work=Work(changed=["a"]))
        before = run.model_copy(deep=True)
        schedule.next_role(run, ROLES)
        assert run == before
        order = passes(run)
        assert sorted(order) == sorted(set(team) - {"architect"})
        assert "reviewer" not in order[:-1]
