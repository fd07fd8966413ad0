import json
import os
import subprocess
from itertools import count

import pytest

from support import casel, need_overlay, repository

RULES = """
[[check]]
name = "answer"
run = "grep -x 42 answer.txt"
"""
FILES = {
    "answer.txt": "42\n",
    "notes.txt": "one\n",
    "sub/inner.txt": "inner\n",
    "casel.toml": RULES,
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A green project, with uncommitted work in notes.txt."""
    need_overlay()
    for name in list(os.environ):
        if name.startswith(("CLAUDE", "CODEX", "COPILOT", "GEMINI")):
            monkeypatch.delenv(name)
    root = repository(tmp_path / "my project", FILES)
    (root / "notes.txt").write_text("one\nan hour of careful thought\n")
    return root


class Host:
    """Sends a host's payloads to the hook, and does with the replies what that host does."""

    def __init__(self, name, root):
        self.name, self.root, self.calls = name, root, count()
        self.fields = {"session_id": "s1", "cwd": str(root), "permission_mode": "default"}
        self.start_turn("t1")

    def start_turn(self, id):
        self.fields["prompt_id" if self.name == "claude" else "turn_id"] = id

    def send(self, event, **fields):
        payload = json.dumps({**self.fields, "hook_event_name": event, **fields})
        return casel(self.root, "hook", self.name, input=payload)

    def reply(self, event, **fields):
        done = self.send(event, **fields)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout or "{}")

    def before(self, tool, id="call", **given):
        reply = self.reply("PreToolUse", tool_name=tool, tool_input=given, tool_use_id=id)
        return reply.get("hookSpecificOutput", {})

    def run(self, answer, then=""):
        argv = ["bash", "-c", answer["updatedInput"]["command"] + then]
        return subprocess.run(argv, cwd=self.fields["cwd"], capture_output=True, text=True)

    def shell(self, command, then=""):
        answer = self.before("Bash", command=command)
        assert answer["permissionDecision"] == "allow", answer
        return self.run(answer, then)

    def edit(self, tool, change, **given):
        id = f"call-{next(self.calls)}"
        assert self.before(tool, id, **given) == {}
        change()
        reply = self.reply("PostToolUse", tool_name=tool, tool_input=given, tool_use_id=id)
        assert set(reply) <= {"hookSpecificOutput"}  # the agent may hear of a verification


@pytest.fixture
def claude(project):
    return Host("claude", project)


@pytest.fixture
def codex(project):
    return Host("codex", project)


@pytest.fixture(params=["claude", "codex"])
def host(request, project):
    return Host(request.param, project)
