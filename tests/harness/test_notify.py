import json
import os
from pathlib import Path

import pytest

from casel.harness import home as casel_home
from casel.harness.actions import Action, Request
from casel.harness.notify import send, start
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import CaselError
from support import casel, repository, wait_for

NASTY = "-e $(touch ran) `touch ran`; '\"\x1b[2J\n\udcff"
REQUEST = Request("3fa9c1d2", "question", NASTY, "unclear")


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "app", {"a.txt": "one\n"})


def set_command(value):
    path = Path(casel_home.user_settings_file())
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"\ufeffnotify = {json.dumps(value)}\r\n")
    return path.parent


def test_the_text_is_data_and_nothing_of_the_workspace_is_run(root, monkeypatch):
    (root / "cat").write_text("#!/bin/sh\ntouch ran\n")
    (root / "cat").chmod(0o755)
    monkeypatch.setenv("PATH", f"{root}:.", prepend=":")
    state = set_command('cat > given; printf %s "$CASEL_TEXT" > text')
    assert send.send(REQUEST, str(root))
    given = json.loads((state / "given").read_text())
    assert given["text"] == (state / "text").read_text()
    assert "$(touch ran)" in given["summary"] and given["summary"].isprintable()
    assert (given["next"], given["worktree"]) == ("casel answer 3fa9c1d2 TEXT", str(root))
    assert not (state / "ran").exists()

    for command, cause in [
        ([f"{root}/cat"], "an agent in"),
        (f"sh {root}/cat", "an agent in"),
        (["no-such-program"], "cannot be started"),
        ("echo no bus >&2; exit 3", r"status 3 \(no bus\)"),
        (7, "`notify` should be"),
    ]:
        set_command(command)
        with pytest.raises(CaselError, match=cause):
            send.send(REQUEST, str(root))
    set_command("sleep 60")
    with pytest.raises(CaselError, match="stopped after"):
        send.send(REQUEST, str(root), seconds=0.05)


@pytest.mark.parametrize("text", ['notify = "x"', '[router]\nnotify = "x"', "[notify]\nrun = 1"])
def test_a_project_cannot_set_it(root, text):
    (root / "casel.toml").write_text(text)
    with pytest.raises(CaselError, match=f"no project may set it.*{os.environ['CASEL_HOME']}"):
        Workspace.open(root).execute("true")


@pytest.mark.slow
def test_it_runs_once_for_what_waits_is_not_waited_for_and_its_failure_shows(root):
    state = set_command("cat >> given; read -r _ < release; echo no bus >&2; exit 3")
    os.mkfifo(state / "release")
    workspace = Workspace.open(root)
    action = Action(command="true", on_host=True)
    workspace.execute(action, confirm=lambda _: False)
    held = workspace.execute(action)  # returns while the command is blocked
    start.announce(workspace.journal, str(root), held.id)
    (state / "release").write_text("\n")
    wait_for(lambda: any(event.kind == "notify" for event in workspace.journal.events()))
    assert json.loads((state / "given").read_text())["id"] == held.id
    assert "status 3 (no bus)" in casel(root, "pending").stderr

    set_command("true")
    assert casel(root, "notify").returncode == 0
    assert "notify" not in casel(root, "pending").stderr
