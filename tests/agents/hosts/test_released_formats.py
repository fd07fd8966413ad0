"""The hooks that the released `install` wrote, and the tickets that its hook wrote, still work."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from casel.agents.hosts import ticket
from casel.agents.hosts.ticket import Ticket
from support import casel

GOLDEN = Path(__file__).with_name("golden")
FILES = {
    "claude": {".claude/settings.json": "claude.json"},
    "codex": {".codex/hooks.json": "codex.json", ".codex/rules/casel.rules": "casel.rules"},
}


def install_as_released(project, host, python=sys.executable):
    """Returns the file of hooks."""
    for name, golden in FILES[host].items():
        word = python if golden.endswith(".rules") else shlex.quote(python)
        (project / name).parent.mkdir(exist_ok=True)
        text = (GOLDEN / golden).read_text().replace("PYTHON", json.dumps(word)[1:-1])
        (project / name).write_text(text)
    return project / next(iter(FILES[host]))


def rewritten_by(hooks, host):
    [group] = json.loads(hooks.read_text())["hooks"]["PreToolUse"]
    call = {"tool_name": "Bash", "tool_input": {"command": "touch made"}}
    payload = json.dumps({**host.fields, "hook_event_name": "PreToolUse", **call})
    argv = ["sh", "-c", group["hooks"][0]["command"]]
    reply = subprocess.check_output(argv, cwd=host.root, input=payload, text=True)
    return json.loads(reply)["hookSpecificOutput"]


def test_the_hooks_still_route_commands(host):
    answer = rewritten_by(install_as_released(host.root, host.name), host)
    assert "casel undo" in host.run(answer).stderr
    assert (host.root / "made").exists()


def test_codexs_rule_still_matches_the_rewritten_command(codex, tmp_path):
    turn = {"type": "turn_context", "payload": {"sandbox_policy": {"type": "workspace-write"}}}
    (tmp_path / "transcript").write_text(json.dumps(turn, separators=(",", ":")) + "\n")
    codex.fields["transcript_path"] = str(tmp_path / "transcript")
    answer = rewritten_by(install_as_released(codex.root, "codex"), codex)
    prefix = json.dumps(shlex.split(answer["updatedInput"]["command"])[:7])
    assert f"pattern = {prefix}" in (codex.root / ".codex/rules/casel.rules").read_text()


@pytest.mark.parametrize("python", ["/usr/bin/python3", "/home/o'neil/my env/bin/python"])
@pytest.mark.parametrize("host", FILES)
def test_install_replaces_and_removes_them(project, host, python):
    assert casel(project, "install", host).returncode == 0
    fresh = {name: (project / name).read_text() for name in FILES[host]}
    install_as_released(project, host, python)
    assert casel(project, "install", host).returncode == 0
    assert {name: (project / name).read_text() for name in FILES[host]} == fresh
    install_as_released(project, host, python)
    assert casel(project, "install", host, "--remove").returncode == 0
    assert not (project / f".{host}").exists()


def test_a_ticket_is_read_and_written_in_the_same_form():
    golden = (GOLDEN / "ticket.json").read_text()
    path = Path(ticket.tickets().path("token"))
    path.parent.mkdir(parents=True)
    path.write_text(golden)
    read, stored = ticket.consume("token"), json.loads(golden)["value"]
    assert (read.action.command, read.follows_cd) == ("cd . && sleep 0 & echo hi", True)
    assert read.note.startswith("background jobs ended")
    assert {**read.dump(), "action": None} == {**stored, "action": None}
    assert read.dump()["action"].items() <= stored["action"].items()
    assert Ticket.parse(read.dump()) == read
