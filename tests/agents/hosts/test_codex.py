import json
import os
import shlex

import pytest

from support import casel, sh

PATCH = """*** Begin Patch
*** Add File: new.txt
+new
*** Update File: inner.txt
*** Move to: moved.txt
*** Delete File: ../notes.txt
*** End Patch
"""


def in_sandbox(codex, kind):
    lines = [
        {"type": "turn_context", "payload": {"sandbox_policy": {"type": "of an earlier turn"}}},
        {"type": "turn_context", "payload": {"sandbox_policy": {"type": kind}}},
        {"type": "response_item", "payload": {"text": '"type":"turn_context"'}},
    ]
    record = codex.root.parent / "rollout.jsonl"
    record.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
    codex.fields["transcript_path"] = str(record)


@pytest.mark.parametrize(
    ("kind", "leaves"), [("workspace-write", True), ("danger-full-access", False), ("new", False)]
)
def test_a_command_leaves_only_a_sandbox_that_lets_it_write(codex, kind, leaves):
    in_sandbox(codex, kind)
    answer = codex.before("Bash", command="echo 'a\nb'")
    assert answer.keys() == {"hookEventName", "permissionDecision", "updatedInput"}
    assert ("--outside" in shlex.split(answer["updatedInput"]["command"])) == leaves
    assert codex.run(answer).stdout == "a\nb\n"


def test_a_read_only_session_stays_so(codex):
    in_sandbox(codex, "read-only")
    assert codex.before("Bash", command="touch new") == {}


def test_without_confinement_codex_keeps_its_sandbox(codex):
    in_sandbox(codex, "workspace-write")
    with (codex.root / "casel.toml").open("a") as file:
        file.write('[sandbox]\nbackend = "host"\n')
    assert codex.before("Bash", command="echo 41 > answer.txt") == {}
    (codex.root / "answer.txt").write_text("41\n")
    assert codex.reply("Stop")["decision"] == "block"
    answer = codex.before("Bash", command="git push origin main")
    assert answer["permissionDecision"] == "deny"
    assert "casel approve" in answer["permissionDecisionReason"]


def test_a_patch_is_undone(codex):
    codex.fields["cwd"] = str(codex.root / "sub")
    script = "echo new > new.txt; mv inner.txt moved.txt; rm ../notes.txt"
    codex.edit("apply_patch", lambda: sh(codex.root / "sub", script), command=PATCH)
    assert casel(codex.root, "undo").returncode == 0
    assert sh(codex.root, "git status --porcelain") == " M notes.txt\n"


@pytest.mark.parametrize(
    "head", ["*** Delete File: .codex/hooks.json", " *** Move to: casel.toml\r"]
)
def test_a_patch_of_casels_switches_is_denied(codex, head):
    answer = codex.before("apply_patch", command=f"*** Begin Patch\n{head}\n*** End Patch")
    assert answer["permissionDecision"] == "deny"


def test_rules_that_cannot_be_consulted_block(codex, home, monkeypatch):
    (home / ".codex/rules").mkdir(parents=True)
    (home / ".codex/rules/a.rules").write_text('prefix_rule(["touch"], decision="forbidden")')
    folders = os.environ["PATH"].split(":")
    monkeypatch.setenv("PATH", ":".join(f for f in folders if not os.path.exists(f"{f}/codex")))
    assert codex.shell("ls").returncode == 0
    done = codex.send("PreToolUse", tool_name="Bash", tool_input={"command": "touch x"})
    assert done.returncode == 2
    assert "must be on PATH" in done.stderr
