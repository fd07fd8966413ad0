import pytest

from casel.harness.actions import Action, Situation
from casel.harness.router.route import Router
from casel.harness.settings import Settings
from casel.harness.settings.validate import read_toml


@pytest.fixture
def situation(tmp_path, home):
    (tmp_path / "work").mkdir()
    return Situation(str(tmp_path / "work"), {"HOME": str(home)})


@pytest.fixture
def routing(tmp_path, situation):
    """From the text of a casel.toml to a function that routes a command. Nothing is run."""

    def with_settings(text=""):
        router = Router(read_toml(Settings, text.encode(), "casel.toml"), str(tmp_path))
        return lambda command, **known: router.route(
            Action(command=command), situation._replace(**known)
        )

    return with_settings
