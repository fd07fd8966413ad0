"""The events are as the real programs send them; test_real_programs.py drives those."""

import json
import subprocess
from itertools import count

import pytest

from support import casel

TIMES = count()
NAMES = {
    "gemini": ("BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent", "run_shell_command"),
    "copilot": ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "Bash"),
}


class Client:
    def __init__(self, root, name, hook=None):
        self.root, self.name, self.hook = root, name, hook or name
        self.prompt, self.before, self.after, self.stop, self.shell = NAMES[name]

    def send(self, event, **fields):
        common = {"session_id": "s", "cwd": str(self.root), "timestamp": str(next(TIMES))}
        payload = json.dumps({**common, "hook_event_name": event, **fields})
        done = casel(self.root, "hook", self.hook, input=payload)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout or "{}")

    def propose(self, command, **more):
        return self.send(self.before, tool_name=self.shell, tool_input={"command": command, **more})

    def run(self, command, **more):
        output = self.propose(command, **more)["hookSpecificOutput"]
        assert "permissionDecision" not in output
        text = (output.get("updatedInput") or output["tool_input"])["command"]
        assert command in text  # for the user's own rules
        return subprocess.run(["bash", "-c", text], cwd=self.root, capture_output=True, text=True)

    def edit_of(self, name):
        if self.name == "gemini":
            return {"tool_name": "replace", "tool_input": {"file_path": name}}
        return {"tool_name": "Edit", "tool_input": {"path": str(self.root / name)}}


@pytest.fixture(params=[("gemini",), ("copilot", "claude")], ids=["gemini", "copilot"])
def client(request, project):
    return Client(project, *request.param)


def test_a_turn_is_held_gated_and_undone(client):
    root = client.root
    client.send(client.prompt, prompt="Work.")
    assert client.run("rm notes.txt").returncode == 75
    assert "casel approve" in json.dumps(client.propose("git push --force origin main"))
    assert "ask the user" in json.dumps(client.send(client.before, **client.edit_of("casel.toml")))
    for _ in range(2):  # both are proposed before either is made
        assert client.send(client.before, **client.edit_of("answer.txt")) == {}
    for text in ("40\n", "41\n"):
        (root / "answer.txt").write_text(text)
        client.send(client.after, **client.edit_of("answer.txt"))
    for _ in range(3):
        client.send(client.prompt, prompt=client.send(client.stop)["reason"])
    assert "decision" not in client.send(client.stop)
    assert '"Work."' in casel(root, "undo", "--last-prompt").stdout
    assert (root / "answer.txt").read_text() == "42\n"


def test_geminis_folder_and_a_stray_fi(project):
    gemini = Client(project, "gemini")
    assert gemini.run("cat inner.txt", dir_path="sub").stdout == "inner\n"
    assert gemini.propose("fi; touch made; if true; then")["decision"] == "deny"


def test_copilot_runs_each_copy_of_the_hook(project):
    own, claudes = Client(project, "copilot"), Client(project, "copilot", "claude")
    text = own.propose("touch made")["hookSpecificOutput"]["updatedInput"]["command"]
    assert claudes.propose(text) == {}
    assert claudes.propose(f"touch other; {text}") != {}
    own.run("echo 41 > answer.txt")
    stops = [one.send("Stop", timestamp="now") for one in (own, claudes)]
    assert [stop.get("decision") for stop in stops] == ["block", None]


def test_copilots_patch_is_read_and_its_agent_is_told_of_a_failure(project):
    copilot = Client(project, "copilot")
    patch = "*** Begin Patch\n*** Add File: .github/copilot/settings.json\n+{}\n*** End Patch\n"
    assert '"deny"' in json.dumps(copilot.send("PreToolUse", tool_name="Edit", tool_input=patch))
    (project / "casel.toml").write_text("misson = 'x'")
    output = copilot.propose("ls")["hookSpecificOutput"]
    assert output["permissionDecision"] == "deny"
    assert "mission" in output["permissionDecisionReason"]


def test_an_edit_s_break_is_told_in_the_host_s_own_form(client):
    with (client.root / "casel.toml").open("a") as file:
        file.write('[router]\nverify = "always"\n')
    client.send(client.before, **client.edit_of("answer.txt"))
    (client.root / "answer.txt").write_text("41\n")
    reply = client.send(client.after, **client.edit_of("answer.txt"))
    if client.name == "gemini":
        reply = reply["hookSpecificOutput"]
        assert reply["hookEventName"] == "AfterTool"
    assert "broke what passed before: answer" in reply["additionalContext"]
