import random

from casel.agents.runs import prompt
from casel.agents.state import Progress, RunState, Work
from casel.agents.team.roles import load_roles
from casel.harness.settings import Settings
from casel.harness.settings.gate import Check
from casel.harness.settings.run import Milestone, RunSettings

ROLES = load_roles({})


def state(text, **fields):
    milestones = [Progress(milestone=Milestone("m", text(), (text(),)))]
    return RunState(id="r", started=0, mission=text(), milestones=milestones, **fields)


def test_a_brief_leaves_room_for_turns_whatever_the_run_holds():
    chance = random.Random(2)

    def text():
        return "é\udc80x" * chance.choice([1, 100, 3000, 100_000])

    for _ in range(60):
        limits = RunSettings(prompt_characters=chance.choice([8000, 20_000, None]))
        lists = {name: [text()] for name in ("decisions", "questions")}
        run = state(text, work=Work(feedback=text()), broken=text(), **lists)
        settings = Settings(run=limits, check=(Check("c", text()),))
        role = chance.choice([*ROLES.values()])._replace(brief=text())
        parts = prompt.opening(run, settings, role, prompt.Context(text(), text(), text()))
        parts += [*prompt.brief(run, settings, role, []), prompt.checks_now(run, limits)]
        assert len("".join(map(str, parts))) <= prompt.room(run, limits) * 3 // 4


def test_a_role_is_told_what_the_present_roles_own():
    team = [ROLES["founder"], ROLES["release"]]
    told = "".join(map(str, prompt.brief(state(lambda: "x"), Settings(), team[0], team)))
    assert ("/CHANGELOG*" in told, "casel.toml" in told, "/docs/" in told) == (True, True, False)


def test_a_lock_file_does_not_crowd_the_code_out_of_the_diff():
    lock = "+a package\n" * 50_000
    diff = f"diff --git a\n{lock}diff --git b\n+the code\ndiff --git c\n{lock}"
    context = prompt.Context("", "", diff)
    parts = prompt.opening(state(lambda: "x"), Settings(), ROLES["reviewer"], context)
    assert "diff --git b\n+the code\ndiff --git c" in str(parts[-1])
