"""What a host's agent hears of the tests that it broke, and of those that it did not."""

import pytest

from gate_support import RUNNER, check
from support import sh

pytestmark = pytest.mark.slow


def with_tests(root, verify):
    (root / "runner.sh").write_text(RUNNER)
    rules = f'gate.reruns = 0\nrouter.verify = "{verify}"\n{check("bash runner.sh {junit}")}'
    (root / "casel.toml").write_text(rules)
    sh(
        root,
        "mkdir tests; echo 'grep -x 42 answer.txt' > tests/answer.sh; echo true > tests/old.sh",
    )
    sh(root, "git add -A; git commit -qm tests; echo false > tests/old.sh")


def test_a_file_tool_s_edit_is_verified(claude):
    with_tests(claude.root, "always")
    call = {"tool_name": "Edit", "tool_input": {"file_path": "answer.txt"}, "tool_use_id": "1"}
    claude.reply("PreToolUse", **call)
    (claude.root / "answer.txt").write_text("41\n")
    said = claude.reply("PostToolUse", **call)["hookSpecificOutput"]["additionalContext"]
    assert "t::answer" in said
    assert "t::old" not in said


def test_a_stop_is_blocked_only_for_what_the_agent_broke(claude):
    with_tests(claude.root, "never")
    objects = sh(claude.root, "git count-objects")
    claude.shell("cat notes.txt")
    assert sh(claude.root, "git count-objects") == objects  # a read waits for no snapshot
    claude.shell("touch harmless")
    reply = claude.reply("Stop")
    assert "decision" not in reply
    assert "t::old" in reply["systemMessage"]
    claude.shell("echo 41 > answer.txt")
    reason = claude.reply("Stop")["reason"]
    assert "`echo 41 > answer.txt` broke what passed before: t::answer; `casel undo " in reason
    assert "t::old" not in reason
