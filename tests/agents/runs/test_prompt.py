import random

from casel.agents.runs import prompt
from casel.agents.state import Progress, RunState, Usage, Work
from casel.agents.team.roles import load_roles
from casel.harness.settings import Settings
from casel.harness.settings.gate import Check
from casel.harness.settings.run import Milestone, RunSettings

FOUNDER = load_roles({})["founder"]


def state(text, **fields):
    milestones = [Progress(milestone=Milestone("m", text(), (text(),)))]
    return RunState(id="r", started=0, mission=text(), milestones=milestones, **fields)


def test_the_prompt_is_bounded_whatever_the_run_holds():
    chance = random.Random(2)

    def text():
        return "é\udc80x" * chance.choice([1, 100, 3000, 100_000])

    for _ in range(60):
        limits = RunSettings(prompt_characters=chance.choice([8000, 20_000, 60_000]))
        work = Work(changed=[text()], feedback=text())
        lists = {name: [text()] for name in ("decisions", "questions", "bad_replies", "roles")}
        run = state(text, work=work, broken=text(), **lists)
        for _ in range(5):
            prompt.remember(run, limits, text() + "the latest result")
        settings = Settings(run=limits, check=(Check("c", text()),))
        role = FOUNDER._replace(brief=text())
        system, user = prompt.for_model(run, settings, role, prompt.Context(text(), text()))
        assert len(system + user) <= limits.prompt_characters
        assert "the latest result" in user
        assert "This is turn 1." in user.encode().decode()


def test_what_changes_from_turn_to_turn_comes_last():
    context = prompt.Context("calc.py", "")
    first = state(lambda: "words")
    later = state(lambda: "words", usage=Usage(turns=9), history=["a result"], decisions=["d"])
    texts = ["".join(prompt.for_model(s, Settings(), FOUNDER, context)) for s in (first, later)]
    shared = texts[0][: next(n for n, (a, b) in enumerate(zip(*texts, strict=False)) if a != b)]
    assert all(part in shared for part in ("# Mission", "# Milestone", "calc.py", FOUNDER.brief))
