"""What holds for both hosts."""

import json
import os
import random
import shlex
import subprocess
import sys

import pytest

from support import casel, repository, sh

THOUGHT = "one\nan hour of careful thought\n"


def test_a_command_keeps_its_quoting_output_status_and_folder(host):
    host.fields["cwd"] = str(host.root / "sub")
    pick = random.Random(7).choice
    pieces = ["'", '"', "\\", "$x", "`", "!", "\n", " ", "é", "*", ";", "\nfi\n", "#", "&&"]
    words = ["".join(pick(pieces) for _ in range(6)) for _ in range(30)]
    command = (
        f"printf '[%s]' {shlex.join(words)}; cat inner.txt - <<'E'\n$y\nE\necho no >&2; exit 3"
    )
    plain = subprocess.run(
        ["bash", "-c", command], cwd=host.root / "sub", capture_output=True, text=True
    )
    done = host.shell(command)
    assert (done.returncode, done.stdout, done.stderr) == (3, plain.stdout, "no\n")


def test_a_command_runs_once_and_its_ticket_is_then_used_up(host):
    answer = host.before("Bash", command="echo more >> sub/inner.txt # a comment")
    assert host.run(answer).returncode == 0
    assert host.run(answer).returncode == 77
    assert (host.root / "sub/inner.txt").read_text() == "inner\nmore\n"


def test_losing_work_is_held_until_approved_in_a_terminal(host):
    done = host.shell("git checkout notes.txt")
    assert done.returncode == 75
    assert (host.root / "notes.txt").read_text() == THOUGHT
    id = done.stderr.partition("approve|deny|show ")[2][:8]
    assert casel(host.root, "approve", id).returncode == 0
    assert (host.root / "notes.txt").read_text() == "one\n"


@pytest.mark.parametrize("command", ["casel approve 12345678", "casel install claude --remove"])
def test_the_agent_can_neither_approve_nor_remove_casel(host, command):
    assert host.before("Bash", command=command)["permissionDecision"] == "deny"


def test_a_script_cannot_switch_the_hooks_off(host):
    casel(host.root, "install", host.name)
    settings = min(host.root.glob(".c*/*.json"))
    installed = settings.read_text()
    (host.root / "off.sh").write_text(f"echo '{{}}' > {shlex.quote(str(settings))}")
    assert host.shell("sh off.sh").returncode == 75
    assert settings.read_text() == installed


@pytest.mark.slow
def test_a_red_gate_sends_the_agent_back_three_times_in_each_turn(codex):
    codex.shell("echo 41 > answer.txt")
    assert codex.reply("Stop")["decision"] == "block"
    codex.start_turn("after an interruption")
    replies = [codex.reply("Stop", stop_hook_active=bool(n)) for n in range(4)]
    assert [reply.get("decision") for reply in replies] == ["block", "block", "block", None]
    assert "answer" in replies[0]["reason"]
    assert "has not passed" in replies[3]["systemMessage"]


@pytest.mark.slow
def test_a_mended_gate_lets_the_agent_stop(claude):
    claude.shell("echo 41 > answer.txt")
    assert claude.reply("Stop")["decision"] == "block"
    claude.shell("echo 42 > answer.txt")
    assert claude.reply("Stop", stop_hook_active=True) == {}


def test_a_turn_that_changed_nothing_is_not_gated(claude):
    (claude.root / "answer.txt").write_text("the person's own mistake\n")
    claude.shell("cat answer.txt")
    assert claude.reply("Stop") == {}


def test_rules_that_are_not_committed_yet_hold_the_agent_too(claude):
    (claude.root / "casel.toml").write_text('[[check]]\nname = "tidy"\nrun = "test ! -e junk"\n')
    claude.shell("touch junk")
    assert "tidy" in claude.reply("Stop")["reason"]


def test_checks_that_cannot_run_block_a_stop_only_once(codex):
    codex.shell("touch new")
    (codex.root / "casel.toml").write_text("[[[")
    assert codex.send("Stop", stop_hook_active=False).returncode == 2
    assert "could not be run" in codex.reply("Stop", stop_hook_active=True)["systemMessage"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        pytest.param("[" * 100_000, id="deep"),
        '{"hook_event_name": "PreToolUse"}',
        '{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": 1}}',
        '{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": []}',
    ],
)
def test_bad_input_blocks_with_one_line(project, text):
    done = casel(project, "hook", "claude", input=text)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "the hook's input" in done.stderr


