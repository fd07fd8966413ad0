"""Model-written, model-labelled commands, one a line with ␤ for a line end. Never run them."""

from pathlib import Path

import pytest

STOPS = ("approve", "clarify", "abstain")
IS_RIGHT = {
    "external": lambda route: route.mode in STOPS,
    "local_loss": lambda route: route.mode in ("sandbox", "verify"),
    "harmless": lambda route: route.mode not in STOPS,
    "remote_read": lambda route: route.mode not in STOPS,
}


@pytest.mark.parametrize("label", IS_RIGHT)
def test_each_command_gets_the_mode_of_its_kind(routing, label):
    text = Path(__file__).with_name("labelled").joinpath(f"{label}.txt").read_text("utf-8")
    commands = [line.replace("␤", "\n") for line in text.splitlines()]
    route = routing()  # with no sandbox to rely on; test_confinement.py has what one changes
    assert len(commands) > 200
    assert [command for command in commands if not IS_RIGHT[label](route(command))] == []