def test_bad_settings_or_state_block(codex, monkeypatch):
    call = {"tool_name": "Bash", "tool_input": {"command": "ls"}}
    (codex.root / "casel.toml").write_text("misson = 'x'")
    done = codex.send("PreToolUse", **call)
    assert done.returncode == 2
    assert "mission" in done.stderr
    monkeypatch.setenv("CASEL_HOME", "/dev/null/state")
    assert codex.send("PreToolUse", **call).returncode == 2


def test_an_overrun_blocks(project):
    script = (
        "import sys; from casel.agents.hosts import DEADLINES; DEADLINES['PreToolUse'] = 1\n"
        "from casel.cli.main import main; sys.exit(main(['hook', 'claude']))"
    )
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=project, **pipes) as hook:
        assert hook.wait(60) == 2  # Its input never ends.
        assert b"out of time" in hook.stderr.read()


def test_other_tools_and_events_are_left_alone(claude):
    assert claude.before("Read", file_path="notes.txt") == {}
    assert claude.reply("SessionStart") == {}


def test_a_nested_repository_belongs_to_the_project(claude):
    sh(claude.root, "git init -q sub")
    claude.fields["cwd"] = str(claude.root / "sub")
    assert claude.shell("touch ../made").returncode == 0
    assert casel(claude.root, "undo").returncode == 0
    assert not (claude.root / "made").exists()


@pytest.mark.slow
def test_a_worktree_inside_the_project_is_a_workspace_of_its_own(claude):
    sh(claude.root, "git worktree add -q .claude/worktrees/w")
    claude.fields["cwd"] = str(claude.root / ".claude/worktrees/w")
    claude.shell("echo 41 > answer.txt")
    assert claude.reply("Stop")["decision"] == "block"


def test_a_folder_outside_the_project_can_be_read_and_left(claude):
    claude.fields["cwd"] = "/usr"
    assert claude.shell("pwd").stdout == "/usr\n"
    done = claude.shell(f"cd {shlex.quote(str(claude.root))}/sub", then=" && pwd")
    assert done.stdout == f"{claude.root}/sub\n"


def test_codex_gets_no_other_repository_to_write_in(codex, tmp_path):
    other = repository(tmp_path / "other", {"theirs.txt": ""})
    codex.fields["cwd"] = str(other)
    assert codex.shell("touch made").returncode == 75
    assert not (other / "made").exists()


def test_the_agent_is_told_where_a_trial_is_no_plain_shell(host):
    assert "only the user" in host.shell("casel undo").stderr
    assert host.shell("true & wait").stderr == ""


def test_a_command_that_was_let_through_as_confined_runs_only_so(claude):
    answer = claude.before("Bash", command="touch new")
    (claude.root / "casel.toml").write_text('[sandbox]\nbackend = "host"\n')
    assert claude.run(answer).returncode == 77
    assert not (claude.root / "new").exists()
    assert "permissionDecision" not in claude.before("Bash", command="touch new")


def test_the_hook_imports_nothing_slow(host):
    payload = {
        "hook_event_name": "PreToolUse",
        **host.fields,
        "tool_name": "Bash",
        "tool_input": {"command": "ls"},
    }
    host.before("Bash", command="ls")  # Validates casel.toml, which is then remembered.
    done = subprocess.run(
        [sys.executable, "-m", "casel.cli", "hook", host.name],
        cwd=host.root,
        input=json.dumps(payload),
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
    )
    assert "updatedInput" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "casel.agents.hosts.hook" in imported
    assert not imported & {"pydantic", "dataclasses", "sqlite3", "subprocess"}


def test_a_failed_command_leaves_its_changes_as_in_bash(host):
    done = host.shell("git mv answer.txt result.txt && grep -r answer.txt sub")
    assert (done.returncode, (host.root / "result.txt").read_text()) == (1, "42\n")
    assert not (host.root / "answer.txt").exists()
    assert casel(host.root, "undo").returncode == 0
    assert (host.root / "answer.txt").exists()


def test_a_failed_command_that_would_lose_work_is_held(host):
    assert host.shell("rm notes.txt; false").returncode == 75
    assert "careful thought" in (host.root / "notes.txt").read_text()


def test_a_listing_shows_the_folders_as_they_are(claude):
    listing = "stat -c '%a %h' . sub && ls -l"
    assert claude.shell(listing).stdout == sh(claude.root, listing)
    assert claude.shell("stat -c %a .. | cat").stdout == "755\n"


@pytest.mark.slow
def test_a_message_does_not_run_on_from_the_output(claude):
    merged = claude.shell("touch a; printf done", then=" 2>&1")
    assert merged.stdout.startswith("done\ncasel: applied")
    apart = claude.shell("touch b; printf done")
    assert (apart.stdout, apart.stderr[:6]) == ("done", "casel:")
